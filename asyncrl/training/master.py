"""The master: it fills the parameter servers, keeps the run directory and decides when to stop."""

import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from asyncrl.algorithms.lineup import Lineup
from asyncrl.backend.framework import keras
from asyncrl.distributed.cluster import LEARNER
from asyncrl.distributed.remote import Unreachable
from asyncrl.distributed.state import SharedState
from asyncrl.errors import RunError
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import Checkpoint
from asyncrl.runs.metrics import Row
from asyncrl.training import snapshots
from asyncrl.training.budget import Budget
from asyncrl.training.clock import TrainingClock
from asyncrl.training.contest import Contest
from asyncrl.training.custody import Custody, Superseded
from asyncrl.training.diagnosis import Diagnosis
from asyncrl.training.display import Display, Standing
from asyncrl.training.epochs import Epochs
from asyncrl.training.exams import Exams
from asyncrl.training.gauges import Gauges
from asyncrl.training.listener import Listener
from asyncrl.training.plan import Plan
from asyncrl.training.records import Records, score_to_beat
from asyncrl.training.reports import Report, episodes_in
from asyncrl.training.request import Run
from asyncrl.training.roster import Roster
from asyncrl.training.saving import SaveFailed, Saver
from asyncrl.training.scoreboard import WINDOW, Scoreboard, mean, outcome_of
from asyncrl.training.signals import StopSignals
from asyncrl.training.stores import Stores
from asyncrl.training.supervision.crew import Crew
from asyncrl.training.waiting import Waiting
from asyncrl.training.watchdog import Watchdog

_TICK_SECONDS = 0.2
_BEST_SECONDS = 0.5
_METRICS_SECONDS = 2.0
_FIRST_ROW_SECONDS = 0.5
"""Rows come more often at first, so that a short run has a curve too."""
_CALLBACK = "callback"
_BUDGETS = ("steps", "max_time", "max_episodes")
_WIND_DOWN_SECONDS = 3.0
"""How long the workers get to finish their rollouts before the last save."""
_OWN_TASKS_START_QUIETLY = 20.0


class Master:
    def __init__(
        self,
        plan: Plan,
        run: Path | None,
        custody: Custody,
        crew: Crew,
        display: Display,
        listener: Listener,
    ) -> None:
        self._plan = plan
        self._settings = settings = plan.settings
        self._run = run
        self._custody = custody
        self._crew = crew
        self._display = display
        self._listener = listener
        self._budget = Budget(settings)
        self._roster = Roster(display, settings.hang_timeout, greet=plan.placement.distributed)
        self._scores, self._gauges = Scoreboard(plan.start), Gauges()
        self._clock = TrainingClock(plan.start.seconds, plan.start.steps)
        played = plan.probe.play_randomly(settings)
        self._diagnosis = Diagnosis(
            settings,
            plan.problem.policies,
            played.scores if played else [],
            is_new=not (plan.start.steps or plan.donor),
        )
        self._has_begun = self._has_told_of_skipping = False
        self._steps = plan.start.steps
        """The furthest that the run is known to have come since it was last restored."""

        keras.utils.set_random_seed(settings.seed % 2**32)
        self._lineup = Lineup(settings, plan.problem.policies)
        self._networks = LocalNetworks(self._lineup.build)
        stores = Stores(crew.cluster, self._lineup, self._networks)
        self._epochs = Epochs(custody, stores, plan.assignment)
        saver, record = Saver(run, display, listener), score_to_beat(run, settings, display)
        self._records = Records(saver, record, plan, self._lineup, self._networks)
        self._exams: Exams | None = None
        if crew.examiner is not None:
            self._exams = Exams(crew.examiner, settings, run, self._records, display)

    def train(self, signals: StopSignals) -> str:
        """Oversee the run to its end, and say what ended it. What can be saved is saved first."""
        while self._take_charge(signals):
            try:
                return self._train_to_an_end(signals)
            except Unreachable as error:
                self._display.warn(f"lost contact with {self._custody.blame(error)}.")
        assert signals.received is not None
        self._records.fill_in_best()
        return signal.Signals(signals.received).name

    def conclude(self, stopped_by: str, signals: StopSignals) -> Run:
        """The last evaluation needs no other task, so they need not wait for it."""
        latest = self._records.latest
        if self._exams is not None and stopped_by != _CALLBACK:
            self._exams.conclude(
                None if stopped_by == "stop_at_return" else latest,
                lambda figures: self._records.saver.log(self._row | figures),
                signals,
            )
            if signals.received is not None:  # A resume makes up for the evaluation.
                stopped_by = signal.Signals(signals.received).name
        if stopped_by in _BUDGETS:
            self._give_verdict()
        run = outcome_of(self._run, latest.history, stopped_by)
        return replace(run, eval_return_mean=self._evaluated)

    def _give_verdict(self) -> None:
        if warning := self._diagnosis.final_warning():
            self._display.warn(warning)
        elif note := self._diagnosis.final_note():
            self._display.note(note)

    @property
    def _evaluated(self) -> float | None:
        return None if self._exams is None else self._exams.score

    # Getting the run onto the parameter servers: at the start, and after each fault.

    def _take_charge(self, signals: StopSignals) -> bool:
        """Wait for the servers and fill them. Returns False if a signal came first."""
        own = self._crew.cluster.launch_id is not None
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
            if self._has_begun or self._plan.start.scored_from <= self._plan.start.steps:
                self._hear(reports)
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
        self._scores, self._gauges = Scoreboard(history), Gauges()
        self._clock = TrainingClock(history.seconds, step)
        self._contest = Contest(self._settings.best_episodes, self._checkpoint)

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
            played = self._exams and self._exams.tend(now, self._checkpoint)
            if played or now - logged_at >= min(_FIRST_ROW_SECONDS + now / 10, _METRICS_SECONDS):
                logged_at = now
                self._log(played or {})
                if warning := self._diagnosis.early_warning(self._progress):
                    self._display.warn(warning)

    def _exchange(self, stop: bool) -> None:
        """Hear the workers, and give them the time."""
        down = self._crew.check()
        self._custody.hold(self._steps)
        reports, messages = self._epochs.take_reports(), self._custody.take_messages()
        down += self._crew.hear(messages)
        self._hear(reports)
        self._roster.update(reports, messages, down)
        self._clock.tick(self._missing() is None or bool(self._roster.resetting))
        self._status = self._epochs.announce(self._clock.seconds, stop)
        self._steps = self._status.steps
        self._clock.record(self._steps)

    def _hear(self, reports: list[Report]) -> None:
        self._scores.add(reports)
        self._gauges.add(reports)
        if self._gauges.skipped and not self._has_told_of_skipping:
            self._has_told_of_skipping = True
            self._display.warn(
                "a gradient was NaN or infinite, and was skipped. The metric skipped_gradients "
                "counts these."
            )
        if "episode" in self._listener.topics:
            self._listener.tell("episode", episodes_in(reports))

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
        if self._listener.wants_stop():
            return _CALLBACK
        scores, status, score = self._leading_scores(), self._status, self._evaluated
        if self._exams is None and len(scores) == WINDOW:
            score = mean(scores)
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
        self._log({})
        self._show()

    def _save_latest(self, last_chance: bool = False) -> None:
        self._records.save_latest(self._epochs.snapshot(), self._latest_scores(), last_chance)

    def _checkpoint(self) -> Checkpoint:
        return self._records.checkpoint(self._epochs.snapshot(), self._latest_scores())

    def _save_if_best(self) -> None:
        if self._exams is None:
            news, record = self._scores.take_news(self._roster.lost), self._records.best_score
            if winner := self._contest.winner(self._leading_scores(), news, record):
                self._records.save_best(*winner)

    def _log(self, played: Row) -> None:
        status, algorithm = self._status, self._lineup.first
        self._progress = progress = self._budget.progress(status.steps, status.seconds)
        self._row = {
            "step": status.steps,
            "time": round(status.seconds, 3),
            "episodes": status.episodes,
            "updates": status.updates,
            "steps_per_s": round(self._clock.steps_per_second, 1),
            "workers": self._roster.alive,
            "learning_rate": algorithm.learning_rate(algorithm.value_group, progress),
            "epsilon": algorithm.behaviour(progress, 0).epsilon,
            **self._scores.figures(),
            **self._gauges.take_figures(self._roster.lost),
        }
        self._records.saver.log(self._row | played)
        self._diagnosis.add(self._row, self._leading_scores())

    def _show(self) -> None:
        steps, seconds = self._status.steps, self._status.seconds
        speed, score = self._clock.steps_per_second, mean(self._scores.recent_scores)
        left = self._budget.seconds_left(steps, seconds, speed)
        workers = self._roster.alive
        self._display.show(Standing(steps, seconds, speed, score, workers, left, self._evaluated))
