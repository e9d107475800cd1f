"""One evaluation during training, as a supervisor's job."""

from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from asyncrl import timeouts
from asyncrl.distributed.messages import Assignment
from asyncrl.errors import InputError
from asyncrl.evaluation import rendering
from asyncrl.evaluation.episodes import Evaluation, evaluate_checkpoint
from asyncrl.evaluation.options import Options
from asyncrl.processes.heartbeat import BUILDING, STEPPING, Heartbeat
from asyncrl.runs.checkpoint import Checkpoint, from_bytes, to_bytes


@dataclass(frozen=True)
class EvaluationJob:
    checkpoint: Checkpoint
    options: Options
    video: Path | None
    """What should be rendered is recorded here if there is no display."""

    def __call__(self, heartbeat: Heartbeat) -> Evaluation:
        settings, options = self.checkpoint.settings, self.options

        def between_episodes(line: str = "") -> None:
            heartbeat.enter(BUILDING, settings.stall_timeout)

        between_episodes()
        if options.render and not rendering.has_display():
            if self.video is None:
                raise InputError("there is no display, and --no-save allows no video.")
            options = options.model_copy(update={"render": False, "video": self.video})
        # It is never restarted, so it has no second chance to learn what is normal.
        on_step = partial(heartbeat.enter, STEPPING, settings.hang_timeout or timeouts.PATIENT)
        return evaluate_checkpoint(Path(), self.checkpoint, options, between_episodes, on_step)

    def to_order(self, assignment: Assignment) -> dict[str, Any]:
        """The job as JSON, for `carry_out` on another machine."""
        arrays = {k: {"weights": self.checkpoint.network(k)} for k in self.checkpoint.arrays}
        image = b64encode(to_bytes(replace(self.checkpoint, arrays=arrays))).decode()
        options = self.options.model_dump(mode="json")
        return {"assignment": assignment.to_json(), "checkpoint": image, "options": options}


def carry_out(order: dict[str, Any], heartbeat: Heartbeat) -> dict[str, Any]:
    Assignment.from_json(order["assignment"])  # It has the script's objects and the variables.
    checkpoint = from_bytes(b64decode(order["checkpoint"]), Path("the master's checkpoint"))
    return asdict(EvaluationJob(checkpoint, Options(**order["options"]), None)(heartbeat))
