"""Deadlines that a suspended process does not sleep through."""

import time
from collections.abc import Callable

from asyncrl.errors import RunError

_REMINDER_SECONDS = 60.0


class Stopwatch:
    """Counts the time between its readings, but at most `longest_gap` of each."""

    def __init__(self, longest_gap: float = 2.0) -> None:
        self._longest_gap = longest_gap
        self.reset()

    def reset(self) -> None:
        self._seconds, self._read_at = 0.0, time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._read_at, self._longest_gap)
        self._read_at = now
        return self._seconds


class Waiting:
    """One wait for other tasks. It tells the user for whom, and gives up at its deadline."""

    def __init__(self, say: Callable[[str], None], quiet_seconds: float = 1.0) -> None:
        self._say = say
        self._quiet_seconds = quiet_seconds
        self._watch = Stopwatch(longest_gap=30.0)  # A call that fails may take that long.
        self._said: tuple[str, float] = ("", 0.0)

    def note(self, whom: str, why: str, deadline: float) -> float:
        """Say that the wait goes on, if that is news. Returns the time so far."""
        waited = self._watch.read()
        if waited > deadline:
            raise RunError(f"gave up waiting for {whom} after {deadline:g} s: {why}.")
        last, said_at = self._said
        if waited >= self._quiet_seconds and (whom != last or waited - said_at > _REMINDER_SECONDS):
            self._said = (whom, waited)
            self._say(f"Waiting for {whom}, for up to {deadline - waited:.0f} s more: {why}.")
        return waited

    def pause(self, whom: str, why: str, deadline: float) -> None:
        """Note it and sleep, longer as the wait goes on."""
        time.sleep(min(0.05 + self.note(whom, why, deadline) / 10, 1.0))
