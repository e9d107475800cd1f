"""A worker's loop. It either learns from its own rollouts, or sends them to the central learner."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from asyncrl import timeouts
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.distributed.queues import RolloutQueue
from asyncrl.learning.actor import Actor, steps_in
from asyncrl.learning.archiving import Archive, Archiver
from asyncrl.learning.batches import BatchSource
from asyncrl.learning.budget import Budget
from asyncrl.learning.learner import Learner
from asyncrl.learning.optimizers import LocalOptimizer
from asyncrl.tasks.clients import LocalUpdates, VariableClient
from asyncrl.tasks.reporter import Reporter

_SHORTEST_PAUSE = 0.002
"""An actor waits this long before it looks at a full queue again, and then longer and longer."""


class Worker:
    """The `workers` topology, in which each worker acts, learns and pushes its updates."""

    def __init__(
        self,
        actor: Actor,
        sources: dict[str, BatchSource],
        archive: Archive | None = None,
        is_remote: bool = True,
    ) -> None:
        """Local updates save calls to a store that `is_remote`."""
        replica, self._optimizer = actor.replica, None
        if replica.settings.optimizer.local_updates != 1 and is_remote:
            self._optimizer = LocalOptimizer(replica.policies, replica.networks)
        apply = self._optimizer.apply if self._optimizer else None
        self._actor, self._learner = actor, Learner(replica, sources, apply)
        self._archiver = Archiver(replica, sources, archive, actor.number)

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """Returns when a limit is met, or when the master says stop or is gone."""
        for _ in self.rounds(store, budget):
            pass

    def rounds(self, store: ParameterStore, budget: Budget) -> Iterator[None]:
        """The same as `train`, with a pause after each rollout and its updates."""
        replica = self._actor.replica
        self._archiver.restore()
        reporter, lap = Reporter(store, replica, self._actor, self._learner), replica.timings.lap
        networks, period = replica.networks, replica.policies.first.target_sync_steps
        client = (
            VariableClient(store, networks, list(networks.online), period)
            if self._optimizer is None
            else LocalUpdates(
                store, self._optimizer, replica.settings, list(networks.online), period
            )
        )
        replica.join(store)
        while not budget.pauses_workers(status := client.status):
            progress = budget.progress(status.steps, status.seconds)
            rollouts, episodes = self._actor.unroll(status.steps, status.updates, progress)
            self._archiver.add(rollouts)
            replica.normalizers.exchange_if_due(store, rollouts)
            lap("push")
            client.count(steps_in(rollouts), len(episodes))
            for update in self._learner.updates(rollouts, progress):
                client.update(*update)
                lap("push")
            client.end_rollout()
            lap("push")
            reporter.staleness += client.staleness
            client.staleness.clear()
            reporter.add_episodes(client.status.steps, episodes)
            reporter.report_if_due()
            yield
        client.end_rollout(is_last=True)
        self._archiver.flush()
        replica.normalizers.exchange(store)
        reporter.report(paused=True)


class CentralActor:
    """The `central` topology, in which a worker only acts, and queues its rollouts."""

    def __init__(self, actor: Actor, open_queue: Callable[[str], RolloutQueue]) -> None:
        self._actor, self._open_queue = actor, open_queue
        self._last_wait = 0.0

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """It waits for room before it acts, and not after, so that its rollouts are recent."""
        replica, room = self._actor.replica, budget.settings.queue_size
        with closing(self._open_queue(store.generation)) as queue:
            waiting, reporter = queue.size(), Reporter(store, replica, self._actor, None)
            client = VariableClient(store, replica.networks, replica.policies.acting_groups)
            replica.join(store)
            while not budget.pauses_workers(status := client.status):
                reporter.report_if_due()
                if waiting >= room:
                    waiting = self._wait_for_room(queue, client, budget, reporter)
                    client.refresh_if_due()
                else:
                    progress = budget.progress(status.steps, status.seconds)
                    rollouts, episodes = self._actor.unroll(status.steps, status.updates, progress)
                    replica.normalizers.exchange_if_due(store, rollouts)
                    waiting = queue.send(rollouts)
                    client.count(steps_in(rollouts), len(episodes))
                    client.refresh_if_due()
                    reporter.add_episodes(client.status.steps, episodes)
                replica.timings.lap("push")
            client.refresh_status()
            replica.normalizers.exchange(store)
            reporter.report(paused=True)

    def _wait_for_room(
        self, queue: RolloutQueue, client: VariableClient, budget: Budget, reporter: Reporter
    ) -> int:
        """Until the queue is half empty, or the run ends. Returns the rollouts in the queue."""
        began, pause = time.monotonic(), _SHORTEST_PAUSE
        time.sleep(min(self._last_wait / 2, timeouts.REPORT))
        while True:
            time.sleep(pause)
            self._last_wait = time.monotonic() - began
            waiting, pause = queue.size(), min(max(pause, self._last_wait / 3), timeouts.REPORT)
            self._actor.replica.timings.lap("wait")
            if waiting <= budget.settings.queue_size // 2:
                return waiting
            if pause > timeouts.POLL and budget.pauses_workers(client.refresh_status()):
                return waiting
            reporter.report_if_due()
