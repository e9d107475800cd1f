"""The central learner's loop, which takes the actors' rollouts from a bounded queue.

It makes all the updates that a rollout is worth before it takes the next, and actors wait while
the queue is full. So the ratio of updates to steps holds, whichever side is faster.
"""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from asyncrl import timeouts
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.distributed.queues import RolloutQueue
from asyncrl.learning.actor import steps_in
from asyncrl.learning.archiving import Archive, Archiver
from asyncrl.learning.batches import BatchSource
from asyncrl.learning.budget import Budget
from asyncrl.learning.learner import Learner
from asyncrl.learning.optimizers import LocalOptimizer
from asyncrl.learning.replica import Replica
from asyncrl.learning.state import GroupState, Status, is_sync_due
from asyncrl.rl.trajectory import Rollout, Trajectory
from asyncrl.tasks.reporter import Reporter

_WHOLE_STATE_SECONDS = 2.0
_DRAIN_SECONDS = 1.0
"""The time for the rollouts that are still in the queue when the run ends."""


class CentralLearner:
    """It owns the state, and publishes the weights for the actors and the rest for checkpoints."""

    def __init__(
        self,
        replica: Replica,
        sources: dict[str, BatchSource],
        open_queue: Callable[[str], RolloutQueue],
        archive: Archive | None = None,
    ) -> None:
        self._archiver = Archiver(replica, sources, archive)
        self._replica, self._open_queue = replica, open_queue
        self._optimizer = LocalOptimizer(replica.policies, replica.networks)
        # Convolutions have their own threads, and kernels that are faster than XLA's.
        accelerates = not replica.settings.convolutions and "CPU" in replica.networks.device
        self._learner = Learner(replica, sources, self._optimizer.apply, accelerates)
        self._generation: str | None = None

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """It starts from the servers' state, which may be older than its own. The replay stays."""
        self._archiver.restore()
        state = store.snapshot()
        for group, content in state.groups.items():
            self._optimizer.load(group, content)
        self._replica.join(store)
        self._counts = {group: content.updates for group, content in state.groups.items()}
        self._steps, self._target_step = state.steps, state.target_step
        if self._generation not in (None, store.generation):
            with closing(self._open_queue(self._generation)) as old:
                old.discard()
        self._generation = store.generation
        with closing(self._open_queue(store.generation)) as queue, queue.receiving() as take:
            self._reporter = Reporter(store, self._replica, None, self._learner)
            status = self._publish(store, whole=True)
            learned, called_at = False, time.monotonic()
            while not budget.pauses_workers(status):
                learned |= self._learn(take(), store, status, budget)
                pause = timeouts.BETWEEN_CALLS if learned else timeouts.POLL
                if time.monotonic() - called_at < pause:
                    continue
                whole = self._is_whole_state_due()
                status = self._publish(store, whole) if learned or whole else store.count(0, 0)
                learned, called_at = False, time.monotonic()
                self._replica.timings.lap("push")
                self._reporter.report_if_due()
            self._publish(store, whole=True)
            self._archiver.flush(with_priorities=False)
            deadline = time.monotonic() + _DRAIN_SECONDS
            while queue.size() and time.monotonic() < deadline:
                if self._learn(take(), store, status, budget):
                    self._publish(store, whole=True)
            self._archiver.flush()
            self._replica.normalizers.exchange(store)
            self._reporter.report(paused=True)

    def _learn(self, batch: Any, store: ParameterStore, status: Status, budget: Budget) -> bool:
        """Returns whether it made an update."""
        self._replica.timings.lap("wait")
        if batch is None:
            return False
        rollouts = [Rollout(Trajectory(*trajectory), *rest) for trajectory, *rest in batch]
        self._archiver.add(rollouts)
        before, progress = sum(self._counts.values()), budget.progress(status.steps, status.seconds)
        self._reporter.staleness.append(max(0, before - rollouts[0].version))
        self._replica.normalizers.exchange_if_due(store, rollouts)
        for update in self._learner.updates(rollouts, progress):
            self._counts[update.group] += 1
        period = self._replica.policies.first.target_sync_steps
        self._steps += steps_in(rollouts)  # The servers' count runs ahead, and moves in strides.
        if period is not None and is_sync_due(self._steps, self._target_step, period):
            self._optimizer.sync_targets()
            self._target_step = self._steps
        return sum(self._counts.values()) > before

    def _is_whole_state_due(self) -> bool:
        """Counters go out every time, and must not get far ahead of the moments and the targets."""
        then, updates, target_step = self._last_whole
        return (
            time.monotonic() - then > _WHOLE_STATE_SECONDS
            or sum(self._counts.values()) > 2 * updates
            or self._target_step != target_step
        )

    def _publish(self, store: ParameterStore, whole: bool) -> Status:
        if whole:
            self._last_whole = (time.monotonic(), sum(self._counts.values()), self._target_step)
        groups = {}
        for group, count in self._counts.items():
            acts = group in self._replica.policies.acting_groups
            roles = None if whole else ["weights"] if acts else []
            groups[group] = GroupState(self._optimizer.read(group, roles), count)
        return store.publish(groups, self._target_step)
