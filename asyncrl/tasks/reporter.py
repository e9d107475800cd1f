"""Collecting what a task has done, and reporting it to the master a few times a second."""

import time
from collections import Counter
from typing import Any

from asyncrl import timeouts
from asyncrl.distributed.cluster import LEARNER, Task
from asyncrl.distributed.messages import Report
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.envs.scoring import Episode
from asyncrl.learning.actor import Actor
from asyncrl.learning.learner import Learner
from asyncrl.learning.replica import Replica


class Reporter:
    def __init__(
        self, store: ParameterStore, replica: Replica, actor: Actor | None, learner: Learner | None
    ) -> None:
        self.staleness: list[int] = []
        self._store, self._timings, self._actor, self._learner = (
            store,
            replica.timings,
            actor,
            learner,
        )
        self._interval = timeouts.REPORT * min(max(replica.settings.workers / 4, 1), 4)
        """Many workers report less often each, since a report costs as much as a push."""
        self._episodes: list[Any] = []
        self._began_at = self._wrappers_due = time.monotonic()
        self._timings.take()  # The time before this was no training.
        self.report()

    def add_episodes(self, step: int, episodes: list[Episode]) -> None:
        self._episodes += [(step, *episode) for episode in episodes]

    def report_if_due(self) -> None:
        if time.monotonic() - self._sent_at >= self._interval:
            self.report()
            self._timings.lap("report")

    def report(self, paused: bool = False) -> None:
        actor, learner, now = self._actor, self._learner, time.monotonic()
        task = str(Task("worker", actor.number) if actor else LEARNER)
        report = Report(task, actor.exploration if actor else None, self._episodes, self.staleness)
        if learner is not None:
            statistics = {name: float(value) for name, value in learner.statistics.items()}
            counts, learner.counts = learner.counts, Counter()
            report = report._replace(
                statistics=statistics, counts=counts, replay_size=learner.replay_size
            )
        if actor is not None and (paused or now >= self._wrappers_due):
            # The wrappers' statistics may be large, and they change less and less.
            self._wrappers_due = now + min(now - self._began_at, timeouts.REMOTE_HEARTBEAT)
            report = report._replace(wrappers=(actor.rollouts, actor.envs.wrapper_state()))
        self._store.report(report._replace(seconds=self._timings.take(), paused=paused))
        if actor is not None:
            actor.reported = actor.steps
        self._episodes, self.staleness, self._sent_at = [], [], time.monotonic()
