"""The master: it fills the parameter servers, keeps the run directory and decides when to stop."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from asyncrl.algorithms.lineup import Lineup
from asyncrl.backend.framework import keras
from asyncrl.distributed.cluster import LEARNER
from asyncrl.distributed.remote import Unreachable
from asyncrl.distributed.state import SharedState
from asyncrl.errors import RunError
from asyncrl.networks.local import LocalNetworks
from asyncrl.training import snapshots
from asyncrl.training.budget import Budget
from asyncrl.training.clock import TrainingClock
from asyncrl.training.custody import Custody, Superseded
from asyncrl.training.display import Display, Standing
from asyncrl.training.epochs import Epochs
from asyncrl.training.plan import Plan
from asyncrl.training.records import Records
from asyncrl.training.request import Run
from asyncrl.training.roster import Roster
from asyncrl.training.saving import SaveFailed
from asyncrl.training.scoreboard import WINDOW, Scoreboard, mean, outcome_of
from asyncrl.training.signals import StopSignals
from asyncrl.training.stores import Stores
from asyncrl.training.supervision.crew import Crew
from asyncrl.training.waiting import Waiting
from asyncrl.training.watchdog import Watchdog

_TICK_SECONDS = 0.2
_BEST_SECONDS = 0.5
_METRICS_SECONDS = 2.0
_WIND_DOWN_SECONDS = 3.0
"""How long the workers get to finish their rollouts before the last save."""
_OWN_TASKS_START_QUIETLY = 20.0


class Master:
    def __init__(
        self, plan: Plan, run: Path, custody: Custody, crew: Crew, display: Display
    ) -> None:
        self._plan = plan
        self._settings = settings = plan.settings
        self._run = run
        self._custody = custody
        self._crew = crew
        self._display = display
        self._budget = Budget(settings, plan.start)
        self._roster = Roster(display, settings.hang_timeout, greet=plan.placement.distributed)
        self._scores = Scoreboard(plan.start)
        self._clock = TrainingClock(plan.start.seconds, plan.start.steps)
        self._has_begun = False
        self._steps = plan.start.steps
        """The furthest that the run is known to have come since it was last restored."""
        self.has_trained = False

        keras.utils.set_random_seed(settings.seed % 2**32)
        self._lineup = Lineup(settings, plan.problem.policies)
        self._networks = LocalNetworks(self._lineup.build)
        stores = Stores(crew.cluster, self._lineup, self._networks)
        self._epochs = Epochs(custody, stores, plan.assignment)
        self._records = Records(run, plan, self._lineup, self._networks, display)

    def train(self, signals: StopSignals) -> Run:
        """Oversee the run to its end. Whatever ends it, what can be saved is saved first."""
        while self._take_charge(signals):
            try:
                return self._outcome(self._train_to_an_end(signals))
            except Unreachable as error:
                self._display.warn(f"lost contact with {self._custody.blame(error)}.")
        assert signals.received is not None
        self._records.fill_in_best()
        return self._outcome(signal.Signals(signals.received).name)

    def _outcome(self, stopped_by: str) -> Run:
        return outcome_of(self._run, self._records.latest.history, stopped_by)

    # Getting the run onto the parameter servers: at the start, and after each fault.

    def _take_charge(self, signals: StopSignals) -> bool:
        """Wait for the servers and fill them. Returns False if a signal came first."""
        own = self._crew.cluster.key is not None
        waiting = Waiting(self._display.note, _OWN_TASKS_START_QUIETLY if own else 1.0)
        self._roster.start_anew()
        self._salvaged = False
        while signals.received is None:
            self._crew.check()
            self._crew.raise_if_failed()
            try:
                for epoch in self._custody.call_roll(self._steps):
                    self._epochs.end(epoch, self._salvage)
                self._restore()
            except Unreachable as error:
                cause = self._custody.blame(error)
                waiting.pause(cause.whom, cause.why, self._settings.wait_timeout)
            else:
                return True
        return False

    def _salvage(self, state: SharedState, reports: list[Any]) -> None:
        """Live state goes through a checkpoint too, so there is one way to fill the servers."""
        if state.steps >= self._records.latest.history.steps:
            self._scores.add(reports)
            self._records.save_latest(state, self._latest_scores(), last_chance=False)
            self._salvaged = True

    def _restore(self) -> None:
        checkpoint = self._records.latest
        history, step = checkpoint.history, checkpoint.history.steps
        state = snapshots.restored_state(checkpoint, self._lineup, self._networks)
        self._status = self._epochs.begin(state)
        lost = max(self._steps, self._records.saver.rewind(step)) - step
        if self._salvaged:
            self._display.note(f"Going on from the live parameter server, at step {step:,}.")
        elif self._has_begun:
            self._display.warn(
                f"restored the checkpoint of step {step:,}: {lost:,} steps were lost "
                f"({max(0.0, self._clock.seconds - history.seconds):.1f} s of training)."
            )
        elif self._plan.restored is not None:
            loss = f" At least {lost:,} steps after it were lost." if lost else ""
            self._display.note(f"Resuming at step {step:,}.{loss}")
        self._has_begun, self._steps = True, step
        self._scores = Scoreboard(history)
        self._clock = TrainingClock(history.seconds, step)

    # While the servers hold it.

    def _train_to_an_end(self, signals: StopSignals) -> str:
        try:
            stopped_by = self._oversee(signals)
        except (SaveFailed, Superseded):
            raise
        except RunError:
            with suppress(Unreachable):
                self._finish()
            raise
        self._finish()
        if signals.received is None:
            self._crew.raise_if_failed()
        return stopped_by

    def _oversee(self, signals: StopSignals) -> str:
        saved_at = logged_at = compared_at = self._clock.seconds
        quiet = _OWN_TASKS_START_QUIETLY if self._crew.tasks else 2.0
        watchdog = Watchdog(self._settings, self._display.note, quiet)
        while True:
            time.sleep(_TICK_SECONDS)
            self._exchange(stop=False)
            if signals.received is not None:
                return signal.Signals(signals.received).name
            self._crew.raise_if_failed()
            limit = self._limit_reached()
            if limit is not None:
                return limit
            missing = self._missing() if self._plan.placement.distributed else None
            watchdog.check(self._status.steps + self._status.updates, missing)
            if self._clock.running:
                self._show()
            now = self._clock.seconds
            if now - compared_at >= _BEST_SECONDS:
                compared_at = now
                self._save_if_best()
            # A little early, so that a fault during the save still loses less than the interval.
            if now - saved_at > max(0.0, self._settings.save_every - 2 * _TICK_SECONDS):
                saved_at = now
                self._save_latest()
            if now - logged_at >= _METRICS_SECONDS:
                logged_at = now
                self._log()

    def _exchange(self, stop: bool) -> None:
        """Hear the workers, and give them the time."""
        down = self._crew.check()
        self._custody.hold(self._steps)
        reports, messages = self._epochs.take_reports(), self._custody.take_messages()
        down += self._crew.hear(messages)
        self._scores.add(reports)
        self._roster.update(reports, [message["task"] for message in messages], down)
        self._clock.tick(self._missing() is None)
        self._status = self._epochs.announce(self._clock.seconds, stop)
        self._steps = self._status.steps
        self.has_trained |= self._steps > 0
        self._clock.record(self._steps)

    def _missing(self) -> str | None:
        """Without whom there can be no training."""
        if self._settings.central and not self._roster.has_learner:
            return self._crew.cluster.describe(LEARNER)
        return None if self._roster.alive else "a worker"

    def _leading_scores(self) -> list[float]:
        return self._scores.leading_scores(self._roster.lost)

    def _latest_scores(self) -> dict[str, Any]:
        return self._scores.remembered(self._roster.lost)

    def _limit_reached(self) -> str | None:
        scores, status = self._leading_scores(), self._status
        score = mean(scores) if len(scores) == WINDOW else None
        return self._budget.limit_reached(status.steps, status.episodes, status.seconds, score)

    def _finish(self) -> None:
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        self._exchange(stop=True)
        while not self._roster.all_resting and time.monotonic() < deadline:
            time.sleep(0.02)
            self._exchange(stop=True)
        self._save_latest(last_chance=True)
        self._save_if_best()
        self._records.fill_in_best()
        self._log()
        self._show()

    def _save_latest(self, last_chance: bool = False) -> None:
        self._records.save_latest(self._epochs.snapshot(), self._latest_scores(), last_chance)

    def _save_if_best(self) -> None:
        """A few lucky first episodes set no record: a score takes a full window."""
        scores = self._leading_scores()[-self._settings.best_episodes :]
        score = mean(scores) if len(scores) == self._settings.best_episodes else None
        # Without a new episode, the score says nothing about the weights as they are now.
        news, record = self._scores.take_news(self._roster.lost), self._records.best_score
        if score is not None and (record is None or (news and score >= record)):
            self._records.save_best(self._epochs.snapshot(), self._latest_scores(), score)

    def _log(self) -> None:
        status, algorithm = self._status, self._lineup.first
        progress = self._budget.progress(status.steps, status.seconds)
        row = {
            "step": status.steps,
            "time": round(status.seconds, 3),
            "episodes": status.episodes,
            "updates": status.updates,
            "steps_per_s": round(self._clock.steps_per_second, 1),
            "workers": self._roster.alive,
            "learning_rate": algorithm.learning_rate(algorithm.value_group, progress),
            "epsilon": algorithm.behaviour(progress, 0).epsilon,
        }
        self._records.saver.log(row | self._scores.take_figures())

    def _show(self) -> None:
        steps, seconds = self._status.steps, self._status.seconds
        speed, score = self._clock.steps_per_second, mean(self._scores.recent_scores)
        left = self._budget.seconds_left(steps, seconds, speed)
        self._display.show(Standing(steps, seconds, speed, score, self._roster.alive, left))
