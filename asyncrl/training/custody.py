"""The master's hold on the parameter servers: finding them, filling them and dismissing them."""

import itertools
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from asyncrl.distributed.board import CALL_SECONDS, Board, Notice
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.remote import Unreachable
from asyncrl.distributed.transport import SILENT
from asyncrl.errors import InputError, RunError
from asyncrl.training.signals import StopSignals
from asyncrl.training.waiting import Stopwatch, Waiting

Result = TypeVar("Result")

_WATCHDOG_MARGIN = 5.0
_PROBE_EVERY = 1.0
_NOTICE_SECONDS = 1.0
_DISMISSAL_SECONDS = 20.0


class Superseded(RunError):
    """The run goes on, with another master."""


class Custody:
    def __init__(self, cluster: Cluster, run_id: str, wait_timeout: float) -> None:
        self._boards = [Board(cluster, task) for task in cluster.tasks("ps")]
        self._notice = Notice(run_id, uuid.uuid4().hex, 0, None, 0, wait_timeout)
        self._serials = itertools.count()
        self._claimed: set[Task] = set()
        self._has_own_cluster = cluster.launch_id is not None
        self._epoch: str | None = None
        self._held_at = 0.0
        self._left: set[str] = set()
        """Tasks whose goodbye this master has taken, and the servers still wait for."""

    def ask(self, call: Callable[[], Result], seconds: float) -> Result:
        """Make a call that needs every server."""
        return _watched(call, self._boards, seconds)

    def call_roll(self, step: int) -> dict[str, list[Board]]:
        """Renew the notice on each server. Returns the epochs that they hold, and who holds each.

        If one is missing, the others hear from the master all the same, and go on waiting.
        """
        epochs: dict[str, list[Board]] = {}
        missing = []
        for board in self._boards:
            try:
                epoch = _watched(partial(self._renew, board, step), [board])
                if epoch is not None:
                    epochs.setdefault(epoch, []).append(board)
            except Unreachable as error:
                missing.append(error)
        if missing:
            raise missing[0]
        return epochs

    def hold(self, step: int) -> None:
        """Every second, call the roll and see that each server still has the run."""
        if time.monotonic() - self._held_at >= _NOTICE_SECONDS:
            holders = self.call_roll(step).get(self._epoch or "", [])
            for board in self._boards:
                if board not in holders:
                    raise Unreachable("it has come back empty", board.name)
            self._held_at = time.monotonic()

    def blame(self, error: Unreachable) -> Unreachable:
        """A failure with the name of a server that is away, if one is. All are dialled anew."""
        for board in self._boards:
            board.disconnect()
        try:
            for board in self._boards:
                board.probe()
        except Unreachable as cause:
            return cause
        return error

    def begin_epoch(self, assignment: Any, step: int) -> str:
        self._epoch = epoch = uuid.uuid4().hex
        _watched(partial(self._boards[0].assign, assignment), self._boards[:1])
        for board in reversed(self._boards):  # The workers read the first.
            _watched(partial(self._post, board, step, epoch), [board])
        return epoch

    def take_messages(self) -> list[Any]:
        messages = _watched(self._boards[0].take_messages, self._boards[:1])
        for message in messages:
            (self._left.add if message.get("left") else self._left.discard)(message["task"])
        return messages

    @contextmanager
    def until_the_end(self, own_tasks: list[Task], signals: StopSignals) -> Iterator[None]:
        """Tell a user's cluster how the run has ended.

        After bad input or a scheduler's SIGTERM it has not: the tasks wait for the next master.
        """
        if self._has_own_cluster:
            yield
            return
        try:
            yield
        except RunError as error:
            self.dismiss(f"the run has failed: {error}", own_tasks, patient=False)
            raise
        if signals.received in (None, signal.SIGINT):
            self.dismiss(None, own_tasks, patient=signals.received is None)

    def dismiss(self, error: str | None, own_tasks: list[Task], patient: bool) -> None:
        """End the run for every task. If `patient`, wait a little for servers that are away."""
        seconds = min(_DISMISSAL_SECONDS, self._notice.wait_timeout) if patient else 1.0
        waiting, boards = Waiting(lambda text: None), list(self._boards)
        with suppress(RunError):
            while boards:
                for board in list(boards):
                    with suppress(Unreachable):
                        _watched(partial(self._end, board, error, own_tasks), [board])
                        boards.remove(board)
                if boards:
                    waiting.pause("", "", seconds)

    def _found_on(self, board: Board) -> Notice | None:
        found, server = board.notice(), board.name
        if found is None or found.ended:
            return found
        if found.run_id != self._notice.run_id and found.epoch is not None:
            raise InputError(
                f"{server} holds another run, at step {found.step:,}. Give that run's --out, or "
                "stop its tasks first."
            )
        if found.master != self._notice.master and board.task in self._claimed:
            raise Superseded(f"another master has taken over {server}.")
        return found

    def _renew(self, board: Board, step: int) -> str | None:
        found = self._found_on(board)
        if found is not None and found.ended:
            raise Unreachable("it is leaving a run that ended", board.name)
        epoch = found.epoch if found else None
        self._post(board, step, epoch)
        return epoch

    def _post(self, board: Board, step: int, epoch: str | None) -> None:
        board.post(self._notice._replace(serial=next(self._serials), epoch=epoch, step=step))
        self._claimed.add(board.task)

    def _end(self, board: Board, error: str | None, own_tasks: list[Task]) -> None:
        with suppress(InputError, Superseded):  # Such a server is not for this master to end.
            self._found_on(board)
            for task in self._left | set(map(str, own_tasks)):
                board.send({"task": task, "left": True})
            board.post(self._notice.ending(error))


def _watched(
    call: Callable[[], Result], needed: list[Board], seconds: float = CALL_SECONDS
) -> Result:
    """Make a call under a watchdog, since TensorFlow's timeouts miss some waits."""
    answer: Future[Result] = Future()
    answered = threading.Event()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)
        answered.set()

    threading.Thread(target=run, daemon=True).start()
    watch = Stopwatch(longest_gap=5.0)
    while not answered.wait(_PROBE_EVERY):
        # TensorFlow would go on dialling a dead server until the call's time is up.
        for board in needed:
            board.probe(may_be_slow=True)
        if watch.read() > seconds + _WATCHDOG_MARGIN:
            raise Unreachable(SILENT, " or ".join(board.name for board in needed))
    return answer.result()
