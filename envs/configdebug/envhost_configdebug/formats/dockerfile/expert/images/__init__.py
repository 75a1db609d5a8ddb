"""The kinds of image, by what they are built with. Each is a function that fills in a `ImagePlan`."""

from collections.abc import Callable

from envhost import Split
from envhost_configdebug.formats.dockerfile.expert.images import golang, java, node, python, rails
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan

STACK = "The service is built with"
"""The requirement that says which kind of image a file is."""

_TRAIN = {"Node.js": node.describe, "Python": python.describe, "Go": golang.describe}
_TEST = {"Java and Maven": java.describe, "Ruby on Rails": rails.describe}
IMAGES: dict[str, Callable[[ImagePlan], None]] = {**_TRAIN, **_TEST}


def images_of(split: Split) -> list[str]:
    return list(_TEST if split == "test" else _TRAIN)
