"""Runs functions in forked copies of the checker's process, as it was before any episode was played."""

import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Generic, NoReturn, TypeVar

from envhost.checker import watchdog
from envhost.checker.errors import NeverReturned
from envhost.processes import die_with

T = TypeVar("T")
SubjectT = TypeVar("SubjectT")
_ANSWERED = 117
"""The exit status of a copy that has sent its result. It is not 0, because an environment may call `exit(0)`."""


class FreshProcesses(Generic[SubjectT]):
    """Keeps a template process that plays no episodes, and forks each copy from it. It exits with its parent."""

    def __init__(self, subject: SubjectT) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        parent = os.getpid()
        sys.stdout.flush()
        if os.fork() == 0:
            self._connection.close()
            _serve(subject, theirs, parent)
        theirs.close()

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(subject, *arguments)`, run in a new copy. The function and the arguments are pickled."""
        self._connection.send((function, arguments))
        result: T = self._connection.recv()
        if isinstance(result, NeverReturned):
            raise result
        return result


def _serve(subject: object, connection: Connection, parent: int) -> NoReturn:
    try:
        die_with(parent)
        while True:
            request, parent = connection.recv_bytes(), os.getpid()
            if (copy := os.fork()) == 0:
                _answer(subject, connection, request, parent)
            if (status := os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])) != _ANSWERED:
                call = watchdog.current()
                connection.send(call.ended(status) if call else NeverReturned("a fresh process ended"))
    finally:
        os._exit(0)


def _answer(subject: object, connection: Connection, request: bytes, parent: int) -> NoReturn:
    status = 1
    try:
        die_with(parent)
        function, arguments = pickle.loads(request)
        try:
            connection.send(function(subject, *arguments))
        except NeverReturned as fault:
            connection.send(fault)
        status = _ANSWERED
    finally:
        os._exit(status)
