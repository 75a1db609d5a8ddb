"""Runs the Harbor tasks that `envhost envs add --harbor` has imported.

That command generates an environment module that imports the two names below, so they must stay available.
"""

from envhost.harbor.environment import HarborEnvironment
from envhost.harbor.rows import read_tasks

__all__ = ["HarborEnvironment", "read_tasks"]
