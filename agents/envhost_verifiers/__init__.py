"""Hosted environments as the taskset `envhost-verifiers`. Importing this needs `verifiers`.

It is a package of its own because verifiers finds a taskset only by a top-level name.
"""

from envhost_verifiers.harness import ChatHarness
from envhost_verifiers.taskset import HostedEnv, HostedTaskset

__all__ = ["ChatHarness", "HostedEnv", "HostedTaskset"]
