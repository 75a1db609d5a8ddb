"""Our environments with an action that crashes them, and later versions of the moody one."""

from typing import Literal

import envhost_aegis
import envhost_cloudarena
import envhost_configdebug
from harness import moody

CRASH = "crash on purpose"
CRASHING = {
    "aegis": {"action_type": "FLAG", "rationale": CRASH},
    "cloudarena": {"action_type": "NOOP", "target_id": CRASH},
    "configdebug": {"fixed_config": CRASH},
}


class Fragile:
    def step(self, scenario, state, action):
        if CRASH in action.model_dump().values():
            raise RuntimeError(CRASH)
        return super().step(scenario, state, action)


class Aegis(Fragile, envhost_aegis.Aegis):
    pass


class CloudArena(Fragile, envhost_cloudarena.CloudArena):
    pass


class ConfigDebug(Fragile, envhost_configdebug.ConfigDebug):
    pass


class Action(moody.Action):
    mode: Literal["slow", "fast"]


class MoodyWithModes(moody.Moody):
    """Its action has one more field, which gives it other tools."""

    version = "2"
    instructions = "Name a mode."
    action_type = Action


class Twin(moody.Moody):
    name = "twin"


class TwinWithChoices(Twin):
    version = "2"
    choices = {"one": {"add": 1}, "two": {"add": 2}}
