"""A copy of the metrics, as TensorBoard's event files."""

import os
import time
from pathlib import Path
from typing import Any

from asyncrl.runs.metrics import EVALUATION, Row

_SECTIONS = {
    **dict.fromkeys(("return_mean", "length_mean"), "score"),
    **dict.fromkeys(("time", "episodes", "updates", "steps_per_s", "workers"), "speed"),
    **dict.fromkeys(("replay_size", "replay_ratio"), "replay"),
}


class EventFile:
    """Used in place of `SummaryWriter`, whose thread dies on a full disk and blocks the master."""

    def __init__(self) -> None:
        self.restored_step: int | None = None
        """If set, TensorBoard is told to forget what it has seen past this step."""
        self._writer: Any = None

    def write(self, folder: Path, row: Row) -> None:
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import Event

        events: list[dict[str, Any]] = []
        if self.restored_step is not None:
            events.append({"step": self.restored_step + 1, "session_log": {"status": "START"}})
        for name, value in row.items():
            axis = EVALUATION * name.startswith(EVALUATION) + "step"
            # TensorBoard groups its charts by what comes before a slash.
            tag = name if "/" in name else f"{_SECTIONS.get(name, 'learning')}/{name}"
            if value is not None and name != axis:
                scalar = {"tag": tag, "simple_value": value}
                events.append({"step": row[axis], "summary": {"value": [scalar]}})
        writer, self._writer = self._writer, None  # After an error, a new file begins.
        suffix = f".{time.time_ns()}.{os.getpid()}"
        writer = writer or EventsWriter(str(folder.absolute() / "events"), suffix)
        for event in events:
            writer.write_event(Event(wall_time=time.time(), **event))
        writer.flush()
        self._writer, self.restored_step = writer, None
