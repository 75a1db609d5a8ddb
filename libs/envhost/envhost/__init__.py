"""Write an environment for envhost, or play one.

The names in this module are public. So are the names that `envhost.client`, `envhost.checker` and `envhost.verifiers`
export, the widgets in `envhost.views`, `envhost.classifier.Classifier`, and `envhost.discovery.load_environment`.
"""

import importlib
from typing import TYPE_CHECKING

from envhost.calls.context import Context
from envhost.datasets import Dataset, DatasetError, Questions
from envhost.environment import (
    AsyncEnvironment,
    Demonstration,
    Environment,
    InvalidOptions,
    Model,
    Outcome,
    Policy,
    Setup,
    Split,
    Task,
)
from envhost.errors import EnvhostError
from envhost.grading import Ending, GradingFailed, LongGrader, Verdict
from envhost.local import Rollout, play
from envhost.shell.environment import ShellEnvironment
from envhost.shell.workspace import CommandResult, Shell
from envhost.tools.definition import ToolError, tool
from envhost.tools.environment import ToolCall, ToolContext, ToolEnvironment, ToolResult

if TYPE_CHECKING:
    from envhost.client import AsyncClient, AsyncSession, Client, Result, Session
else:

    def __getattr__(name: str) -> object:
        """Import the client on first use, so that an environment's process loads no HTTP library."""
        if name in __all__:
            return getattr(importlib.import_module("envhost.client"), name)
        raise AttributeError(f"module 'envhost' has no attribute {name!r}")


__all__ = [
    "AsyncClient",
    "AsyncEnvironment",
    "AsyncSession",
    "Client",
    "CommandResult",
    "Context",
    "Dataset",
    "DatasetError",
    "Demonstration",
    "Ending",
    "EnvhostError",
    "Environment",
    "GradingFailed",
    "InvalidOptions",
    "LongGrader",
    "Model",
    "Outcome",
    "Policy",
    "Questions",
    "Result",
    "Rollout",
    "Session",
    "Setup",
    "Shell",
    "ShellEnvironment",
    "Split",
    "Task",
    "ToolCall",
    "ToolContext",
    "ToolEnvironment",
    "ToolError",
    "ToolResult",
    "Verdict",
    "play",
    "tool",
]
