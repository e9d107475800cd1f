"""How a supervisor tells a task that hangs from one that is busy."""

import multiprocessing
import threading
import time
from typing import Any

from asyncrl import timeouts
from asyncrl.processes.deadlines import Stopwatch

_BEATS, _LIMIT, _PLACE = range(3)
_OWN_CODE, STEPPING, RESETTING, BUILDING, CLOSING, CALLING = range(6)
_REASONS = {
    _OWN_CODE: "its process has been frozen for {:g} s",
    STEPPING: "its environment has not returned for {:g} s. If it is only slow, raise hang_timeout",
    BUILDING: "building its environment took more than {:g} s (the stall_timeout setting)",
    RESETTING: "its first reset took more than {:g} s (the stall_timeout setting)",
    CLOSING: "closing its environment took more than {:g} s",
    CALLING: "a call to another task has not returned for {:g} s",
}


class Heartbeat:
    """A counter that a task shares with its supervisor. Make it before the fork.

    In asyncrl's own code a thread keeps it going, however slow the machine is. In a call that
    may never return, only progress does.
    """

    def __init__(self, normal_seconds: float = 0.0) -> None:
        self.normal_seconds = normal_seconds
        """The longest that the environment is known to take. A restarted task inherits it."""
        self._shared: Any = multiprocessing.RawArray("d", [0, timeouts.FROZEN, _OWN_CODE])
        self._still = Stopwatch()
        self._seen = self._waited = 0.0

    # For the task.

    def start(self) -> None:
        threading.Thread(target=self._keep_going, daemon=True).start()

    def beat(self) -> None:
        self._shared[_BEATS] += 1

    @property
    def beats(self) -> float:
        return self._shared[_BEATS]

    @property
    def place(self) -> int:
        return int(self._shared[_PLACE])

    def limit(self, place: int, seconds: float | None) -> "Limit":
        """A reusable context for calls that must return, or beat, in time. None learns how long."""
        return Limit(self._shared, place, seconds or 0.0)

    def enter(self, place: int, seconds: float) -> None:
        """Start such a limit, which holds until the next one starts."""
        self.limit(place, seconds).__enter__()

    def _keep_going(self) -> None:
        while True:
            if self._shared[_PLACE] == _OWN_CODE:
                self.beat()
            time.sleep(timeouts.REPORT)

    # For the supervisor.

    @property
    def still_seconds(self) -> float:
        if self.beats != self._seen:
            self._seen, self.normal_seconds = self.beats, max(self.normal_seconds, self._waited)
            self._still.reset()
        still = self._still.read()
        self._waited = still if self.place in (STEPPING, RESETTING) else 0.0
        return still

    def why_overdue(self) -> str | None:
        """Says what has not returned in time, if anything has not."""
        place, still = self.place, self.still_seconds
        learned = max(timeouts.HANG, round(timeouts.FAR_BEYOND * self.normal_seconds))
        if still <= (limit := self._shared[_LIMIT] or learned):
            return None
        if place == STEPPING:  # It may only be slow, so the next process gets more time.
            most = timeouts.PATIENT / timeouts.FAR_BEYOND
            self.normal_seconds = max(self.normal_seconds, min(limit, most))
        return _REASONS[place].format(limit)


class Limit:
    def __init__(self, shared: Any, place: int, seconds: float) -> None:
        self._shared = shared
        self._inside = (seconds, place)
        self._outside = (timeouts.FROZEN, _OWN_CODE)

    def __enter__(self) -> None:
        self._outside = self._shared[_LIMIT:]
        self._shared[:] = (self._shared[_BEATS] + 1, *self._inside)

    def __exit__(self, *_: object) -> None:
        self._shared[:] = (self._shared[_BEATS] + 1, *self._outside)
