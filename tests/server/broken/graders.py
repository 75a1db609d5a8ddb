from envhost import Task
from harness.moody import Moody


def sound():
    return 0.5


def raising():
    raise KeyError("expected")


def whole_number():
    return 1


def too_high():
    return 1.5


def not_a_number():
    return float("nan")


class BadlyGraded(Moody):
    tasks = (
        *(
            Task(each.__name__, "", "easy", grader=each)
            for each in (sound, raising, whole_number, too_high, not_a_number)
        ),
        Task("ungraded", "", "easy"),
    )
