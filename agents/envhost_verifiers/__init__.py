"""Provides hosted environments as the taskset `envhost-verifiers`. This package needs `verifiers`.

It is a separate package because verifiers finds a taskset only by a top-level name.
"""

from envhost_verifiers.harness import ChatHarness
from envhost_verifiers.taskset import HostedEnv, HostedTaskset

__all__ = ["ChatHarness", "HostedEnv", "HostedTaskset"]
