"""What is particular to Dockerfiles at the `expert` level."""

import random

import pytest

from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import read
from envhost_configdebug.formats import expert_format
from envhost_configdebug.formats.dockerfile.expert.images import IMAGES, STACK
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan
from tests.configdebug.checked_formats import error_of
from tests.configdebug.planned_formats import changed, every_fault, oracle_repair, paid

FILE = r"""ARG JDK_RELEASE=21
ARG FARE_REGISTRY=images.example/mirror
ARG FARE_RELEASE=7.8.5+489
FROM maven:3.9-eclipse-temurin-${JDK_RELEASE} AS maven
WORKDIR /work
COPY pom.xml ./
RUN mvn --batch-mode dependency:go-offline
COPY src/main ./src/main
RUN mvn --batch-mode -P live package \
    && mv target/fare-api-*.jar /work/service.jar
FROM eclipse-temurin:${JDK_RELEASE}-jdk AS linker
RUN jlink --add-modules java.base,java.sql,java.naming --output /jre21
FROM ${FARE_REGISTRY}/debian:trixie-slim AS final
ARG FARE_RELEASE
LABEL version="${FARE_RELEASE}"
RUN apt-get install -y --no-install-recommends curl fontconfig \
    && useradd --uid 22038 --user-group fares
ENV FARE_HOST=0.0.0.0 \
    FARE_PORT=4822 \
    FARE_ADMIN_PORT=9583 \
    FARE_STATE_DIR=/var/lib/fares \
    FARE_POOL_SIZE=84 \
    JAVA_TOOL_OPTIONS=-Xmx3328m \
    PATH="/jre21/bin:$PATH"
COPY --from=linker /jre21 /jre21
COPY --from=maven /work/service.jar /opt/fare-api/
WORKDIR /opt/fare-api
RUN install -d -m 0700 -o fares /var/lib/fares
USER 22038
EXPOSE ${FARE_PORT}
HEALTHCHECK --interval=10s --timeout=5s \
    --start-period=6m --retries=12 \
    CMD curl -fsS http://127.0.0.1:${FARE_ADMIN_PORT}/ready || exit 1
STOPSIGNAL SIGQUIT
ENTRYPOINT ["java", "-jar", "service.jar"]
"""
FORMAT = expert_format("dockerfile").with_requirements(
    {
        STACK: "Java and Maven",
        "The service is called": "fare-api",
        "The application is installed in": "/opt/fare-api",
        "It runs under the account": "fares",
        "The cluster refuses a USER that is no number. The account's is": "22038",
        "It writes its state only to": "/var/lib/fares",
        "Customers use the only exposed port, which is": "4822",
        "Health and metrics are served only on port": "9583",
        "Its classes are compiled for, and run on, Java": "21",
        "The trimmed Java runtime is linked into, and runs from": "/jre21",
        "Maven works in": "/work",
        "The Maven profile that leaves out the mock payment provider is": "live",
        "Beyond java.base and JDBC, it uses the module": "java.naming",
        "The pod's memory limit is": "4 GiB",
        "The heap gets all of the pod's memory except": "768 MiB",
        "All replicas together hold exactly": "168 database connections",
        "The number of replicas is": "2",
        "Its health is probed": "6 times a minute",
        "It counts as unhealthy after as many failed probes as fit in": "2 minutes",
        "Failed probes do not count during the first": "6 minutes",
        "The health endpoint's path is": "/ready",
        "It shuts down cleanly only on the signal that a terminal sends for": "Ctrl-\\",
    }
)
REGISTRY = "ARG FARE_REGISTRY=images.example/mirror\n"
INSTALL = "RUN install -d -m 0700 -o fares /var/lib/fares\n"
REGISTRY_IN_A_STAGE = {REGISTRY: "", "FROM ${FARE": REGISTRY + "FROM ${FARE"}
USER_TOO_EARLY = {INSTALL + "USER 22038\n": "USER 22038\n" + INSTALL}
AS_ROOT = {"-o fares": "-o root", "USER 22038": "USER root"}
ALWAYS_HEALTHY = {"{FARE_ADMIN_PORT}": "{FARE_PORT}", "exit 1": "exit 0"}
FAILS, BUILT = "The build fails: ", "The build succeeds. In production: "
PARSE_ERROR = "Error response from daemon: dockerfile parse error line"


def drawn(stack):
    """A plan for a kind of image, and the format that holds a file to it."""
    plan = ImagePlan(random.Random(stack), "validation")
    IMAGES[plan.need(STACK, stack)](plan)
    return plan, expert_format("dockerfile").with_requirements(plan.requirements)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ({"COPY --from=maven": "ADD --from=maven"}, f"{PARSE_ERROR} 26: Unknown flag: from"),
        ({"=10s": "=10000"}, f'{PARSE_ERROR} 31: time: missing unit in duration "10000"'),
        ({"SIGQUIT": "SIGBREAK"}, "Step: STOPSIGNAL SIGBREAK\nInvalid signal: SIGBREAK"),
        (
            {"HOST=0.0.0.0": "HOST=4822", "E_PORT=4822": "E_PORT=0.0.0.0"},
            "Step: EXPOSE ${FARE_PORT}\nInvalid containerPort: 0.0.0.0",
        ),
        (REGISTRY_IN_A_STAGE, "Step: FROM ${FARE_REGISTRY}/debian:trixie-slim AS final\ninvalid reference format"),
        ({"ARG FARE_RELEASE\n": ""}, BUILT + "what was made from $FARE_RELEASE is empty."),
        ({"from=linker": "from=maven"}, FAILS + "COPY failed: stat jre21: file does not exist"),
        ({"${JDK_RELEASE}-jdk": "17-jdk"}, BUILT + "java.lang.UnsupportedClassVersionError at startup"),
        ({"java.sql,": ""}, BUILT + "java.lang.NoClassDefFoundError on the first request"),
        ({"0.0.0.0": "localhost"}, BUILT + "the container is healthy, but connections from outside are refused"),
        ({"3328m": "4096m"}, BUILT + "the virtual machine fails for lack of memory"),
        ({"SIZE=84": "SIZE=168"}, BUILT + "the database does not see the agreed number of connections"),
        ({"retries=12": "retries=2"}, BUILT + "a failing container is marked unhealthy at the wrong time"),
        (
            {'["java", "-jar", "service.jar"]': "java -jar service.jar"},
            BUILT + "the service starts without its arguments, and `docker stop` ends in a kill",
        ),
        (
            USER_TOO_EARLY,
            FAILS + "install: cannot change owner and permissions of '/var/lib/fares': No such file or directory",
        ),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(fault, error):
    broken = changed(FILE, fault)
    assert error_of(FORMAT, broken) == error
    repaired = read(FORMAT, oracle_repair(FORMAT, broken))
    assert repaired.findings == []
    assert paid(FORMAT, FILE, broken, repaired.text) == 0.99


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"SIGQUIT": "3"},
        {"=6m": "=360s"},
        {"HOST=0.0.0.0": 'HOST="0.0.0.0"'},
        {"EXPOSE ${FARE_PORT}": "EXPOSE 4822/tcp"},
        {"from=linker": "from=1"},
        {"curl fontconfig": "\\\n  fontconfig \\\n  curl"},
    ],
    ids=str,
)
def test_a_right_value_in_another_spelling_is_no_finding(spelling):
    assert error_of(FORMAT, changed(FILE, spelling)) == ""


def test_a_workaround_hides_the_fault_that_it_was_made_for():
    broken = changed(FILE, ALWAYS_HEALTHY)
    assert error_of(FORMAT, broken) == BUILT + "a hung container stays healthy, and is never replaced"
    for half in (changed(broken, {"exit 0": "exit 1"}), changed(broken, {" || exit 0": ""})):
        assert error_of(FORMAT, half) == BUILT + "the health log shows: curl: (22) 404"
        assert paid(FORMAT, FILE, broken, half) == 0.01


def test_parse_errors_show_first_then_steps_that_fail_and_then_what_goes_wrong_in_production():
    faults = [
        ({"=10s": "=6"}, "missing unit in duration"),
        ({"from=linker": "from=maven"}, "COPY failed"),
        ({"SIGQUIT": "SIGINFO"}, "Invalid signal"),
        ({"-P live": "-P local"}, "no money arrives"),
    ]
    broken = FILE
    for fault, error in reversed(faults):
        broken = changed(broken, fault)
        assert error in error_of(FORMAT, broken)


@pytest.mark.parametrize(
    ("fault", "repair", "expected"),
    [
        ({"SIGQUIT": "SIGINFO"}, {"SIGQUIT": "3"}, 0.99),
        ({"SIGQUIT": "SIGINFO"}, {"SIGQUIT": "SIGTERM"}, 0.01),
        ({"=6m": "=6s"}, {"=6m": "=360s"}, 0.99),
        ({"=10s": "=6"}, {"=10s": "=6s"}, 0.01),
        ({"3328m": "3328"}, {"3328m": "3328M"}, 0.99),
        ({"curl fontconfig": "fontconfig"}, {"curl fontconfig": "fontconfig curl"}, 0.99),
        ({"java.sql,": ""}, {"java.sql,java.naming": "java.naming,java.sql"}, 0.99),
        ({"${JDK_RELEASE}-jdk": "17-jdk"}, {"${JDK_RELEASE}-jdk": "21-jdk"}, 0.99),
        ({"${JDK_RELEASE}-jdk": "17-jdk"}, {"${JDK_RELEASE}-jdk": "$JDK_RELEASE-jdk"}, 0.99),
        ({"${JDK_RELEASE}-jdk": "17-jdk"}, {"JDK_RELEASE=21": "JDK_RELEASE=17"}, 0.01),
        ({"EXPOSE ${FARE_PORT}": "EXPOSE ${FARE_HOST}"}, {"EXPOSE ${FARE_PORT}": "EXPOSE 4822"}, 0.99),
        ({"ARG FARE_RELEASE\n": ""}, {"ARG FARE_RELEASE\n": "ARG FARE_RELEASE=7.8.5+489\n"}, 0.99),
        (REGISTRY_IN_A_STAGE, {REGISTRY: "", "ARG JDK": REGISTRY + "ARG JDK"}, 0.99),
        (REGISTRY_IN_A_STAGE, {"FROM ${FARE": REGISTRY + "FROM ${FARE"}, 0.99),
        (USER_TOO_EARLY, {"USER 22038\n": "", "ENTRYPOINT": "USER 22038\nENTRYPOINT"}, 0.99),
        (AS_ROOT, {"-o fares": "-o fares -g fares", "USER 22038": "USER 22038:22038"}, 0.99),
        (AS_ROOT, {"USER 22038": "USER fares"}, 0.01),
        (ALWAYS_HEALTHY, {" || exit 1": ""}, 0.99),
        (ALWAYS_HEALTHY, {"${FARE_ADMIN_PORT}": "9583"}, 0.99),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(fault, repair, expected):
    assert paid(FORMAT, FILE, changed(FILE, fault), changed(FILE, repair)) == expected


@pytest.mark.parametrize(
    ("stack", "right", "wrong", "other"),
    [
        ("Node.js", " --include=dev", " --omit=dev", ""),
        ("Node.js", "--omit=dev", "--include=dev", "--production"),
        ("Python", "DEBUG=false", "DEBUG=true", "DEBUG=0"),
        ("Ruby on Rails", "development:test \\\n    B", "test \\\n    B", '"development test" \\\n    B'),
    ],
)
def test_other_repairs_of_the_other_images_are_paid(stack, right, wrong, other):
    plan, format = drawn(stack)
    valid = plan.text()
    assert paid(format, valid, changed(valid, {right: wrong}), changed(valid, {right: other})) == 0.99


@pytest.mark.parametrize("stack", IMAGES)
def test_the_whole_plan_is_found_from_the_requirements_and_every_fault_shows(stack):
    plan, format = drawn(stack)
    file = format.parse(plan.text())
    assert (len(file.filled), len(file.placed)) == (len(plan.slots), len(plan.orders))
    unseen = [each for _, each in every_fault(format, file.text) if not error_of(format, apply(file.text, each.edits))]
    assert unseen == []


@pytest.mark.slow
def test_odd_attempts_raise_nothing():
    rng, errors = random.Random(0), set()
    for _ in range(60):
        words = FILE.split(" ")
        for at in rng.sample(range(len(words)), 6):
            words[at] = rng.choice(["", "\n", '"', "[", "${", "\\\n", "\nFROM a AS \x0099\x00\n", rng.choice(words)])
        errors.add(error_of(FORMAT, oracle_repair(FORMAT, " ".join(words) + "\n")))
    assert len(errors) > 10
