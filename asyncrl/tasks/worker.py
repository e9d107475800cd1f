"""A worker's loop. It either learns from its own rollouts, or sends them to the central learner."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from asyncrl import timeouts
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.distributed.queues import RolloutQueue
from asyncrl.learning.actor import Actor, steps_in
from asyncrl.learning.budget import Budget
from asyncrl.learning.learner import Learner
from asyncrl.learning.state import TARGET, Reply, Status, is_sync_due
from asyncrl.networks.local import LocalNetworks
from asyncrl.tasks.reporter import Reporter

_SHORTEST_PAUSE = 0.002
"""An actor waits this long before it looks at a full queue again, and then longer and longer."""


class Worker:
    """The `workers` topology, in which each worker acts, learns and pushes its gradients."""

    def __init__(self, actor: Actor, learner: Learner) -> None:
        self._actor, self._learner = actor, learner

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """Returns when a limit is met, or when the master says stop or is gone."""
        for _ in self.rounds(store, budget):
            pass

    def rounds(self, store: ParameterStore, budget: Budget) -> Iterator[None]:
        """The same as `train`, with a pause after each rollout and its updates."""
        replica = self._actor.replica
        reporter, lap = Reporter(store, replica, self._actor, self._learner), replica.timings.lap
        networks, period = replica.networks, replica.policies.first.target_sync_steps
        client = VariableClient(store, networks, list(networks.online), period)
        replica.normalizers.exchange(store)
        while not budget.pauses_workers(status := client.status):
            progress = budget.progress(status.steps, status.seconds)
            rollouts, episodes = self._actor.unroll(status.steps, status.updates, progress)
            replica.normalizers.exchange_if_due(store, rollouts)
            lap("push")
            uncounted = (steps_in(rollouts), len(episodes))
            for group, gradient, rate in self._learner.updates(rollouts, progress):
                assert gradient is not None
                reporter.staleness.append(client.push(group, gradient, rate, *uncounted))
                uncounted = (0, 0)
                lap("push")
            if uncounted[0]:
                client.refresh(*uncounted)
            client.follow_soft_targets()
            lap("push")
            reporter.add_episodes(client.status.steps, episodes)
            reporter.report_if_due()
            yield
        replica.normalizers.exchange(store)
        reporter.report(paused=True)


class CentralActor:
    """The `central` topology, in which a worker only acts, and queues its rollouts."""

    def __init__(self, actor: Actor, open_queue: Callable[[str], RolloutQueue]) -> None:
        self._actor, self._open_queue = actor, open_queue

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """It waits for room before it acts, and not after, so that its rollouts are recent."""
        replica, room = self._actor.replica, budget.settings.queue_size
        with closing(self._open_queue(store.generation)) as queue:
            waiting, reporter = queue.size(), Reporter(store, replica, self._actor, None)
            client = VariableClient(store, replica.networks, replica.policies.acting_groups)
            replica.normalizers.exchange(store)
            while not budget.pauses_workers(status := client.status):
                reporter.report_if_due()
                if waiting >= room:
                    waiting = self._wait_for_room(queue, store, budget, reporter)
                    client.refresh(0, 0)
                else:
                    progress = budget.progress(status.steps, status.seconds)
                    rollouts, episodes = self._actor.unroll(status.steps, status.updates, progress)
                    replica.normalizers.exchange_if_due(store, rollouts)
                    waiting, counts = queue.send(rollouts), (steps_in(rollouts), len(episodes))
                    if waiting >= room:  # Weights that came now would be old by the next rollout.
                        client.status = store.count(*counts)
                    else:
                        client.refresh(*counts)
                    reporter.add_episodes(client.status.steps, episodes)
                replica.timings.lap("push")
            replica.normalizers.exchange(store)
            reporter.report(paused=True)

    def _wait_for_room(
        self, queue: RolloutQueue, store: ParameterStore, budget: Budget, reporter: Reporter
    ) -> int:
        """The run's end also ends the wait. Returns the number of rollouts in the queue."""
        pause = _SHORTEST_PAUSE
        while True:
            time.sleep(pause)
            waiting, pause = queue.size(), min(1.5 * pause, timeouts.REPORT)
            self._actor.replica.timings.lap("wait")
            if waiting < budget.settings.queue_size:
                return waiting
            if pause > timeouts.POLL and budget.pauses_workers(store.count(0, 0)):
                return waiting
            reporter.report_if_due()


class VariableClient:
    """Keeps a worker's networks in step with the store. They never change in a forward pass."""

    status: Status
    """The status in the latest reply."""

    def __init__(
        self,
        store: ParameterStore,
        networks: LocalNetworks,
        groups: list[str],
        target_sync_steps: int | None = None,
    ) -> None:
        self._store = store
        self._networks = networks
        self._groups = groups
        self._target_sync_steps = target_sync_steps
        self._target_step: int | None = None
        self._versions: dict[str, tuple[int, ...]] = {}
        self.refresh(0, 0)
        self.follow_soft_targets()

    def push(
        self, group: str, gradient: np.ndarray, learning_rate: float, steps: int, episodes: int
    ) -> int:
        """Trade a gradient for fresh weights. Returns how many updates had overtaken it."""
        version = self._versions[group]
        reply = self._store.push(group, gradient, version, learning_rate, steps, episodes)
        self._take(group, reply)
        self._follow_copied_targets()
        return reply.version[0] - version[0] - 1

    def refresh(self, steps: int, episodes: int) -> None:
        """Count, and pull every group, when there is no gradient to push."""
        first, *others = self._groups
        self._take(first, self._store.pull(first, steps=steps, episodes=episodes))
        for group in others:
            self._take(group, self._store.pull(group))
        self._follow_copied_targets()

    def follow_soft_targets(self) -> None:
        """They move a little with every update, so once for each rollout is often enough."""
        if self._target_sync_steps is None:
            self._pull_targets()

    def _take(self, group: str, reply: Reply) -> None:
        self._networks.load(group, reply.weights)
        self._versions[group], self.status = reply.version, reply.status

    def _follow_copied_targets(self) -> None:
        if self._target_sync_steps is None:
            return
        status = self.status
        if is_sync_due(status.steps, status.target_step, self._target_sync_steps):
            status = self._store.sync_targets()
        if status.target_step != self._target_step:
            self._pull_targets()
            self._target_step = status.target_step

    def _pull_targets(self) -> None:
        for group in self._networks.targets:
            self._networks.load(group, self._store.pull(group, TARGET).weights, target=True)
