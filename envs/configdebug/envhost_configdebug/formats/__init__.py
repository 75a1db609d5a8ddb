"""The file formats. Each sub-package implements the interface in `common.base`, and sets `FORMAT`."""

import functools
import importlib
import pkgutil
from typing import Any

from envhost_configdebug.common.base import AnyFormat
from envhost_configdebug.common.expert import ExpertFormat


@functools.cache
def all_formats() -> dict[str, AnyFormat]:
    """Returns every format, keyed by `file_type`, in the order of their tasks."""
    packages = [each.name for each in pkgutil.iter_modules(__path__, f"{__name__}.") if each.ispkg]
    found = [importlib.import_module(name).FORMAT for name in packages]
    return {each.file_type: each for each in sorted(found, key=lambda each: each.task_id)}


def expert_format(file_type: str) -> ExpertFormat[Any]:
    """Returns the format's `expert` variant, which is imported on first use."""
    package = type(all_formats()[file_type]).__module__
    format: ExpertFormat[Any] = importlib.import_module(f"{package}.expert").FORMAT
    return format
