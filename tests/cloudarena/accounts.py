"""Small accounts and scripted play, for CloudArena's tests."""

from envhost import play
from envhost.local import make_setup
from envhost_cloudarena import CloudArena
from envhost_cloudarena.world.account import Resource, Usage

ENV = CloudArena()


class SharedAccounts(CloudArena):
    """Generates each seed's account once. Many tests play the same few accounts, and no step changes one."""

    generated = {}

    def scenario(self, setup):
        if setup.options.fleet:
            return super().scenario(setup)
        if (key := (setup.task, setup.split, setup.seed)) not in self.generated:
            self.generated[key] = super().scenario(setup)
        return self.generated[key]


SHARED = SharedAccounts()


def machine(id, type, cpu=0.0, memory=10.0, **fields):
    """An instance or, for a `db.` type, a MySQL database, with a constant load."""
    database = {"kind": "database", "engine": "mysql"} if type.startswith("db.") else {"kind": "instance"}
    return Resource(id, type=type, usage=Usage([cpu], [cpu], [memory]), **database | fields)


def host(id, type="m6a.2xlarge", cpu=1.0, **fields):
    """The same as a fleet's entry. `cpu` is one figure for 14 days, or a figure a day."""
    kind = {"kind": "database", "engine": "mysql", "size_gb": 100} if type.startswith("db.") else {"kind": "instance"}
    usage = {"interval_minutes": 1440, "cpu": cpu if isinstance(cpu, list) else [cpu] * 14}
    return {"id": id, "type": type, **kind, "usage": usage | fields.pop("usage", {}), **fields}


def fleet(*resources, **rest):
    return {"fleet": {"resources": list(resources), **rest}}


def act(action_type, target_id=None, **fields):
    return {"action_type": action_type, "target_id": target_id, **fields}


def run(options, *actions, task="easy", seed=0):
    """Play the actions, then leave the other resources alone."""
    script = iter(actions)
    return play(SHARED, lambda _: next(script, act("NOOP")), task, seed=seed, options=options)


def scenario(task="easy", seed=0, options=None):
    return SHARED.scenario(make_setup(ENV, task, seed=seed, options=options))


def result(rollout):
    return rollout.outcomes[-1].observation.result


def parts(outcome):
    """The reward's components that are not zero."""
    return {name: value for name, value in outcome.metadata["reward_components"].items() if value}
