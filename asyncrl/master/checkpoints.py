"""A run's two checkpoints: the latest, which is also kept in memory, and the best."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.config.settings import Settings
from asyncrl.learning.budget import Budget
from asyncrl.learning.snapshots import initial_state, named_arrays, restored_state, warm_state
from asyncrl.learning.state import SharedState
from asyncrl.master.display import Display
from asyncrl.master.metrics import WINDOW
from asyncrl.master.plan import Plan
from asyncrl.master.writer import RunWriter, SaveFailed
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import Checkpoint, Damaged, History, read_checkpoint
from asyncrl.runs.comparison import scores_are_comparable
from asyncrl.runs.directory import BEST, numbered, set_aside

_RECENT_SHARE = 0.05
"""The best score may cover this share of the training time, in which a policy changes little."""


class Checkpoints:
    def __init__(
        self, plan: Plan, writer: RunWriter, policies: PolicySet, networks: LocalNetworks
    ) -> None:
        self.writer, self.policies = writer, policies
        self._plan, self._networks = plan, networks
        self.best_score = score_to_beat(writer.run, plan.settings, writer.display)
        if plan.restored is not None:
            self.latest = plan.restored
        else:
            source = plan.init_from
            state = (
                warm_state(source, policies, networks)
                if source
                else initial_state(policies, networks)
            )
            self.save_latest(state, {"wrapper_state": plan.start.wrapper_state}, last_chance=True)

    def latest_state(self) -> SharedState:
        return restored_state(self.latest, self.policies, self._networks)

    def save_latest(
        self, state: SharedState, scores: dict[str, Any], last_chance: bool = False
    ) -> None:
        self.latest = self.make(state, scores)
        self.writer.save_latest(self.latest, last_chance)

    def save_best(self, checkpoint: Checkpoint, score: float) -> None:
        history = checkpoint.history.model_copy(update={"best_score": score})
        if self.writer.save_best(replace(checkpoint, history=history)):
            self.best_score = score

    def fill_in_best(self) -> None:
        """A run that ends before it has a score has its latest checkpoint as its best."""
        if self.best_score is None:
            self.writer.save_best(self.latest)

    def make(self, state: SharedState, scores: dict[str, Any]) -> Checkpoint:
        plan = self._plan
        history = History(
            steps=state.steps,
            episodes=state.episodes,
            updates={name: group.updates for name, group in state.groups.items()},
            target_step=state.target_step,
            seconds=state.seconds,
            progress=Budget(plan.settings).progress(state.steps, state.seconds),
            scored_from=plan.start.scored_from,
            **scores,
        )
        arrays = named_arrays(state, self._networks)
        normalizers = self.policies.normalizers.split(state.normalizers)
        return Checkpoint(plan.settings, plan.problem.policies, history, arrays, normalizers)


class BestTracker:
    """Finds the best weights from the scores of training episodes.

    Scores lag behind the weights, so a run of perfect scores may hide weights that have already
    collapsed. Weights that only equal the record must therefore hold it for another window,
    unless those that set it did not hold it either.
    """

    def __init__(self, window: int, snapshot: Callable[[], Checkpoint]) -> None:
        self._window = window
        self._snapshot = snapshot
        self._candidate: Checkpoint | None = None
        self._episodes_since = 0
        self._unproven_for, self._is_refuted = 0, False
        """How many more episodes the saved weights must hold the record for, or that they fell."""
        self._arrivals: deque[tuple[float, int]] = deque(maxlen=WINDOW)

    def new_best(
        self, scores: list[float], new_episodes: int, seconds: float, record: float | None
    ) -> tuple[Checkpoint, float] | None:
        """A new best checkpoint and its score. A few lucky first episodes set no record."""
        if new_episodes:
            self._arrivals.append((seconds, new_episodes))
        # Without a new episode, the score says nothing about the weights as they are now.
        if len(scores) < self._window or (record is not None and not new_episodes):
            return None
        # The longer the run, the more chances a lucky streak has, and the more episodes count.
        recent = sum(n for at, n in self._arrivals if at >= (1 - _RECENT_SHARE) * seconds)
        score = fmean(scores[-max(self._window, recent) :])
        if record is None or score > record or (score == record and self._is_refuted):
            self._candidate, self._unproven_for, self._is_refuted = None, self._window, False
            return self._snapshot(), score
        if score < record:
            self._candidate, self._is_refuted = None, self._unproven_for > 0
            return None
        self._unproven_for -= new_episodes
        self._episodes_since += new_episodes
        if self._candidate is not None and self._episodes_since < self._window:
            return None
        proven, self._candidate, self._episodes_since = self._candidate, self._snapshot(), 0
        return None if proven is None else (proven, score)


def score_to_beat(run: Path | None, settings: Settings, display: Display) -> float | None:
    """The score of the best checkpoint, which may be newer than the latest.

    A score that was measured in another way does not compare, so that checkpoint is set aside.
    """
    try:
        if run is None or not (run / BEST).exists():
            return None
        best = read_checkpoint(run / BEST)
    except Damaged as error:
        display.warn(f"{error} It will be replaced.")
        return None
    if scores_are_comparable(best.settings, settings):
        return best.history.best_score
    try:
        kept = set_aside(run / BEST, numbered(best.history.steps))
    except OSError as error:
        raise SaveFailed(f"cannot keep a copy of {run / BEST}: {error.strerror}.") from None
    display.note(f"Scores are now measured in another way. The earlier best is kept as {kept}")
    return None
