"""A forked process that runs calls, and its channel to the dispatcher.

Waking a process costs more than a fast step, so calls and results are sent in batches. If one call turns out to be
slow, the dispatcher must recall the others without help from the process, which may be stuck:

- Before each call except the first of a batch, the process takes a ticket, which is one byte from a pipe. The
  dispatcher recalls the rest of the batch by taking the remaining tickets itself, so no call can run twice.
- Before the process takes a ticket, it copies its last result to shared memory, where the dispatcher can read it.
"""

import itertools
import logging
import mmap
import os
import select
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

import msgspec

from envhost import processes, protocol, wire
from envhost.redaction import own_secrets
from envhost.server.host import Host
from envhost.server.stream import MAX_CALL_BYTES, READ_BYTES

log = logging.getLogger(__name__)

JobResult = tuple[int, bytes, float]
"""The id of a call, its encoded answer, and the seconds that it took to build the call's scenario."""

unpack_output = msgspec.msgpack.Decoder(list[JobResult] | protocol.HostRequests).decode
_unpack_result = msgspec.msgpack.Decoder(JobResult).decode
_unpack_batch = msgspec.msgpack.Decoder(list[protocol.Call]).decode
_batches = itertools.count(1)


class BatchProgress:
    """The tickets and the finished results of a running batch, shared by the dispatcher and the step process."""

    def __init__(self) -> None:
        self._results = mmap.mmap(-1, protocol.FULL_FRAME_BYTES)
        self._tickets, self._ticket_supply = os.pipe()
        os.set_blocking(self._tickets, False)

    def issue_tickets(self, count: int) -> None:
        os.write(self._ticket_supply, bytes(count))

    def take_tickets(self, most: int) -> int:
        try:
            return len(os.read(self._tickets, most))
        except BlockingIOError:
            return 0

    def may_continue(self, results: list[JobResult]) -> bool:
        """Publish the last result and take a ticket. Returns False if the buffer is full or no ticket is left."""
        if len(results) == 1:
            self._results.seek(0)
        try:
            self._results.write(protocol.frame(protocol.pack(results[-1])))
        except ValueError:
            return False
        return self.take_tickets(1) > 0

    def published(self, count: int) -> list[JobResult]:
        self._results.seek(0)  # Each process has its own position in the mapping.
        return [_unpack_result(self._results.read(int.from_bytes(self._results.read(4)))) for _ in range(count)]

    def close(self) -> None:
        self._results.close()
        os.close(self._tickets)
        os.close(self._ticket_supply)


def serve(run: Callable[[], None], parent: int) -> NoReturn:
    """Set up a newly forked step process, and call `run` until the dispatcher kills the process."""
    try:
        os.setpgid(0, 0)
        processes.die_with(parent)
        processes.adopt_orphans()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        run()
    except BaseException:
        log.exception("a step process failed")
    finally:
        os._exit(1)


def result_of(call: protocol.Call, answer: wire.Answer, build_s: float) -> JobResult:
    return call.id, own_secrets().hide_in_json(wire.encode(answer)), build_s


def reap_orphans() -> None:
    """Reap adopted orphans. Call this before a batch, and only while no step is running.

    Reaping also consumes the exit statuses of the environment's own children, so it happens only when there are many.
    """
    if next(_batches) % 32 == 0 and len(processes.children(os.getpid())) > 64:
        processes.reap()


def run(host: Host, threads: int, connection: socket.socket, progress: BatchProgress) -> None:
    """Run a synchronous environment's calls until the connection closes."""
    runner, reader = _Runner(host, threads, connection, progress), protocol.FrameReader(MAX_CALL_BYTES)
    # Use poll, because a blocking read would also wake up when the dispatcher reads the last results.
    readable = select.poll()
    readable.register(connection, select.POLLIN)
    while readable.poll() and (data := connection.recv(READ_BYTES)):
        for payload in reader.feed(data):
            runner.run(_unpack_batch(payload))


class _Runner:
    def __init__(self, host: Host, threads: int, connection: socket.socket, progress: BatchProgress) -> None:
        self._host = host
        self._connection = connection
        self._progress = progress
        self._threads = ThreadPoolExecutor(threads) if threads > 1 else None
        self._on_threads: set[int] = set()
        self._sending = threading.Lock()

    def run(self, batch: list[protocol.Call]) -> None:
        if not self._on_threads:
            reap_orphans()
        if self._threads:
            self._on_threads.update(call.id for call in batch)
            for call in batch:
                self._threads.submit(self._run_on_thread, call)
            return
        results = [self._result(batch[0])]
        for call in batch[1:]:
            if not self._progress.may_continue(results):
                break
            results.append(self._result(call))
        self._send(results)

    def _run_on_thread(self, call: protocol.Call) -> None:
        try:
            result = self._result(call)
            self._on_threads.remove(call.id)
            self._send([result])
        except BaseException:
            log.exception("a step's thread failed")
            os._exit(1)

    def _result(self, call: protocol.Call) -> JobResult:
        return result_of(call, *self._host.answer(call))

    def _send(self, results: list[JobResult]) -> None:
        with self._sending:
            self._connection.sendall(protocol.frame(protocol.pack(results)))
