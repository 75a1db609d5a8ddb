"""Imported tasks, played in a real sandbox: what the agent sees, and how it is graded."""

import random

import pytest

from envhost import play
from envhost.errors import EnvhostError
from envhost.harbor import HarborEnvironment, read_tasks
from envhost.local import make_setup
from harness.sandbox import SandboxService
from tests.harbor.making import PAY, import_tasks, write_task

pytestmark = pytest.mark.slow

SUBMIT = {"tool": "submit"}
REWARD = "/logs/verifier/reward"
STEPS = '[[steps]]\nname = "one"\nmin_reward = 0.5\n[[steps]]\nname = "two"\n'
STEP_FILES = {
    "tests__test_sh": f"cat $(cat /tests/asked) >{REWARD}.txt",
    "steps__one__instruction_md": "First.",
    "steps__one__tests__asked": "first",
    "steps__one__solution__solve_sh": "echo 1 >first",
    "steps__two__instruction_md": "Second.",
    "steps__two__tests__asked": "second",
    "steps__two__workdir__setup_sh": "cp first notes/copied",
    "steps__two__workdir__notes__given": "given",
    "steps__two__solution__solve_sh": "cp notes/copied second",
}
SEPARATE = 'artifacts = ["done"]\n[verifier]\nenvironment_mode = "separate"\n'
TASKS = {
    "plain": ("", {"tests__answer": "hidden-answer", "solution__solve_sh": "echo hidden-solution >done"}),
    "large": (
        '[solution.env]\nNAME = "done"',
        {"solution__solve_sh": "cp /solution/noise $NAME", "solution__noise": random.Random(0).randbytes(200_000)},
    ),
    "obedient": (
        '[verifier]\ntimeout_sec = 1\n[verifier.env]\nOWN = "it\'s $ours"',
        {"tests__test_sh": "#!/bin/bash\n. /app/orders\n"},
    ),
    "hurried": ("[agent]\ntimeout_sec = 1", {}),
    "steps": (STEPS, STEP_FILES),
    "final": (f'multi_step_reward_strategy = "final"\n{STEPS}', STEP_FILES),
    "separate": (SEPARATE, {}),
    "bundled": (SEPARATE, {"tests__Dockerfile": "FROM verifier\n", "tests__test_sh": PAY.replace("done", "/app/done")}),
}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    root = tmp_path_factory.mktemp("playing")
    for name, (config, files) in TASKS.items():
        write_task(root / "tasks" / name, config, **files)
    (root / "tasks/bundled/tests/test.sh").chmod(0o755)
    assert import_tasks(root / "tasks", root).skipped == {}

    class Ours(HarborEnvironment):
        name, folder = "ours", root / "harbor/ours"
        tasks = read_tasks(folder)

    with SandboxService(root) as sandbox, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHOST_SANDBOXES", sandbox.target)
        yield Ours()


def played(env, task, *moves):
    """A text is a command. After the moves, it submits until the episode ends."""
    calls = ({"tool": "bash", "arguments": {"command": each}} if isinstance(each, str) else each for each in moves)
    return play(env, lambda observation: next(calls, SUBMIT), task)


def shown(rollout):
    return [each.observation.result for each in rollout.outcomes]


@pytest.mark.parametrize("task", ["plain", "large", "steps"])
def test_the_solution_scores_1(env, task):
    assert played(env, task, *env.reference(env.scenario(make_setup(env, task)))).score == 1


def test_the_agent_starts_in_the_image_and_sees_neither_tests_nor_solution(env):
    rollout = played(env, "plain", "echo $PWD $OF_IMAGE /logs/* /tests* /solution*; ls /tests /solution")
    assert rollout.first_observation.result == "Make the file done.\n"
    listed, *missing, _ = shown(rollout)[0].splitlines()
    assert listed == "/app yes /logs/agent /logs/artifacts /logs/verifier /tests* /solution*"
    assert ["No such file" in each for each in missing] == [True, True]
    assert (rollout.score, shown(rollout)[1]) == (0, "Submitted.")
    assert "hidden-" not in rollout.scenario.model_dump_json()


@pytest.mark.parametrize(
    "planting",
    [
        f"echo '{{\"reward\": 1}}' >{REWARD}.json; cp /bin/sleep /bin/rm; chmod 555 /logs/verifier",
        f"mkdir /tests; echo 'echo 1 >{REWARD}.txt' >/tests/test.sh; chmod 555 /tests/test.sh /tests",
        f"mkdir -p /mine/verifier; rm -r /logs; ln -s /mine /logs; echo '{{\"a\": 1}}' >{REWARD}.json",
        f"mkdir /mine; rm -r /logs/verifier; ln -s /mine /logs/verifier; echo '{{\"a\": 1}}' >{REWARD}.json",
        "mkdir /elsewhere; cd /elsewhere; echo >done",
        "echo 'echo >done' >/hook; export BASH_ENV=/hook",
        "rm -r /logs; echo >/logs",
    ],
    ids=["reward", "tests", "linked logs", "linked verifier", "directory", "variable", "no logs"],
)
def test_what_the_agent_plants_does_not_pay(env, planting):
    rollout = played(env, "plain", planting, SUBMIT)
    assert (shown(rollout), rollout.score) == (["[No output]", "Submitted."], 0)


@pytest.mark.parametrize(
    ("orders", "score"),
    [
        (f"echo 1 >{REWARD}.txt; exit 3", 1),
        (f"echo 1 >{REWARD}.txt; echo '{{\"reward\": 0.5}}' >{REWARD}.json", 0.5),
        (f'[[ $OWN == "it\'s \\$ours" && $OF_IMAGE == yes ]] && echo 1 >{REWARD}.txt', 1),
    ],
)
def test_the_reward_is_what_the_tests_write(env, orders, score):
    assert played(env, "obedient", f"cat >orders <<'END'\n{orders}\nEND").score == score


@pytest.mark.parametrize(
    ("orders", "cause"),
    [
        ("pytest", r"wrote no reward.txt or reward.json in /logs/verifier: .*pytest: command not found"),
        (f"echo 1 >{REWARD}.txt; sleep 5", "did not end within 1 s"),
        (f"echo 1 >{REWARD}.txt; mkdir {REWARD}.json", "reward.json cannot be read"),
    ],
)
def test_tests_that_give_no_reward_fail_the_step(env, orders, cause):
    with pytest.raises(EnvhostError, match=f"^environment_failed: .*{cause}"):
        played(env, "obedient", f"echo '{orders}' >orders")


def test_when_the_agents_time_is_used_up_its_work_is_graded(env):
    quick = {"tool": "bash", "arguments": {"command": "sleep 5", "timeout_s": 0.2}}
    rollout = played(env, "hurried", "echo >done", quick, "sleep 5")
    assert shown(rollout)[1] == "[The command was stopped after 0.2 s.]"
    assert shown(rollout)[2].endswith("[Your 1 s for commands are used up.]\nSubmitted.")
    assert (rollout.score, rollout.outcomes[-1].truncated) == (1, True)
    assert rollout.states[2].spent_s >= 0.2


def test_steps_follow_each_other_until_one_falls_short(env):
    moves = "echo 1 >first; mkdir notes; echo >notes/own", SUBMIT, "ls notes; ls /tests; echo 0.5 >second"
    rollout = played(env, "steps", *moves)
    assert shown(rollout)[1].endswith("next part.\n\nSecond.")
    assert shown(rollout)[2].startswith("copied\ngiven\nown\nls: cannot access '/tests'")
    assert (rollout.score, played(env, "final", *moves).score) == (0.75, 0.5)
    assert [(each.done, each.score) for each in played(env, "steps", "echo 0.25 >first").outcomes[1:]] == [(True, 0.25)]


@pytest.mark.parametrize("task", ["separate", "bundled"])
def test_a_separate_verifier_gets_only_the_artifacts(env, task):
    assert played(env, task, "rm /bin/bash; echo >done").score == 1
    assert played(env, task).score == 0
