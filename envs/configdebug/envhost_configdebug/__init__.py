"""ConfigDebug, an environment in which an agent repairs broken configuration files.

The public API is `ConfigDebug`, `folder_tasks` and the functions in `graders`. Everything else is internal.
"""

from envhost_configdebug.environment import ConfigDebug, folder_tasks

__all__ = ["ConfigDebug", "folder_tasks"]
