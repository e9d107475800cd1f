"""Which tasks are alive, by when the master last heard from each."""

from collections.abc import Iterable
from typing import Any

from asyncrl.distributed.cluster import LEARNER
from asyncrl.training.display import Display
from asyncrl.training.waiting import Stopwatch

_SHORTEST_SILENCE = 10.0
_MARGIN = 5.0
"""A task's own keeper, which knows more, should notice first."""


class Roster:
    def __init__(self, display: Display, hang_timeout: float, greet: bool) -> None:
        """With `greet` every arrival is noted, else only a return."""
        self.lost: set[str] = set()
        self.resetting: set[str] = set()
        """The workers that are in their environments' first reset, and have not reported yet."""
        self._display = display
        self._longest_silence = max(hang_timeout + _MARGIN, _SHORTEST_SILENCE)
        self._greet = greet
        self._watch = Stopwatch()
        self._heard_at: dict[str, float] = {}
        self._resting: set[str] = set()
        self._known: set[str] = set()

    @property
    def alive(self) -> int:
        """The number of workers."""
        return len(self._heard_at) - self.has_learner

    @property
    def has_learner(self) -> bool:
        return str(LEARNER) in self._heard_at

    @property
    def all_resting(self) -> bool:
        return self._resting >= self._heard_at.keys()

    def start_anew(self) -> None:
        """While the master cannot hear them, their silence says nothing about the tasks."""
        self._heard_at.clear()

    def update(self, reports: Iterable[Any], messages: list[Any], down: Iterable[str]) -> None:
        """A report enrols a task, and any message keeps it enrolled."""
        now, down = self._watch.read(), set(down)
        for report in reports:
            task = report["task"]
            if task not in self._heard_at and task not in down:
                self._enrol(task)
            self._heard_at[task] = now
            (self._resting.add if report["resting"] else self._resting.discard)(task)
        self._heard_at |= {x["task"]: now for x in messages if x["task"] in self._heard_at}
        for message in (x for x in messages if "resetting" in x):
            (self.resetting.add if message["resetting"] else self.resetting.discard)(
                message["task"]
            )
        self.resetting -= down
        for task, heard_at in list(self._heard_at.items()):
            if task in down or now - heard_at > self._longest_silence:
                del self._heard_at[task]
                self.lost.add(task)
                if task not in down:
                    self._display.warn(
                        f"{task} has been silent for "
                        f"{self._longest_silence:g} s ({self.alive} worker(s) left)."
                    )

    def _enrol(self, task: str) -> None:
        if task in self.lost or (self._greet and task not in self._known):
            verb = "is back" if task in self._known else "has joined"
            self._display.note(f"{task} {verb}.")
        self.lost.discard(task)
        self._known.add(task)
