"""Scores a policy on a hosted environment, through the gateway."""

from envhost.runs.evaluation import EvaluationError, ModelSettings, Settings
from envhost.runs.played import Played
from envhost.runs.report import Report
from envhost_agents.evaluation.runner import evaluate

__all__ = ["EvaluationError", "ModelSettings", "Played", "Report", "Settings", "evaluate"]
