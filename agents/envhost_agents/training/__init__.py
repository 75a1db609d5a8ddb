"""Trains a language model on a hosted environment, through the gateway. Importing this does not import torch."""

import importlib
from typing import TYPE_CHECKING

from envhost.runs.training import Settings, TrainingError

if TYPE_CHECKING:
    from envhost_agents.training.run import Assessment, Summary, train
else:

    def __getattr__(name: str) -> object:
        """Import the rest lazily. Every `envhost` command imports `Settings`, and should not wait for the client."""
        if name in __all__:
            return getattr(importlib.import_module("envhost_agents.training.run"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["Assessment", "Settings", "Summary", "TrainingError", "train"]
