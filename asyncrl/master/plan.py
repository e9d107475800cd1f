"""What goes into a run, once it has been checked, and what comes out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from asyncrl.config.settings import Settings
from asyncrl.distributed.messages import Assignment
from asyncrl.envs.inspection.problem import Problem
from asyncrl.errors import InputError
from asyncrl.runs.checkpoint import Checkpoint, History
from asyncrl.runs.directory import BEST, LATEST


@dataclass(frozen=True)
class Plan:
    settings: Settings
    problem: Problem
    restored: Checkpoint | None = None
    """The checkpoint that the run resumes from."""
    init_from: Checkpoint | None = None
    """The checkpoint whose weights a new run starts from."""
    notes: Sequence[str] = ()
    """What the user should know of how the settings were chosen."""
    is_default_algorithm: bool = False
    random_scores: Sequence[float] = ()

    @property
    def start(self) -> History:
        if self.restored is not None:
            return self.restored.history
        return History(wrapper_state=self.init_from.history.wrapper_state if self.init_from else {})

    @property
    def assignment(self) -> Assignment:
        problem = self.problem
        return Assignment(
            self.settings, problem.policies, problem.frame_stack, self.start.wrapper_state
        )


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    directory: Path | None
    """It is None with `no_save`."""
    steps: int
    episodes: int
    return_mean: float | None
    """The mean raw score of the last 100 episodes."""
    stopped_by: str
    """The setting whose limit was met, such as "steps", "callback", or a signal's name."""
    policy_return_means: dict[str, float] = field(default_factory=dict)
    """Each policy's mean score, if there are several policies."""
    eval_return_mean: float | None = None
    """The score of the last evaluation, if there has been one."""

    @classmethod
    def of(
        cls, run: Path | None, saved: History, stopped_by: str, evaluated: float | None
    ) -> "Run":
        score = fmean(saved.recent_scores) if saved.recent_scores else None
        each = {name: fmean(x) for name, x in sorted(saved.policy_scores.items()) if x}
        return cls(run, saved.steps, saved.episodes, score, stopped_by, each, evaluated)

    @property
    def checkpoint(self) -> Path:
        """The latest checkpoint."""
        return self._file(LATEST)

    @property
    def best_checkpoint(self) -> Path:
        return self._file(BEST)

    def _file(self, name: str) -> Path:
        if self.directory is None:
            raise InputError("this run has no checkpoint, because it was trained with no_save.")
        return self.directory / name
