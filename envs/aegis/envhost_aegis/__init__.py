"""Aegis, an environment in which the agent decides a bank's compliance alerts.

The public names are `Aegis` and those that `ofac` and `graders` export. All other modules are internal.
"""

from envhost_aegis.environment import Aegis

__all__ = ["Aegis"]
