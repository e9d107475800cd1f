"""Evaluation during training. Each one is a job in a child, so a crash or hang costs only that."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Protocol

import numpy as np

from asyncrl import timeouts
from asyncrl.config.settings import Settings
from asyncrl.evaluation import rendering
from asyncrl.evaluation.episodes import Evaluation
from asyncrl.evaluation.options import during_training
from asyncrl.master.checkpoints import Checkpoints
from asyncrl.processes.signals import StopSignals
from asyncrl.processes.supervisor import Event, Job
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint
from asyncrl.runs.metrics import EVALUATION, Row
from asyncrl.tasks.evaluator import EvaluationJob

_SEED_STREAM = 3
"""It differs from those of `task_rng`."""


class Runner(Protocol):
    """What the evaluator needs of a `Supervisor`."""

    @property
    def is_gone(self) -> bool: ...

    def submit(self, job: Job) -> None: ...

    def poll(self) -> list[Event]: ...


class Evaluator:
    """Every evaluation has the same episodes, so that no checkpoint wins by an easier draw."""

    def __init__(self, supervisor: Runner, settings: Settings, checkpoints: Checkpoints) -> None:
        self.score: float | None = None
        """The latest score."""
        self._supervisor, self._checkpoints = supervisor, checkpoints
        self._run, self._display = checkpoints.writer.run, checkpoints.writer.display
        self._running: dict[str, Checkpoint] = {}
        """What the jobs `score` and `show` are working on."""
        self._tracebacks: set[str] = set()
        self._has_told_of_unfinished = False
        self._settings = own = settings.evaluation
        derived = np.random.SeedSequence(settings.seed_of_envs, spawn_key=(_SEED_STREAM,))
        seed = int(derived.generate_state(1)[0]) if own.seed is None else own.seed
        self._options = during_training(settings, seed)
        self._renders, self._records = own.render, own.video
        if own.render and self._run is not None and rendering.is_plainly_headless():
            self._record_instead(self._run / directory.VIDEOS)
        self._due_at = checkpoints.latest.history.seconds + (own.every or 0)

    def update(self, seconds: float, take_checkpoint: Callable[[], Checkpoint]) -> Row:
        """Begin an evaluation if one is due. Returns the metrics of one that has finished."""
        row = self._collect()
        if (
            seconds >= self._due_at
            and "score" not in self._running
            and not self._supervisor.is_gone
        ):
            self._begin(take_checkpoint())
            self._due_at = seconds + (self._settings.every or 0)
        return row

    def finish(
        self, last: Checkpoint | None, log: Callable[[Row], None], signals: StopSignals
    ) -> None:
        """Wait for the running evaluation, then evaluate the `last` weights. A signal ends this."""
        if last is not None and signals.received is None:
            self._display.note("Evaluating the last weights.")
        self._renders = False
        while signals.received is None and not self._supervisor.is_gone:
            if row := self._collect():
                log(row)
            if "score" not in self._running and not (self._records and self._running):
                if last is None:
                    return
                self._begin(last)
                last = None
            time.sleep(timeouts.POLL)

    def _begin(self, checkpoint: Checkpoint) -> None:
        jobs = {"score": EvaluationJob(checkpoint, self._options, None)}
        if (self._renders or self._records) and "show" not in self._running:
            name = f"{directory.numbered(checkpoint.history.steps)}.mp4"
            video = self._run and self._run / directory.VIDEOS / name
            shown = {
                "episodes": 1,
                "render": self._renders,
                "video": video if self._records else None,
            }
            jobs["show"] = EvaluationJob(checkpoint, self._options.model_copy(update=shown), video)
        for name, run in jobs.items():
            self._running[name] = checkpoint
            self._supervisor.submit(Job(name, f"asyncrl-{name}", run, restarts=False))

    def _collect(self) -> Row:
        row: Row = {}
        for event in self._supervisor.poll():
            if not event.jobs:
                self._warn("there will be no more evaluations", event)
                continue
            checkpoint, is_done = self._running.pop(event.jobs[0]), event.kind == "done"
            if event.jobs == ["score"] and is_done:
                row = self._take_score(checkpoint, event.detail)
            elif event.jobs == ["score"]:
                self._warn("an evaluation failed", event)
            elif not is_done:
                self._renders = self._records = False
                self._warn("the agent is no longer shown or recorded", event)
            elif event.detail.interrupted:
                self._renders = False
            elif event.detail.video and not self._records:
                self._record_instead(event.detail.video.parent)
        return row

    def _take_score(self, checkpoint: Checkpoint, result: Evaluation) -> Row:
        self.score, record = result.mean, self._checkpoints.best_score
        if record is None or self.score >= record:
            self._checkpoints.save_best(checkpoint, self.score)
        if result.caveat and not self._has_told_of_unfinished:
            self._has_told_of_unfinished = True
            tell = self._display.note if self._settings.max_episode_steps else self._display.warn
            tell(f"In an evaluation, {result.caveat} The limit is evaluation.max_episode_steps.")
        row = {
            "step": result.step,
            "time": round(checkpoint.history.seconds, 3),
            "return_mean": result.mean,
            "return_std": result.std,
            "length_mean": fmean(result.lengths),
            **({"unfinished": sum(result.unfinished)} if result.caveat else {}),
            **{f"{name}/return_mean": fmean(x) for name, x in result.policy_returns.items()},
            **{f"info/{name}": mean for name, mean in result.info_means.items()},
        }
        return {EVALUATION + name: value for name, value in row.items()}

    def _record_instead(self, folder: Path) -> None:
        self._renders, self._records = False, True
        self._display.note(f"There is no display, so videos are recorded in {folder}")

    def _warn(self, text: str, event: Event) -> None:
        detail = event.detail or event.text.partition(": ")[2]
        described = event._replace(text=text, detail=detail).describe(self._tracebacks)
        self._display.warn(described + self._checkpoints.writer.keep_stacks(event))
