"""The metrics again, as TensorBoard's event files."""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from asyncrl.backend.framework import tf
from asyncrl.runs.directory import EVENTS
from asyncrl.runs.metrics import EVALUATION, Row

_SECTIONS = {
    **dict.fromkeys(("return_mean", "length_mean"), "score"),
    **dict.fromkeys(("time", "episodes", "updates", "steps_per_s", "workers"), "speed"),
    **dict.fromkeys(("replay_size", "replay_ratio"), "replay"),
}
_v1 = tf.compat.v1


class Events:
    """A file that could not be written to the end is followed by a new one."""

    def __init__(self) -> None:
        self._writer: Any = None
        self._restored_step: int | None = None

    def rewind(self, step: int) -> None:
        """TensorBoard is to forget what it has seen past this step."""
        self._restored_step = step

    def write(self, folder: Path, row: Row) -> None:
        events = []
        if self._restored_step is not None:
            restart = _v1.SessionLog(status=_v1.SessionLog.START)
            events.append(_event(self._restored_step + 1, session_log=restart))
        played = {k: x for k, x in row.items() if k.startswith(EVALUATION)}
        events.append(_scalars({k: x for k, x in row.items() if k not in played}, "step"))
        events += [_scalars(played, f"{EVALUATION}step")] if played else []
        self._append(folder, events)
        self._restored_step = None

    def _append(self, folder: Path, events: list[Any]) -> None:
        path = None
        try:
            if self._writer is None:
                seconds, fraction = divmod(time.time_ns(), 10**9)
                path = folder.absolute() / f"{EVENTS}{seconds}.{fraction:09}.{os.getpid()}"
                self._writer = tf.io.TFRecordWriter(os.fsencode(path))
                events = [_event(0, file_version="brain.Event:2"), *events]
            for event in events:
                self._writer.write(event.SerializeToString())
            self._writer.flush()
        except tf.errors.OpError as error:
            with suppress(tf.errors.OpError, AttributeError):
                self._writer.close()
            self._writer = None
            if path is not None:
                path.unlink(missing_ok=True)
            raise OSError(errno.EIO, error.message.rpartition("; ")[2]) from None


def _scalars(row: Row, step_key: str) -> Any:
    values = [
        _v1.Summary.Value(tag=_tag(name), simple_value=value)
        for name, value in row.items()
        if value is not None and name != step_key
    ]
    return _event(row[step_key], summary=_v1.Summary(value=values))


def _tag(name: str) -> str:
    """TensorBoard groups its charts by what comes before a slash."""
    return name if "/" in name else f"{_SECTIONS.get(name, 'learning')}/{name}"


def _event(step: int, **content: Any) -> Any:
    return _v1.Event(wall_time=time.time(), step=step, **content)
