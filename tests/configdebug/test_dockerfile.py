"""Dockerfile rules and meaning. The tests marked `docker` compare them with an engine's classic builder."""

import random

import pytest

from envhost import GradingFailed, play
from envhost_configdebug.common.base import Sample
from envhost_configdebug.files.reading import read
from envhost_configdebug.formats.dockerfile import FORMAT
from envhost_configdebug.generation.injection import inject
from harness.tools import system_program
from tests.support.configdebug import ENV, findings, grade, puzzle


def stage(body):
    return f"FROM alpine AS first\n{body}\n"


# Each fault is on the last line.
REFUSED = [
    ("", "no instructions"),
    ("# escape=x\n", "invalid escape token"),
    ("# escape=`\n# escape=`\n", "only one escape"),
    ("ARG A=1\n", "no stages"),
    ("RUN true\n", "no build stage"),
    ("FROM\n", "one or three"),
    ("FROM a b\n", "one or three"),
    ("FROM a AS 1st\n", "invalid name for build stage"),
    ("FROM Alpine\n", "must be lowercase"),
    ("FROM alpine:\n", "invalid reference format"),
    ("FROM alpine@sha256:12\n", "invalid reference format"),
    ("FROM alpine:$UNSET\n", "invalid reference format"),
    (stage("RUNN true"), "did you mean RUN"),
    (stage("RUN true\n  && false"), "unknown instruction: &&"),
    (stage("RUN true \\ # more\n  false"), "unknown instruction: false"),
    (stage('CMD ["a", 1]'), "strings only"),
    (stage("COPY a"), "at least two arguments"),
    (stage("COPY --form=a b c"), "unknown flag"),
    (stage("COPY --chown=a --chown=b c d"), "duplicate flag"),
    (stage("COPY --chown a b c"), "missing a value"),
    (stage('COPY "a b" c/'), "matching double-quote"),
    (stage("ENV A"), "two arguments"),
    (stage("ENV A=b c"), "can't find ="),
    (stage("ENV =b"), "blank"),
    (stage("ENV A='b"), "matching single-quote"),
    (stage("ENV A=${B"), "missing '}'"),
    (stage("ENV A=${}"), "bad substitution"),
    (stage("LABEL"), "at least one argument"),
    (stage("WORKDIR"), "exactly one argument"),
    (stage("EXPOSE 70000"), "invalid containerPort"),
    (stage("EXPOSE 80,443"), "invalid containerPort"),
    (stage("EXPOSE 90-80"), "invalid containerPort"),
    (stage("EXPOSE 80/http"), "invalid proto"),
    (stage("ENV P=web\nEXPOSE $P"), "invalid containerPort: web"),
    (stage("STOPSIGNAL SIGNOPE"), "invalid signal"),
    (stage("SHELL /bin/bash -c"), "JSON form"),
    (stage('VOLUME [""]'), "empty string"),
    (stage("HEALTHCHECK curl a"), "Unknown type"),
    (stage("HEALTHCHECK CMD"), "Missing command"),
    (stage("HEALTHCHECK NONE a"), "no arguments"),
    (stage("HEALTHCHECK --interval=5 CMD a"), "missing unit"),
    (stage("HEALTHCHECK --timeout=1ns CMD a"), "less than 1ms"),
    (stage("HEALTHCHECK --retries=few CMD a"), "--retries"),
    (stage("ONBUILD ONBUILD RUN a"), "Chaining"),
    (stage("ONBUILD FROM a"), "isn't allowed"),
]
# The classic builder lacks these features, or finds these faults only while it builds.
REFUSED_BY_BUILDKIT = [
    (stage("RUN <<EOF"), "unterminated heredoc"),
    (stage("RUN <<EOF\ntrue\nEOF "), "unterminated heredoc"),
    (stage("RUN --mount=type=cash,target=/a true"), "unsupported mount type"),
    (stage("RUN --mount=type=cache true"), "no target"),
    (stage("RUN --mount=type=bind,target=/a,sharing=locked true"), "unexpected key 'sharing'"),
    (stage("RUN --mount=type=secret true"), "invalid secret mount"),
    (stage("RUN --network=bridge true"), "invalid network mode"),
    (stage("COPY --chmod=999 a b"), "invalid chmod"),
    (stage("COPY --link=maybe a b"), "expecting boolean"),
    (stage("COPY https://example.com/a b"), "can't be a URL"),
    (stage("COPY a b /new"), "end with a /"),
    (stage("COPY --from=first a b"), "circular dependency"),
    (stage("COPY --from=3 a b"), "invalid stage index"),
    (stage("COPY --from=$A a b"), "variable expansion"),
    (stage("FROM alpine AS First"), "duplicate stage name"),
    (stage("ONBUILD COPY a"), "at least two arguments"),
]
SILENT = [
    (stage("CMD ['a', 'b']"), "not valid JSON"),
    (stage('CMD [ "a" "b" ]'), "not valid JSON"),
    (stage("CMD [a, b]"), "not valid JSON"),
    (stage('ENTRYPOINT ["a"] # start'), "not valid JSON"),
    (stage("VOLUME [/data]"), "not valid JSON"),
    (stage("ENV A = b"), "space before the ="),
    (stage("RUN true &&"), "end of file unexpected"),
    (stage("ENV APP_HOME=/a\nWORKDIR $APP_HOEM"), "did you mean $APP_HOME"),
    ("ARG TAG=1\n" + stage("LABEL a=$TAG"), "needs another ARG"),
    (stage("FROM alpine\nCOPY --from=frist a b"), 'no stage is named "frist"'),
    (stage("FROM alpine\nCOPY --from=builder a b"), 'no stage is named "builder"'),
]
ACCEPTED = [
    "from alpine as a\nrun true\ncmd\n",
    "# escape=`\nFROM alpine\nENV A=C:\\a\\ `\n  B=2\nRUN [Net.Manager]::Start()\n",
    "# syntax=docker/dockerfile:1\nARG BASE\nARG TAG=3\nFROM $BASE\nFROM localhost:5000/a/b-c:${TAG:-1}\n",
    f"FROM --platform=$BUILDPLATFORM a.test/b:1@sha256:{'0' * 64}\n",
    stage("RUN a \\  \n  # a comment\n\n  && b"),
    stage('RUN [ "$A" = b ] && echo $((1 << 2)) "<<EOF"'),
    stage('RUN psql -c "SELECT 1 \\\nFROM a"'),
    stage("RUN <<-A cat - && <<'B' cat\n\tRUNN\n\tA\nFROM $\nB\nCOPY <<EOF /a\nEOF"),
    stage("RUN --mount=type=secret,id=a,required --mount=from=nginx,dst=/a,rw --network=none true"),
    stage('ENV A a b é\nENV B="a b" C=\'$\' D=a\\ b E= F=${A:+x}\nLABEL "a b"=c\nMAINTAINER it\'s me'),
    stage("ENV USER_UID=1 HTTP_PROXY=a\nENV B=$USER_GID$HTTPS_PROXY\nEXPOSE 80/UDP 1-2 80:80 $FROM_BASE"),
    stage('WORKDIR /app\nCOPY --link --chmod=u+x a b /app\nCOPY ["a b", "c"]\nCOPY [a-c]* .\nSTOPSIGNAL 9'),
    stage("HEALTHCHECK --interval=1m30s \\\nCMD a\nONBUILD COPY . ."),
    stage("FROM first\nCOPY --from=0 a b\nCOPY --from=composer a b\nCOPY --from=a/b:1 a b"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED + REFUSED_BY_BUILDKIT + SILENT)
def test_a_fault_is_found_with_its_line_and_cause(text, cause):
    found = next(each for each in findings("dockerfile", text) if cause in each.message)
    assert (found.line, found.silent) == (text.count("\n") or 1, (text, cause) in SILENT)


@pytest.mark.parametrize("text", ACCEPTED)
def test_an_unusual_file_is_valid_and_takes_faults(text):
    assert not findings("dockerfile", text)
    tree = FORMAT.parse(text)
    assert [fault for kind in FORMAT.fault_kinds for fault in kind.inject(text, tree, random.Random(0))]
    assert grade(puzzle("dockerfile", config=text, difficulty="easy"), text) == 0.99


def test_one_fault_hides_no_other():
    text = stage("RUN a \\\nCOPY a\nRUN <<EOF\nb\nEXPOSE web\nCOPY --from=later a b\nFROM a AS later")
    assert [each.line for each in findings("dockerfile", text)] == [2, 3, 4, 6, 7]


@pytest.mark.parametrize("heredoc", ['<<"\tEOF"\nEOF', '<<-"\tEOF"\n\t\tEOF'])
def test_a_line_without_the_tab_in_a_heredocs_name_does_not_end_it(heredoc):
    assert "unterminated heredoc" in findings("dockerfile", stage(f"RUN {heredoc}"))[0].message


def test_variables_that_double_do_not_grow_without_bound():
    assert not findings("dockerfile", stage("ENV A=1\n" + "ENV A=$A$A\n" * 200 + "EXPOSE $A"))
    assert "bad substitution" in findings("dockerfile", stage("ENV A=" + "${A:-" * 5000))[0].message


def facts(body):
    return {path: fact.value for path, fact in FORMAT.meaning(FORMAT.parse(stage(body))).items()}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('ENV A=1 B="x y"\nRUN a', "env B x y\nENV A='1'\nRUN a", True),
        ("EXPOSE 80 443\nRUN a", "RUN a\nEXPOSE 443/tcp\nEXPOSE 80", True),
        ("RUN a&&b  c", "RUN a \\\n  && b 'c'", True),
        ("COPY --link --chown=a ./b $C", 'COPY --chown=a --link=true ["b", "${C}"]', True),
        ("FROM a\nCOPY --from=0 a b", "FROM a\nCOPY --from=First a b", True),
        ("HEALTHCHECK --interval=1m CMD a", "HEALTHCHECK --interval=60s CMD a", True),
        ("RUN --mount=type=bind,dst=/a b", "RUN --mount=target=/a b", True),
        ("COPY a b\nRUN c", "RUN c\nCOPY a b", False),
        ("ENV A=1\nRUN c", "RUN c\nENV A=1", False),
        ("ENV A=1\nENV B=$A\nRUN c", "ENV B=$A\nENV A=1\nRUN c", False),
        ('CMD ["a", "b"]', "CMD a b", False),
        ("RUN echo 'a  b'", "RUN echo 'a b'", False),
        ("ENV A=$B", "ENV A='$B'", False),
        ("COPY a b/", "COPY a b", False),
        ("RUN <<EOF\na\nEOF", "RUN <<EOF\nb\nEOF", False),
    ],
)
def test_meaning(one, other, same):
    assert (facts(one) == facts(other)) == same


def test_a_users_heredoc_gets_a_fault_that_its_original_repairs():
    text = stage("RUN <<EOF\nset -e\ntrue\nEOF\n\nUSER app\nEXPOSE 80")
    kinds = [each for each in FORMAT.fault_kinds if each.name == "unterminated-heredoc"]
    task = inject(FORMAT, read(FORMAT, text), random.Random(0), "hard", kinds)
    assert (grade(task, text), grade(task, task.broken.text)) == (0.99, 0.01)
    assert play(ENV, ENV.oracle(), options={"file_type": "dockerfile", "broken_config": task.broken.text}).score == 0.99


def test_deleting_a_line_with_a_trailing_comment_is_no_repair():
    text = stage("USER app\nEXPOSE 80\nRUN true")
    kinds = [each for each in FORMAT.fault_kinds if each.name == "trailing-comment"]
    tasks = [inject(FORMAT, read(FORMAT, text), random.Random(seed), "easy", kinds) for seed in range(6)]
    tasks = [each for each in tasks if "80 #" in each.broken.text]
    tasks.append(puzzle("dockerfile", broken_config=text.replace("80", "80 # web")))
    assert len(tasks) > 1
    assert {grade(each, text.replace("EXPOSE 80\n", "")) for each in tasks} == {0.01}


def judged(texts):
    return FORMAT.judge([Sample(text) for text in texts], {"docker": system_program("docker")})


def disputed(expected):
    verdicts = zip(expected, judged(expected), strict=True)
    return {text: verdict for text, verdict in verdicts if verdict.accepted != expected[text]}


@pytest.mark.docker
def test_the_classic_builder_agrees_with_every_case_that_it_can_judge():
    accepted = ACCEPTED + [text for text, _ in SILENT]
    assert disputed({text: False for text, _ in REFUSED} | dict.fromkeys(accepted, True)) == {}


@pytest.mark.docker
def test_nothing_is_pulled_run_or_copied(tmp_path):
    (tmp_path / "private").write_text("sesame")
    text = f"FROM absent.test/image\nRUN exit 1\nCOPY {tmp_path}/private /a\nADD http://absent.test/a /a\n"
    assert judged([text]) == [(True, "")]


@pytest.mark.docker
def test_an_engine_that_does_not_answer_is_a_failure(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    with pytest.raises(GradingFailed, match="docker gave no verdict"):
        judged([FORMAT.minimal])
