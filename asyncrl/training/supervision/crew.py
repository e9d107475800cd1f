"""All the tasks that one command has started, as that command sees them."""

from collections.abc import Iterable
from typing import Any

from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.errors import RunError
from asyncrl.training.display import Display
from asyncrl.training.supervision.examiner import Examiner
from asyncrl.training.supervision.keeper import Keeper
from asyncrl.training.supervision.site import Event


class Narrator:
    """Gives a traceback the first time that its place fails, and only its message after that."""

    def __init__(self) -> None:
        self._places: set[str] = set()

    def tell(self, event: Event) -> str:
        place, _, message = event.detail.rpartition("\n")
        if not place or place in self._places:
            return f"{event.text}: {message}" if message else event.text
        self._places.add(place)
        return f"{event.text}:\n{event.detail}"


class Crew:
    def __init__(
        self,
        cluster: Cluster,
        keepers: list[Keeper],
        display: Display,
        examiner: Examiner | None = None,
    ) -> None:
        self.cluster = cluster
        self.examiner = examiner
        self.tasks = [task for keeper in keepers for task in keeper.tasks]
        self._failure: str | None = None
        self._keepers = keepers
        self._display = display
        self._narrator = Narrator()
        self._gone: set[Task] = set()

    def check(self) -> list[str]:
        """Show what has happened. Returns the tasks that have gone down."""
        down = []
        for event in (event for keeper in self._keepers for event in keeper.poll()):
            down += [str(task) for task in event.tasks]
            if event.kind == "output":
                self._display.note(event.text)
            elif event.kind == "setback":
                self._gone.difference_update(event.tasks)
                self._display.warn(self._narrator.tell(event))
            elif event.kind != "done":
                self._lose(event)
        return down

    def hear(self, messages: Iterable[Any]) -> list[str]:
        """The same for the tasks that others started, by their messages on the board."""
        down = []
        for message in messages:
            if message["task"] in map(str, self.tasks):
                continue
            if "refused" in message:
                self._display.warn(message["refused"])
            self._failure = self._failure or message.get("fatal")
            if message.keys() & {"refused", "fatal", "left"}:
                down.append(message["task"])
        return down

    def raise_if_failed(self) -> None:
        if self._failure is not None:
            raise RunError(self._failure)

    def _lose(self, event: Event) -> None:
        self._gone.update(event.tasks)
        if event.kind == "fatal" or any(task.job != "worker" for task in event.tasks):
            self._failure = self._failure or self._narrator.tell(event)
            return
        self._display.warn(self._narrator.tell(event))
        # In a user's cluster, anybody may still fill a slot.
        if self.cluster.launch_id and self._gone.issuperset(self.cluster.tasks("worker")):
            self._failure = self._failure or "no worker is left."
