"""CloudArena, an environment in which the agent cuts an AWS bill without causing an outage.

The public interface is `CloudArena`, the functions in `graders`, and the command `python -m envhost_cloudarena.aws`.
All other modules are internal.
"""

from envhost_cloudarena.environment import CloudArena

__all__ = ["CloudArena"]
