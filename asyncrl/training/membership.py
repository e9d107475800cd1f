"""A worker's or learner's place in a run: finding it, keeping in touch, rejoining and leaving."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from asyncrl.config.settings import WAIT_TIMEOUT
from asyncrl.distributed.board import CALL_SECONDS, Board, Notice
from asyncrl.distributed.cluster import LEARNER, PS, Task
from asyncrl.distributed.remote import Unreachable
from asyncrl.distributed.store import ParameterStore
from asyncrl.errors import InputError
from asyncrl.training.assignment import Assignment
from asyncrl.training.budget import Budget
from asyncrl.training.stores import Stores
from asyncrl.training.supervision.pulse import CALLING, Limit, Pulse
from asyncrl.training.supervision.site import Site
from asyncrl.training.waiting import Waiting

Result = TypeVar("Result")

_TOUCH_SECONDS = 2.0
_BREATHER_SECONDS = 0.1
_WATCHDOG_MARGIN = 8.0
_HELD_UP_QUIETLY = 5.0
"""The last save and the end of the run take a moment, which is not worth a word."""


class RunOver(BaseException):
    """No `Exception`, so that nothing between an environment and its worker catches it."""

    def __init__(self, error: str | None) -> None:
        self.error = error


class Reassigned(Exception):
    """The run goes on with other settings."""


class Membership:
    def __init__(self, site: Site, task: Task, pulse: Pulse) -> None:
        self._site = site
        self._task = task
        self._pulse = pulse
        guard = pulse.limit(CALLING, CALL_SECONDS + _WATCHDOG_MARGIN)
        self._boards = [Board(site.cluster, ps, guard) for ps in site.cluster.tasks("ps")]
        self._notice: Notice | None = None
        self._over: RunOver | None = None
        self._store: ParameterStore | None = None
        self._in_touch = False
        self._waiting = Waiting(site.say)
        self._wait_timeout = site.wait_timeout or WAIT_TIMEOUT

    def find_run(self) -> tuple[Assignment, int]:
        """Wait for the master's word. Returns it, and the run's step count."""
        notice = self._until(self._read_notice)
        self._assignment = Assignment.from_json(self._until(self._boards[0].assignment))
        threading.Thread(target=self._keep_in_touch, daemon=True).start()
        return self._assignment, notice.step

    def take_part(self, stores: Stores, train: Callable[[ParameterStore, Budget], None]) -> None:
        """Train whenever the run allows it, until `RunOver` or `Reassigned`."""
        self._waiting = Waiting(self._site.say, _HELD_UP_QUIETLY)
        while True:
            store, budget = self._until(lambda: self._admission(stores))
            self._site.say(f"Training {budget.settings.env.name} as {self._task}.")
            self._in_touch = True
            try:
                train(store, budget)
            except Unreachable:
                self._drop_store()
                time.sleep(_BREATHER_SECONDS)
            self._waiting = Waiting(self._site.say, _HELD_UP_QUIETLY if self._store else 1.0)

    def stand_by(self) -> None:
        """For a task that this run has no use for, until `RunOver` or `Reassigned`."""
        self._site.say(f"This run has no use for {self._task}, which waits for its end.")
        serial = None

        def news() -> int:
            notice = self._read_notice()
            if notice.serial == serial:
                raise Unreachable("it has gone silent", self._site.cluster.describe_master())
            if Assignment.from_json(self._boards[0].assignment()).settings.central:
                raise Reassigned
            return notice.serial

        while True:
            time.sleep(_TOUCH_SECONDS)
            self._waiting = Waiting(self._site.say, _HELD_UP_QUIETLY)
            serial = self._until(news)

    def guard(self, stores: Stores) -> Limit:
        """For a call to another task, which TensorFlow's own timeout may fail to end."""
        return self._pulse.limit(CALLING, stores.call_seconds + _WATCHDOG_MARGIN)

    def raise_if_over(self) -> None:
        if self._over is not None:
            raise self._over

    def tell(self, **message: Any) -> None:
        """Leave a message on the board, if it can be reached."""
        with suppress(Unreachable, InputError):
            self._boards[0].send({"task": str(self._task), **message})

    def report_fatal(self, error: str) -> None:
        """This ends the run, so it is worth waiting for a board that is out of reach."""
        self._waiting = Waiting(self._site.say)
        self._until(lambda: self._boards[0].send({"task": str(self._task), "fatal": error}))

    def _until(self, attempt: Callable[[], Result]) -> Result:
        while True:
            self.raise_if_over()
            try:
                return attempt()
            except Unreachable as error:
                self._waiting.pause(error.whom, error.why, self._wait_timeout)

    def _read_notice(self) -> Notice:
        notice = self._boards[0].notice()
        if notice is not None:
            self._wait_timeout = self._site.wait_timeout or notice.wait_timeout
            if notice.ended and self._site.beside_master:
                raise Unreachable("it is leaving a run that ended", self._boards[0].name)
            if notice.ended:
                raise RunOver(notice.error)
        for board in self._boards[1:] if self._store is None else []:
            board.probe()
        if notice is None or notice.epoch is None:
            raise Unreachable("it has not set up the run", self._site.cluster.describe_master())
        if self._notice is not None and notice.run_id != self._notice.run_id:
            server = self._site.cluster.describe(PS)
            raise InputError(f"{server} now belongs to another run than the one this task joined.")
        self._notice = notice
        return notice

    def _admission(self, stores: Stores) -> tuple[ParameterStore, Budget]:
        cluster, before = self._site.cluster, self._notice
        assert before is not None
        epoch = self._read_notice().epoch
        assert epoch is not None
        if epoch != before.epoch:
            self._drop_store()
        if self._store is None:
            assignment = Assignment.from_json(self._boards[0].assignment())
            if assignment.settings != self._assignment.settings:
                raise Reassigned
            self._assignment = assignment
            self._store = stores.open(self._task, epoch, self.guard(stores))
        try:
            status = self._store.count(0, 0) if self._store.is_ready() else None
        except Unreachable as error:
            self._drop_store()
            for board in self._boards:
                board.probe()
            why = f"it answers, but may be unable to call back to {cluster.address(self._task)}"
            raise Unreachable(f"{why} ({error.why})") from None
        if status is None:
            raise Unreachable("it has not restored the weights", cluster.describe_master())
        budget = Budget(self._assignment.settings)
        if budget.settings.central and self._task != LEARNER:
            Board(cluster, LEARNER).probe()
        if budget.holds_workers(status):
            why = "it is ending the run" if status.silence < 2 else "it has gone silent"
            raise Unreachable(why, cluster.describe_master())
        return self._store, budget

    def _drop_store(self) -> None:
        self._in_touch = False
        if self._store is not None:
            self._store.abandon()
            self._store = None

    def _keep_in_touch(self) -> None:
        """However long a rollout takes, show that this worker lives, and hear of the end."""
        board, beats = Board(self._site.cluster, PS), self._pulse.beats
        while self._over is None:
            time.sleep(_TOUCH_SECONDS)
            with suppress(Unreachable, InputError):
                notice = board.notice()
                if notice is not None and notice.ended:
                    self._over = RunOver(notice.error)
                elif self._in_touch and beats != (beats := self._pulse.beats):
                    board.send({"task": str(self._task)})
