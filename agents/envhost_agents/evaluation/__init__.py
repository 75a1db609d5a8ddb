"""Scores a policy on a hosted environment, through the gateway."""

from envhost_agents.evaluation.played import Played
from envhost_agents.evaluation.report import Report
from envhost_agents.evaluation.runner import evaluate
from envhost_agents.evaluation.settings import EvaluationError, ModelSettings, Settings

__all__ = ["EvaluationError", "ModelSettings", "Played", "Report", "Settings", "evaluate"]
