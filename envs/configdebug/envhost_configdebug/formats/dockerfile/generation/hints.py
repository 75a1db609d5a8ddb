"""The subjects of the hints, which give the values that a fault removed."""

from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction

BASE_IMAGE = "the base image"
PORT = "the exposed port"


def destination(instruction: Instruction) -> str:
    return f"the destination of {instruction.name} {' '.join(word.text for word in instruction.words()[:1])}"


def value(name: str) -> str:
    return f"the value of {name}"
