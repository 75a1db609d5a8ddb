"""An environment whose agent states each reward and the verdict, and a run with known groups."""

from envhost import Environment, Model, Outcome, Task
from harness.calls import Native, new_id

SCRIPTED = "tests.support.groups:Scripted"


class Options(Model):
    rules: dict = {}


class State(Model):
    ballast: str = ""


class Action(Model):
    pay: float = 0
    fine: float = 0
    end: str = ""
    say: str = ""
    ballast: int = 0


class Observation(Model):
    text: str = "Say something."


class Scripted(Environment[Options, State, Action, Observation]):
    name = "scripted"
    version = "1"
    description = "Pays what it is told to."
    tasks = (Task("plain", "Plain", "easy"), Task("steep", "Steep", "hard"))
    max_steps = 500
    reward_range = (-100.0, 100.0)
    options_type = Options

    def scenario(self, setup):
        return setup.options

    def reset(self, scenario):
        return State(), Observation()

    def step(self, scenario, state, action):
        is_won = action.end == "win"
        ending = {"done": True, "success": is_won, "score": 1.0 if is_won else action.pay / 10} if action.end else {}
        metadata = {"reward_components": {"pay": action.pay, "fine": -action.fine}}
        ballast = "".join(map(str, range(action.ballast)))
        return State(ballast=ballast), Outcome(Observation(), action.pay - action.fine, metadata=metadata, **ending)

    def oracle(self):
        return lambda observation: Action(pay=1, end="win")


def play(http, *actions, **reset):
    session = Native(http, "scripted", **reset)
    session.episode_id = session.first["episode_id"]
    assert all("error" not in each for each in (session.steps(*actions) if actions else ()))
    return session


WIN, LOSE = {"pay": 1, "end": "win"}, {"end": "lose"}
GROUPS = {"all_failed": 3, "mixed": 2, "all_solved": 3, "no_spread": 4}
EPISODES = 21


def play_known_run(http):
    """Eight groups, one scenario by itself, two abandoned episodes and a live one. It returns the run's label."""
    run = new_id()

    def group(task, seed, *episodes, **more):
        return [play(http, *each, task=task, seed=seed, labels={"run": run}, **more) for each in episodes]

    group("plain", 1, [WIN], [WIN], [WIN])
    group("plain", 2, [WIN], [{"fine": 1}, WIN])
    group("plain", 3, [WIN], [LOSE])
    group("plain", 3, [LOSE], [LOSE], split="test")
    group("plain", 3, [{"pay": 0.1}, {"pay": 0.2}, WIN], options={"rules": {"a": 1, "b": 2}})
    group("plain", 3, [{"pay": 0.3}, WIN], options={"rules": {"b": 2, "a": 1}})
    group("steep", 1, [LOSE], [{"pay": 2, "end": "lose"}])
    group("steep", 2, [LOSE], [LOSE], [LOSE])
    _, forfeited = group("steep", 3, [WIN], [{"pay": 1}])
    assert http.delete(f"/v1/sessions/{forfeited.id}", params={"forfeit": "it said nothing"}).status_code == 204
    group("steep", 4, [WIN], [{"pay": 1}])
    [abandoned] = group("steep", 4, [{"pay": 5}])
    abandoned.close()
    group("steep", 2, [])[0].close()
    play(http, LOSE, task="plain", seed=1, labels={"run": "another"})
    return f"run={run}"
