"""The kinds of system, by the title of their schema. Each is a function that fills in a `SystemPlan`."""

from collections.abc import Callable

from envhost import Split
from envhost_configdebug.documents.expert.plan import SystemPlan
from envhost_configdebug.documents.expert.systems import backups, broker, gateway, identity, monitoring

_TRAIN = {"API gateway": gateway.describe, "message broker": broker.describe, "backup service": backups.describe}
_TEST = {"monitoring server": monitoring.describe, "sign-on service": identity.describe}
SYSTEMS: dict[str, Callable[[SystemPlan], None]] = {**_TRAIN, **_TEST}


def systems_of(split: Split) -> list[str]:
    return list(_TEST if split == "test" else _TRAIN)
