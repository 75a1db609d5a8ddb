"""Plays Harbor tasks that `envhost envs add --harbor` has imported.

The command writes an environment's folder, whose module imports these two names. So they must keep working.
"""

from envhost.harbor.environment import HarborEnvironment
from envhost.harbor.rows import read_tasks

__all__ = ["HarborEnvironment", "read_tasks"]
