"""The master: it initializes the shared state, keeps the run directory and decides when to stop."""

import signal
import time
from pathlib import Path

from asyncrl.algorithms import make_algorithm
from asyncrl.backend.framework import keras
from asyncrl.distributed.server import open_session
from asyncrl.distributed.state import Status
from asyncrl.errors import InputError, RunError
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import Checkpoint, History, read_checkpoint
from asyncrl.runs.directory import BEST
from asyncrl.training import snapshots
from asyncrl.training.budget import Budget
from asyncrl.training.clock import TrainingClock
from asyncrl.training.display import Display, Standing
from asyncrl.training.plan import Plan
from asyncrl.training.request import Run
from asyncrl.training.saving import SaveFailed, Saver
from asyncrl.training.scoreboard import WINDOW, Scoreboard, mean
from asyncrl.training.signals import StopSignals
from asyncrl.training.supervision import PsLost, Supervisor
from asyncrl.training.worker import connect

_TICK_SECONDS = 0.2
_BEST_SECONDS = 0.5
_METRICS_SECONDS = 2.0
_WIND_DOWN_SECONDS = 3.0
"""How long the workers get to finish their rollouts before the last save."""


class Master:
    def __init__(self, plan: Plan, run: Path, supervisor: Supervisor, display: Display) -> None:
        self._plan = plan
        self._settings = settings = plan.settings
        self._run = run
        self._supervisor = supervisor
        self._display = display
        self._saver = Saver(run, display)
        self._budget = Budget(settings, plan.start)
        self._clock = TrainingClock(plan.start.seconds, plan.start.steps)
        self._scores = Scoreboard(plan.start)
        self._best_score = _score_of(run / BEST, display)

        keras.utils.set_random_seed(settings.seed % 2**32)
        self._algorithm = make_algorithm(settings, plan.problem.spaces)
        self._networks = LocalNetworks(self._algorithm.build, self._algorithm.target_groups)
        cluster = supervisor.cluster
        self._store = connect(
            open_session(cluster), cluster.run_id, self._algorithm, self._networks
        )
        if plan.restored is None:
            state = snapshots.initial_state(self._networks)
        else:
            state = snapshots.restored_state(plan.restored, self._networks)
        supervisor.ask_ps(self._store.restore, state)
        self._status = self._exchange(stop=False)

    @property
    def steps(self) -> int:
        return self._status.steps

    def train(self, signals: StopSignals) -> Run:
        """Oversee the run to its end. Whatever ends it, what can be saved is saved first."""
        try:
            if self._plan.restored is None:
                self._saver.save_latest(self._checkpoint(), last_chance=True)
            stopped_by = self._oversee(signals)
        except (PsLost, SaveFailed):
            raise
        except RunError:
            self._finish()
            raise
        self._finish()
        if signals.received is None:
            self._supervisor.check_workers()
        status, score = self._status, mean(self._scores.recent_scores)
        return Run(self._run, status.steps, status.episodes, score, stopped_by)

    def _oversee(self, signals: StopSignals) -> str:
        saved_at = logged_at = compared_at = self._clock.seconds
        idle_ticks = 0
        while True:
            time.sleep(_TICK_SECONDS)
            before, self._status = self._status, self._exchange(stop=False)
            if signals.received is not None:
                return signal.Signals(signals.received).name
            self._supervisor.check_workers()
            limit = self._limit_reached()
            if limit is not None:
                return limit
            working = (self._status.steps, self._status.updates) != (before.steps, before.updates)
            idle_ticks = 0 if working else idle_ticks + 1
            if idle_ticks * _TICK_SECONDS > self._settings.stall_timeout:
                raise RunError(
                    f"no worker has finished a rollout for {self._settings.stall_timeout:g} s. "
                    "If the environment is slow rather than stuck, raise stall_timeout."
                )
            if self._clock.running:
                self._show()
            now = self._clock.seconds
            if now - compared_at >= _BEST_SECONDS:
                compared_at = now
                self._save_if_best()
            if now - saved_at >= self._settings.save_every:
                saved_at = now
                self._saver.save_latest(self._checkpoint())
            if now - logged_at >= _METRICS_SECONDS:
                logged_at = now
                self._log()

    def _exchange(self, stop: bool) -> Status:
        """Take the workers' reports, and give them the time."""
        ask = self._supervisor.ask_ps
        self._scores.add(ask(self._store.take_reports))
        if self._scores.started_workers:
            self._clock.tick()
        status = ask(self._store.announce, self._clock.seconds, stop)
        self._clock.record(status.steps)
        return status

    def _leading_scores(self) -> list[float]:
        return self._scores.leading_scores(self._supervisor.lost)

    def _limit_reached(self) -> str | None:
        scores, status = self._leading_scores(), self._status
        score = mean(scores) if len(scores) == WINDOW else None
        return self._budget.limit_reached(status.steps, status.episodes, status.seconds, score)

    def _finish(self) -> None:
        self._exchange(stop=True)
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        while True:
            ended = all(map(self._supervisor.has_ended, self._scores.started_workers))
            self._status = self._exchange(stop=True)
            if ended or time.monotonic() > deadline:
                break
            time.sleep(0.02)
        self._saver.save_latest(self._checkpoint(), last_chance=True)
        self._save_if_best(last_chance=True)
        self._log()
        self._show()

    def _save_if_best(self, last_chance: bool = False) -> None:
        """A few lucky first episodes set no record: a score takes a full window."""
        scores = self._leading_scores()[-self._settings.best_episodes :]
        score = mean(scores) if len(scores) == self._settings.best_episodes else None
        # Without a new episode, the score says nothing about the weights as they are now.
        news = self._scores.take_news(self._supervisor.lost)
        if self._best_score is None:
            due = last_chance or score is not None
        else:
            due = news and score is not None and score >= self._best_score
        if due and self._saver.save_best(self._checkpoint(score)):
            self._best_score = score

    def _checkpoint(self, best_score: float | None = None) -> Checkpoint:
        state = self._supervisor.ask_ps(self._store.snapshot)
        history = History(
            steps=state.steps,
            episodes=state.episodes,
            updates={name: group.updates for name, group in state.groups.items()},
            target_step=state.target_step,
            seconds=state.seconds,
            progress=self._budget.progress(state.steps, state.seconds),
            recent_scores=list(self._scores.recent_scores),
            leading_scores=self._leading_scores(),
            best_score=best_score,
        )
        arrays = snapshots.named_arrays(state, self._networks.layouts)
        return Checkpoint(self._settings, self._plan.problem.spaces, history, arrays)

    def _log(self) -> None:
        status = self._status
        progress = self._budget.progress(status.steps, status.seconds)
        row = {
            "step": status.steps,
            "time": round(status.seconds, 3),
            "episodes": status.episodes,
            "updates": status.updates,
            "steps_per_s": round(self._clock.steps_per_second, 1),
            "workers": self._supervisor.alive,
            "learning_rate": self._budget.learning_rate(progress),
            "epsilon": self._algorithm.behaviour(progress, 0).epsilon,
        }
        self._saver.log(row | self._scores.take_figures())

    def _show(self) -> None:
        steps, seconds, speed = (
            self._status.steps,
            self._status.seconds,
            self._clock.steps_per_second,
        )
        left = self._budget.seconds_left(steps, seconds, speed)
        score = mean(self._scores.recent_scores)
        self._display.show(Standing(steps, seconds, speed, score, self._supervisor.alive, left))


def _score_of(best: Path, display: Display) -> float | None:
    """The record to beat. It is kept in the best checkpoint, which may be newer than the latest."""
    try:
        return read_checkpoint(best).history.best_score if best.exists() else None
    except InputError as error:
        display.warn(f"{error} It will be replaced.")
        return None
