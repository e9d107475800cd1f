"""Evaluation during training, as the master sees it: when one is due, and what comes of it."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import numpy as np

from asyncrl.config.settings import Settings
from asyncrl.evaluation import screens
from asyncrl.evaluation.options import Options
from asyncrl.evaluation.rollouts import Evaluation
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint
from asyncrl.runs.metrics import EVALUATION, Row
from asyncrl.training.display import Display
from asyncrl.training.processes import Ending
from asyncrl.training.records import Records
from asyncrl.training.signals import StopSignals
from asyncrl.training.supervision.crew import Narrator
from asyncrl.training.supervision.examiner import Examiner, Order
from asyncrl.training.supervision.site import Event

_TICK_SECONDS = 0.05
_SEED_STREAM = 3
"""Apart from those of `task_rng`."""


class Exams:
    """Each plays the same episodes, so that no checkpoint wins by an easier draw."""

    def __init__(
        self,
        examiner: Examiner,
        settings: Settings,
        run: Path | None,
        records: Records,
        display: Display,
    ) -> None:
        self.score: float | None = None
        """The latest."""
        self._examiner = examiner
        self._run = run
        self._records = records
        self._display = display
        self._narrator = Narrator()
        self._has_told_of_unfinished = False
        self._settings = own = settings.evaluation
        derived = np.random.SeedSequence(settings.seed_of_envs, spawn_key=(_SEED_STREAM,))
        seed = int(derived.generate_state(1)[0]) if own.seed is None else own.seed
        given = own.model_dump(include={"episodes", "max_episode_steps", "policy", "epsilon"})
        self._options = Options(**given, seed=seed, trust=True)
        self._renders, self._films = own.render, own.video
        if own.render and run is not None and screens.is_plainly_headless():
            self._film_instead(run / directory.VIDEOS)
        self._playing: Checkpoint | None = None
        self._due_at = records.latest.history.seconds + (own.every or 0)

    def tend(self, seconds: float, take_checkpoint: Callable[[], Checkpoint]) -> Row:
        """Begin one if it is due and the last has ended. Returns the metrics of one that has."""
        figures = self._collect()
        if seconds >= self._due_at and self._is_free():
            self._begin(take_checkpoint())
            self._due_at = seconds + (self._settings.every or 0)
        return figures

    def conclude(
        self, last: Checkpoint | None, log: Callable[[Row], None], signals: StopSignals
    ) -> None:
        """Wait for what is being played, then play the `last` weights. A signal ends this."""
        if last is not None and signals.received is None:
            self._display.note("Evaluating the last weights.")
        self._renders = False
        while signals.received is None and self._examiner.ending is None:
            if figures := self._collect():
                log(figures)
            if self._is_free() and not (self._films and self._examiner.busy):
                if last is None:
                    return
                self._begin(last)
                last = None
            time.sleep(_TICK_SECONDS)

    def _is_free(self) -> bool:
        return "score" not in self._examiner.busy and self._examiner.ending is None

    def _begin(self, checkpoint: Checkpoint) -> None:
        self._playing = checkpoint
        self._examiner.submit(Order("score", checkpoint, self._options))
        if (self._renders or self._films) and "show" not in self._examiner.busy:
            name = f"{directory.numbered(checkpoint.history.steps)}.mp4"
            video = self._run and self._run / directory.VIDEOS / name
            shown = {
                "episodes": 1,
                "render": self._renders,
                "video": video if self._films else None,
            }
            options = self._options.model_copy(update=shown)
            self._examiner.submit(Order("show", checkpoint, options, video))

    def _collect(self) -> Row:
        if self._examiner.ending is not None:
            return {}
        figures: Row = {}
        for purpose, ending in self._examiner.poll():
            if purpose == "show":
                self._after_showing(ending)
            elif ending.value is None:
                self._warn("an evaluation failed", ending)
            else:
                figures = self._after_scoring(ending.value)
        if self._examiner.ending is not None:
            self._warn("there will be no more evaluations", self._examiner.ending)
        return figures

    def _after_scoring(self, result: Evaluation) -> Row:
        assert self._playing is not None
        self.score, record = result.mean, self._records.best_score
        if record is None or self.score >= record:
            self._records.save_best(self._playing, self.score)
        if result.caveat and not self._has_told_of_unfinished:
            self._has_told_of_unfinished = True
            tell = self._display.note if self._settings.max_episode_steps else self._display.warn
            tell(f"In an evaluation, {result.caveat} The limit is evaluation.max_episode_steps.")
        figures = {
            "step": result.step,
            "time": round(self._playing.history.seconds, 3),
            "return_mean": result.mean,
            "return_std": result.std,
            "length_mean": fmean(result.lengths),
            **({"unfinished": sum(result.unfinished)} if result.caveat else {}),
            **{f"{name}/return_mean": fmean(x) for name, x in result.policy_returns.items()},
            **{f"info/{name}": mean for name, mean in result.info_means.items()},
        }
        return {EVALUATION + name: value for name, value in figures.items()}

    def _after_showing(self, ending: Ending) -> None:
        if ending.value is None:
            self._renders = self._films = False
            self._warn("the agent is no longer shown or filmed", ending)
        elif ending.value.interrupted:
            self._renders = False
        elif ending.value.video and not self._films:
            self._film_instead(ending.value.video.parent)

    def _film_instead(self, folder: Path) -> None:
        self._renders, self._films = False, True
        self._display.note(f"There is no display. Filming into {folder}")

    def _warn(self, text: str, ending: Ending) -> None:
        event = Event("setback", [], text, ending.crash or str(ending.error))
        self._display.warn(self._narrator.tell(event))
