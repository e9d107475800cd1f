"""The master's decisions: when to restore, save, log and stop."""

import time
from contextlib import suppress

from asyncrl import timeouts
from asyncrl.config.live import changed
from asyncrl.distributed.messages import Report
from asyncrl.distributed.rpc import Unreachable
from asyncrl.learning.budget import Budget
from asyncrl.learning.state import SharedState
from asyncrl.master.checkpoints import BestTracker, Checkpoints
from asyncrl.master.diagnosis import Diagnosis
from asyncrl.master.display import Progress
from asyncrl.master.evaluation import Evaluator
from asyncrl.master.liveness import Liveness
from asyncrl.master.metrics import (
    LONGEST_TICK,
    WINDOW,
    LearningMetrics,
    Scores,
    TrainingClock,
    episodes_in,
    mean,
)
from asyncrl.master.plan import Plan, Run
from asyncrl.master.servers import ParameterServers, Superseded
from asyncrl.master.writer import SaveFailed
from asyncrl.processes.signals import StopSignals
from asyncrl.runs.checkpoint import Checkpoint, History
from asyncrl.runs.metrics import Row

_BEST_SECONDS = 0.5
_METRICS_SECONDS = 2.0
_FIRST_ROW_SECONDS = 0.5
"""Rows come more often at first, so that a short run has a curve too."""
_CALLBACK = "callback"
_BUDGETS = ("steps", "max_time", "max_episodes")


class Pace:
    """How the master passes the time while the tasks work."""

    longest_tick = LONGEST_TICK
    """A longer gap between two of its turns means that the run was suspended."""

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)


class Master:
    def __init__(
        self,
        plan: Plan,
        servers: ParameterServers,
        liveness: Liveness,
        checkpoints: Checkpoints,
        evaluator: Evaluator | None,
        signals: StopSignals,
        pace: Pace | None = None,
    ) -> None:
        self._pace, self._is_watching = pace or Pace(), False
        self._plan, self._settings, self._budget = plan, plan.settings, Budget(plan.settings)
        self._servers, self._liveness, self._signals = servers, liveness, signals
        self._checkpoints, self._evaluator = checkpoints, evaluator
        self._writer = writer = checkpoints.writer
        self._display, self._listener = writer.display, writer.listener
        is_new = not (plan.start.steps or plan.init_from)
        self._diagnosis = Diagnosis(
            plan.settings, plan.problem.policies, list(plan.random_scores), is_new
        )
        self._has_begun = self._has_told_of_skipping = False
        self._start_from(plan.start)

    def train(self) -> str:
        """Train to the end, and return what ended the run. Whatever can be saved is saved first."""
        while self._restore():
            try:
                return self._watch_and_finish()
            except Unreachable as error:
                self._display.warn(f"lost contact with {self._servers.cause_of(error)}.")
        self._checkpoints.fill_in_best()
        return str(self._signals.name)

    def conclude(self, stopped_by: str) -> Run:
        """The last evaluation needs no other task, so they need not wait for this."""
        latest = self._checkpoints.latest
        if self._evaluator is not None and stopped_by != _CALLBACK:
            last = None if stopped_by == "stop_at_return" else latest
            self._evaluator.finish(
                last, lambda row: self._writer.log(self._row | row), self._signals
            )
            stopped_by = self._signals.name or stopped_by  # A resume makes up for the evaluation.
        if stopped_by in _BUDGETS:
            if warning := self._diagnosis.final_warning():
                self._display.warn(warning)
            elif note := self._diagnosis.final_note():
                self._display.note(note)
        return Run.of(self._writer.run, latest.history, stopped_by, self._evaluated)

    # Putting the run on the parameter servers, at the start and after each fault.

    def _restore(self) -> bool:
        """Wait for the servers and fill them. Returns False if a signal came first."""
        waiting, self._is_live = self._liveness.wait_for_servers(), False
        self._liveness.restart()
        while self._signals.received is None:
            self._liveness.update()
            self._liveness.raise_if_failed()
            try:
                self._servers.take_over(self._steps, self._keep_live_state)
                self._status = self._servers.restore(self._checkpoints.latest_state())
            except Unreachable as error:
                cause = self._servers.cause_of(error)
                waiting.pause(cause.whom, cause.why, self._settings.wait_timeout)
            else:
                self._rewind(self._checkpoints.latest.history)
                return True
        return False

    def _keep_live_state(self, state: SharedState, reports: list[Report]) -> None:
        """Live state goes through a checkpoint too, so there is one way to fill the servers."""
        if state.steps >= self._checkpoints.latest.history.steps:
            if self._has_begun or self._plan.start.scored_from <= self._plan.start.steps:
                self._add_reports(reports)
            self._checkpoints.save_latest(state, self._scores.history())
            self._is_live = True

    def _rewind(self, history: History) -> None:
        step = history.steps
        lost = max(self._steps, self._writer.rewind(step)) - step
        if self._is_live:
            self._display.note(f"Going on from the live parameter server, at step {step:,}.")
        elif self._has_begun:
            self._display.warn(
                f"restored the checkpoint of step {step:,}: {lost:,} steps were lost "
                f"({max(0.0, self._clock.seconds - history.seconds):.1f} s of training)."
            )
        elif self._plan.restored is not None:
            loss = f" At least {lost:,} steps after it were lost." if lost else ""
            self._display.note(f"Resuming at step {step:,}.{loss}")
        self._has_begun = True
        self._start_from(history)

    def _start_from(self, history: History) -> None:
        self._steps: int = history.steps
        self._scores = Scores(history, self._liveness.lost)
        self._learning = LearningMetrics(self._liveness.lost)
        self._clock: TrainingClock = TrainingClock(
            history.seconds, history.steps, self._pace.longest_tick
        )
        self._best = BestTracker(self._settings.best_episodes, self._checkpoint)

    # While the servers hold the run.

    def _watch_and_finish(self) -> str:
        try:
            self._is_watching = True
            stopped_by = self._watch()
        except (SaveFailed, Superseded, Unreachable):
            raise
        except BaseException:
            with suppress(Unreachable):
                self._finish()
            raise
        finally:
            self._is_watching = False
        self._finish()
        if self._signals.received is None:
            self._liveness.raise_if_failed()
        return stopped_by

    def _watch(self) -> str:
        saved_at = logged_at = compared_at = self._clock.seconds
        while True:
            self._pace.wait(timeouts.MASTER_TICK)
            self._exchange(stop=False)
            if reason := self._reason_to_stop():
                return reason
            self._liveness.check_progress(self._status.steps + self._status.updates)
            if self._clock.running or self._liveness.activity.awaited:
                self._show()
            now = self._clock.seconds
            if now - compared_at >= _BEST_SECONDS:
                compared_at = now
                self._save_if_best()
            # A little early, so that a fault during the save still loses less than the interval.
            if now - saved_at > max(0.0, self._settings.save_every - 2 * timeouts.MASTER_TICK):
                saved_at = now
                self._checkpoints.save_latest(self._servers.snapshot(), self._scores.history())
            evaluated = self._evaluator and self._evaluator.update(now, self._checkpoint)
            if evaluated or now - logged_at >= min(_FIRST_ROW_SECONDS + now / 10, _METRICS_SECONDS):
                logged_at = now
                if warning := self._diagnosis.early_warning(self._log(evaluated or {})):
                    self._display.warn(warning)

    def _exchange(self, stop: bool) -> None:
        """Take the tasks' messages, and give them the training time."""
        reports, notices = self._servers.take_messages(self._steps)
        self._add_reports(reports)
        self._liveness.update(reports, notices)
        self._clock.tick(self._liveness.is_training)
        self._status = self._servers.heartbeat(self._clock.seconds, stop)
        self._steps = self._status.steps
        self._clock.record(self._steps + self._liveness.activity.steps * self._clock.running)

    def _add_reports(self, reports: list[Report]) -> None:
        self._scores.add(reports)
        self._learning.add(reports)
        if self._learning.skipped and not self._has_told_of_skipping:
            self._has_told_of_skipping = True
            self._display.warn(
                "a gradient was NaN or infinite, and was skipped. The metric skipped_gradients "
                "counts these."
            )
        if "episode" in self._listener.topics:
            self._listener.tell("episode", episodes_in(reports))

    def _reason_to_stop(self) -> str | None:
        if self._signals.name:
            return self._signals.name
        self._liveness.raise_if_failed()
        if self._follow_callbacks():
            return _CALLBACK
        scores, status, score = self._scores.leading, self._status, self._evaluated
        if self._evaluator is None and len(scores) == WINDOW:
            score = mean(scores)
        return self._budget.limit_reached(status.steps, status.episodes, status.seconds, score)

    def _follow_callbacks(self) -> bool:
        """Returns whether one has asked to stop."""
        commands = self._listener.take_commands(self._checkpoint_if_possible)
        if any(command.kind == "stop" for command in commands):
            return True
        for layer in (command.content for command in commands if command.kind == "set"):
            self._settings = self._budget.settings = changed(self._settings, layer)
            self._checkpoints.policies.change(self._settings)
        if commands:
            self._servers.pass_on(commands)
            self._status = self._servers.heartbeat(self._clock.seconds, stop=False)
        return False

    def _finish(self) -> None:
        began = time.monotonic()
        self._exchange(stop=True)
        while not self._liveness.all_paused and time.monotonic() - began < self._wind_down:
            self._pace.wait(0.02)
            self._exchange(stop=True)
        self._checkpoints.save_latest(self._servers.snapshot(), self._scores.history(), True)
        self._save_if_best()
        self._checkpoints.fill_in_best()
        self._log({})
        self._show(is_over=True)

    @property
    def _wind_down(self) -> float:
        """A learner's last batch is worth waiting for, unless a signal has come."""
        is_worth_it = self._liveness.is_learning and self._signals.received is None
        return timeouts.LAST_BATCH if is_worth_it else timeouts.WIND_DOWN

    @property
    def _evaluated(self) -> float | None:
        return None if self._evaluator is None else self._evaluator.score

    def _checkpoint(self) -> Checkpoint:
        return self._checkpoints.make(self._servers.snapshot(), self._scores.history())

    def _checkpoint_if_possible(self) -> Checkpoint:
        with suppress(Unreachable):
            if self._is_watching:
                return self._checkpoint()
        return self._checkpoints.latest

    def _save_if_best(self) -> None:
        if self._evaluator is None:
            new, record = self._scores.take_new_count(), self._checkpoints.best_score
            if best := self._best.new_best(self._scores.leading, new, self._clock.seconds, record):
                self._checkpoints.save_best(*best)

    def _log(self, evaluated: Row) -> float:
        """Returns the run's progress."""
        status, algorithm = self._status, self._checkpoints.policies.first
        progress = self._budget.progress(status.steps, status.seconds)
        dropped = self._liveness.activity.dropped
        self._row: Row = {
            "step": status.steps,
            "time": round(status.seconds, 3),
            "episodes": status.episodes,
            "updates": status.updates,
            "steps_per_s": round(self._clock.steps_per_second, 1),
            "workers": self._liveness.workers,
            "learning_rate": algorithm.learning_rate(algorithm.value_group, progress),
            "epsilon": algorithm.behaviour(progress, 0).epsilon,
            **({"dropped_episodes": dropped} if dropped else {}),
            **self._scores.row(),
            **self._learning.take_row(),
        }
        self._writer.log(self._row | evaluated)
        self._diagnosis.add(self._row, self._scores.leading)
        return progress

    def _show(self, is_over: bool = False) -> None:
        """The steps of a rollout that the run's end cuts short do not count."""
        activity, speed = self._liveness.activity, self._clock.steps_per_second
        steps, seconds = (
            self._status.steps + (0 if is_over else activity.steps),
            self._status.seconds,
        )
        score, left = mean(self._scores.recent), self._budget.seconds_left(steps, seconds, speed)
        progress = Progress(
            steps, seconds, speed, score, self._liveness.workers, left, self._evaluated
        )
        awaited = "" if is_over else activity.awaited
        self._display.show(progress._replace(awaited=awaited, success=self._scores.success))
