"""A run's two checkpoints: the latest, which is also kept in memory, and the best."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from asyncrl.algorithms.lineup import Lineup
from asyncrl.config.settings import Settings
from asyncrl.distributed.state import SharedState
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import Checkpoint, Damaged, History, read_checkpoint
from asyncrl.runs.directory import BEST, numbered, set_aside
from asyncrl.training import snapshots
from asyncrl.training.budget import Budget
from asyncrl.training.continuation import scores_compare
from asyncrl.training.display import Display
from asyncrl.training.plan import Plan
from asyncrl.training.saving import SaveFailed, Saver


class Records:
    def __init__(
        self,
        saver: Saver,
        best_score: float | None,
        plan: Plan,
        lineup: Lineup,
        networks: LocalNetworks,
    ) -> None:
        self.saver = saver
        self.best_score = best_score
        self._plan = plan
        self._networks = networks
        self._normalizers = lineup.normalizers
        if plan.restored is not None:
            self.latest = plan.restored
        elif plan.donor is not None:
            state = snapshots.warm_state(plan.donor, lineup, networks)
            self.save_latest(state, {"wrapper_state": plan.start.wrapper_state}, True)
        else:
            self.save_latest(snapshots.initial_state(lineup, networks), {}, True)

    def save_latest(self, state: SharedState, scores: dict[str, Any], last_chance: bool) -> None:
        self.latest = self.checkpoint(state, scores)
        self.saver.save_latest(self.latest, last_chance)

    def save_best(self, checkpoint: Checkpoint, score: float) -> None:
        history = checkpoint.history.model_copy(update={"best_score": score})
        if self.saver.save_best(replace(checkpoint, history=history)):
            self.best_score = score

    def fill_in_best(self) -> None:
        """A run that ends before it has a score has its latest checkpoint as its best."""
        if self.best_score is None:
            self.saver.save_best(self.latest)

    def checkpoint(self, state: SharedState, scores: dict[str, Any]) -> Checkpoint:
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
        arrays = snapshots.named_arrays(state, self._networks.layouts)
        normalizers = self._normalizers.split(state.normalizers)
        return Checkpoint(plan.settings, plan.problem.policies, history, arrays, normalizers)


def score_to_beat(run: Path | None, settings: Settings, display: Display) -> float | None:
    """It is kept in the best checkpoint, which may be newer than the latest.

    A score that was measured in another way is no rival, so that checkpoint is set aside.
    """
    try:
        if run is None or not (run / BEST).exists():
            return None
        best = read_checkpoint(run / BEST)
    except Damaged as error:
        display.warn(f"{error} It will be replaced.")
        return None
    if scores_compare(best.settings, settings):
        return best.history.best_score
    try:
        kept = set_aside(run / BEST, numbered(best.history.steps))
    except OSError as error:
        raise SaveFailed(f"cannot keep a copy of {run / BEST}: {error.strerror}.") from None
    display.note(f"Scores are now measured in another way. The earlier best is kept as {kept}")
    return None
