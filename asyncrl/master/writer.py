"""The master's writing of the run directory."""

import errno
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from asyncrl.errors import RunError
from asyncrl.master.display import Display, Listener
from asyncrl.processes.supervisor import Event
from asyncrl.runs import directory
from asyncrl.runs.atomic import write_atomically
from asyncrl.runs.checkpoint import Checkpoint, write_checkpoint
from asyncrl.runs.events import EventFile
from asyncrl.runs.metrics import Row, append_row, finite, rewind_metrics
from asyncrl.runs.replay_files import ReplayFiles

_SAVE_ATTEMPTS = 3


class RunWriter:
    """A full disk costs a warning at first, since space may be freed while the run goes on."""

    def __init__(self, run: Path | None, display: Display, listener: Listener) -> None:
        """With no `run`, nothing is written, and nothing fails."""
        self.run = run
        self.display = display
        self.listener = listener
        self._events = EventFile()
        self._failing: dict[str, int] = {}
        self.replay: ReplayFiles | None = None
        self._warnings: deque[str] = deque()

    def warn_later(self, text: str) -> None:
        """For other threads, which must not draw on the display."""
        self._warnings.append(text)

    def show_warnings(self) -> None:
        while self._warnings:
            self.display.warn(self._warnings.popleft())

    def save_latest(self, checkpoint: Checkpoint, last_chance: bool = False) -> None:
        error = self._save(directory.LATEST, checkpoint)
        if error and (last_chance or self._failing[directory.LATEST] >= _SAVE_ATTEMPTS):
            intact = self.run and (self.run / directory.LATEST).exists()
            raise SaveFailed(error + (" The last good checkpoint is whole." if intact else ""))
        if checkpoint.settings.keep_checkpoints and checkpoint.history.steps:
            self._write(directory.NUMBERED, lambda folder: _save_numbered(folder, checkpoint))

    def save_best(self, checkpoint: Checkpoint) -> bool:
        return not self._save(directory.BEST, checkpoint)

    def log(self, row: Row) -> None:
        self.show_warnings()
        row = finite(row)
        self._write(directory.METRICS, lambda path: append_row(path, row))
        self._write(f"{directory.EVENTS}*", lambda path: self._events.write(path.parent, row))
        self.listener.tell("metrics", [row])

    def keep_stacks(self, event: Event) -> str:
        """Store the stacks of a job that hangs. Returns a line that says where, or the stacks."""
        if not event.stacks:
            return ""
        stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
        name = f"{directory.HANGS}/{stamp}-{event.jobs[0].replace(':', '-')}.txt"

        def write(path: Path) -> None:
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, event.stacks.encode())

        if self.run is None or self._write(name, write):
            return f"\nThe stacks of {event.jobs[0]}:\n{event.stacks.rstrip()}"
        return f"\nThe stacks of {event.jobs[0]} are in {self.run / name}"

    def rewind(self, step: int) -> int:
        """Set aside the metrics past a restored step. Returns the furthest step in them."""
        self._events.restored_step = step
        try:
            return rewind_metrics(self.run / directory.METRICS, step) if self.run else step
        except OSError as error:
            raise SaveFailed(f"cannot write in {self.run}: {error.strerror}.") from None

    def _save(self, name: str, checkpoint: Checkpoint) -> str | None:
        def write(path: Path) -> None:
            self._with_room(
                partial(write_checkpoint, path, checkpoint, path.with_name(directory.LATEST))
            )
            saved = {"path": path, "step": checkpoint.history.steps, "best": name == directory.BEST}
            self.listener.tell("checkpoint", [saved])

        return self._write(name, write)

    def _with_room(self, write: Callable[[], None]) -> None:
        """A checkpoint matters more than the saved replay does."""
        while True:
            try:
                return write()
            except OSError as error:
                is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                if not (is_full and self.replay and self.replay.make_room()):
                    raise

    def _write(self, name: str, write: Callable[[Path], None]) -> str | None:
        if self.run is None:
            return None
        try:
            write(self.run / name)
        except OSError as error:
            message = f"cannot write {self.run / name}: {error.strerror}."
            self._failing[name] = self._failing.get(name, 0) + 1
            if self._failing[name] == 1:
                self.display.warn(message)
            return message
        self._failing.pop(name, None)
        return None


class SaveFailed(RunError):
    """The latest checkpoint could not be written."""


def _save_numbered(folder: Path, checkpoint: Checkpoint) -> None:
    """Those of later steps, which the user has gone back from, count only once they are passed."""
    path = folder / f"{directory.numbered(checkpoint.history.steps)}.h5"
    folder.mkdir(exist_ok=True)
    write_checkpoint(path, checkpoint, like=folder.parent / directory.LATEST)
    earlier = sorted(x for x in folder.glob(f"{directory.ANY_NUMBERED}.h5") if x.name <= path.name)
    for old in earlier[: -checkpoint.settings.keep_checkpoints]:
        old.unlink()
