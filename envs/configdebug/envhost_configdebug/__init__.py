"""ConfigDebug: repair broken configuration files. The names here and what `graders` exports are public."""

from envhost_configdebug.environment import ConfigDebug, folder_tasks

__all__ = ["ConfigDebug", "folder_tasks"]
