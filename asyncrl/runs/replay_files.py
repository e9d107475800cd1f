"""The files of a saved replay.

Each rollout is appended once, and the oldest file goes when the newer ones fill the replay. So a
save costs as much as the new steps do, however large the replay is.
"""

import errno
import io
import os
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from asyncrl.runs.atomic import append_whole, write_atomically
from asyncrl.runs.directory import LATEST
from asyncrl.runs.replay_records import Place, places_in, records_in

_FILES_IN_A_REPLAY = 16
_BYTES_AT_ONCE = 4_000_000
_SPARE_BYTES = 200_000_000
"""The replay leaves this much of the disk free, or a tenth of a small one."""


class ReplayFiles:
    """No fault in these files raises. Each one costs a warning, and the steps that it affects."""

    def __init__(
        self, folder: Path, capacity: int, tasks: int, warn: Callable[[str], None]
    ) -> None:
        """The replay is divided among this many `tasks`."""
        self.folder, self._capacity, self._tasks, self._warn = folder, capacity, tasks, warn
        self._lock = threading.Lock()
        self._warned: set[Path] = set()
        self._shares: dict[int, list[Place]] = {}
        self._saved_priorities: set[int] = set()
        self._places = {path: self._scan(path) for path in self._files("steps").values()}
        self._steps = {path: sum(x.steps for x in xs) for path, xs in self._places.items()}
        self._last_number = max(self._files("steps"), default=0)
        self._open: Path | None = None
        """The file that grows. One from an earlier start may end in half a record."""

    @property
    def steps(self) -> int:
        return min(sum(self._steps.values()), self._capacity)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(
            places[-1].offset + places[-1].size for places in self._places.values() if places
        )

    def write(self, data: bytes) -> None:
        """Records with steps, or one record of priorities."""
        first = next(places_in(io.BytesIO(data), Path(), len(data)))
        with self._lock:
            try:
                self.folder.mkdir(exist_ok=True)
                disk = shutil.disk_usage(self.folder)
                if disk.free - len(data) < min(_SPARE_BYTES, disk.total // 10):
                    raise OSError(errno.ENOSPC, "The disk is nearly full")
                self._append(data) if first.steps else self._set_priorities(first.source, data)
            except OSError as error:
                why = f"cannot write in {self.folder}: {error.strerror}"
                self._warn_once(self.folder, f"{why}. Until that changes, new steps are not saved.")

    def read(self, task: int, start: int) -> tuple[bytes, int | None]:
        """Records of a task's share from this one on, and where to go on, unless that is all."""
        with self._lock:
            if start == 0 or task not in self._shares:
                self._shares[task] = self._share_of(task % self._tasks)
            share, data = self._shares[task], bytearray()
            while start < len(share) and len(data) < _BYTES_AT_ONCE:
                data += self._load(share[start])
                start += 1
            if start >= len(share):
                del self._shares[task]
            return bytes(data), start if start < len(share) else None

    def make_room(self) -> bool:
        """Give up the oldest steps for a checkpoint's sake. Returns False if there are none."""
        with self._lock:
            if not self._places:
                return False
            text = (
                f"the disk is full, so the oldest steps in {self.folder} give way to a checkpoint."
            )
            self._warn_once(self.folder.parent, text)
            self._remove_oldest()
            return True

    def _append(self, data: bytes) -> None:
        path = self._open
        if path not in self._steps or self._steps[path] * _FILES_IN_A_REPLAY >= self._capacity:
            self._last_number += 1
            path = self._open = self.folder / f"steps-{self._last_number:08}"
            self._places[path], self._steps[path] = [], 0
        assert path is not None
        if not (places := self._places[path]):
            write_atomically(path, b"", like=self.folder.with_name(LATEST))
        start = places[-1].offset + places[-1].size if places else 0
        append_whole(path, data)
        for place in places_in(io.BytesIO(data), path, len(data)):
            places.append(place._replace(offset=start + place.offset))
            self._steps[path] += place.steps
        while sum(list(self._steps.values())[1:]) >= self._capacity:
            self._remove_oldest()

    def _remove_oldest(self) -> None:
        path = next(iter(self._places))
        del self._places[path], self._steps[path]
        with suppress(OSError):
            path.unlink()

    def _set_priorities(self, task: int, data: bytes) -> None:
        write_atomically(self.folder / f"priorities-{task}", data, self.folder.with_name(LATEST))
        self._saved_priorities.add(task)
        if self._saved_priorities.issuperset(range(self._tasks)):  # They replace any earlier ones.
            for number, path in self._files("priorities").items():
                if number not in self._saved_priorities:
                    path.unlink()

    def _share_of(self, task: int) -> list[Place]:
        """All priorities, and an equal share of the rollouts, oldest first.

        A worker gets its own steps back, and long runs of others' if it has too few.
        """
        places = [place for places in self._places.values() for place in places]
        room, loads = sum(self._steps.values()) / self._tasks, [0] * self._tasks
        owners, share = {x.source: x.source % self._tasks for x in places}, []
        for place in reversed(places):
            if loads[owners[place.source]] >= room:
                owners[place.source] = loads.index(min(loads))
            loads[owners[place.source]] += place.steps
            share += [place] * (owners[place.source] == task)
        newest_last = sorted(self._files("priorities").values(), key=_modified)
        return [place for path in newest_last for place in self._scan(path)] + share[::-1]

    def _load(self, place: Place) -> bytes:
        if place.steps and place.path not in self._places:  # Newer steps have replaced it.
            return b""
        try:
            with place.path.open("rb") as file:
                file.seek(place.offset)
                records_in(data := file.read(place.size))
        except (OSError, ValueError) as error:
            self._note_damage(place.path, error)
            return b""
        return data

    def _scan(self, path: Path) -> list[Place]:
        places: list[Place] = []
        try:
            with path.open("rb") as file:
                for place in places_in(file, path, os.fstat(file.fileno()).st_size):
                    places.append(place)
        except (OSError, ValueError) as error:
            self._note_damage(path, error)
        return places

    def _files(self, kind: str) -> dict[int, Path]:
        """By their numbers, in order."""
        matches = (re.fullmatch(rf"{kind}-([0-9]+)", x.name) for x in self.folder.glob(f"{kind}-*"))
        return dict(sorted((int(x[1]), self.folder / x[0]) for x in matches if x))

    def _note_damage(self, path: Path, error: Exception) -> None:
        why = getattr(error, "strerror", error)
        self._warn_once(path, f"{path} is damaged: {why}. The rest of the replay is still used.")

    def _warn_once(self, path: Path, text: str) -> None:
        if path not in self._warned:
            self._warned.add(path)
            self._warn(text)


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0.0
