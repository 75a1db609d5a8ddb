"""Runs the checks of `envhost check` from Python, for example in an environment's own tests."""

from envhost.checker.suite import Baseline, Finding, Report, check_environment

__all__ = ["Baseline", "Finding", "Report", "check_environment"]
