"""The `workers` topology: the acting loop and the learning loop in one process."""

import numpy as np

from asyncrl.distributed.cluster import Task
from asyncrl.distributed.store import ParameterStore
from asyncrl.training.budget import Budget
from asyncrl.training.explorer import Explorer, steps_in
from asyncrl.training.kit import Kit
from asyncrl.training.learning import Learner
from asyncrl.training.replica import Replica
from asyncrl.training.reports import Reporter


def task_rng(seed: int, task: Task, first_step: int, for_envs: bool = False) -> np.random.Generator:
    """A stream that no other task, seed or stretch of the run shares."""
    key = (2 if for_envs else int(task.job == "learner"), task.number, first_step)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Worker:
    def __init__(self, explorer: Explorer, kit: Kit) -> None:
        self._explorer = explorer
        self._kit = kit
        self._learner = Learner(kit, kit.new_experience())

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """Act, learn and report until a limit is met, or the master says stop or is gone."""
        task, exploration = str(Task("worker", self._explorer.number)), self._explorer.exploration
        statistics, meter = self._learner.statistics, self._kit.meter
        reporter = Reporter(
            store.report, task, exploration, statistics, meter, self._explorer.wrappers
        )
        networks, period = self._kit.networks, self._kit.lineup.first.target_sync_steps
        replica = Replica(store, networks, list(networks.online), period)
        self._kit.normalizers.exchange(store)
        while not budget.holds_workers(replica.status):
            self._iterate(store, replica, budget, reporter)
            reporter.report_if_due()
        self._kit.normalizers.exchange(store)
        reporter.report(resting=True)

    def _iterate(
        self, store: ParameterStore, replica: Replica, budget: Budget, reporter: Reporter
    ) -> None:
        status, lap = replica.status, self._kit.meter.lap
        progress = budget.progress(status.steps, status.seconds)
        rollouts, episodes = self._explorer.unroll(status.steps, status.updates, progress)
        self._kit.normalizers.exchange_if_due(store, rollouts)
        lap("push")
        uncounted = (steps_in(rollouts), len(episodes))
        for group, gradient, rate in self._learner.updates(rollouts, progress):
            assert gradient is not None
            reporter.staleness.append(replica.push(group, gradient, rate, *uncounted))
            uncounted = (0, 0)
            lap("push")
        if uncounted[0]:
            replica.refresh(*uncounted)
        replica.follow_soft_targets()
        lap("push")
        reporter.episodes += [(replica.status.steps, *episode) for episode in episodes]
