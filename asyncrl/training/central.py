"""The `central` topology: actors send their rollouts through a bounded queue to one learner.

The learner makes the updates that a rollout is worth before it takes the next, and actors wait
while the queue is full. So the ratio of updates to steps holds, whichever side is faster.
"""

import time
from collections.abc import Callable
from contextlib import closing

from asyncrl.distributed.cluster import LEARNER, Task
from asyncrl.distributed.conveyor import Conveyor
from asyncrl.distributed.state import GroupState, Status, is_sync_due
from asyncrl.distributed.store import ParameterStore
from asyncrl.rl.trajectory import Rollout, Trajectory
from asyncrl.training.budget import Budget
from asyncrl.training.explorer import Explorer, steps_in
from asyncrl.training.kit import Kit
from asyncrl.training.learning import Learner
from asyncrl.training.local_optimizer import LocalOptimizer
from asyncrl.training.meter import Meter
from asyncrl.training.replica import Replica
from asyncrl.training.reports import Reporter

OpenConveyor = Callable[[str], Conveyor]
"""By the name of an epoch."""

_PAUSES = (0.002, 0.25)
"""The shortest and the longest, between an actor's looks at a full queue."""
_WHOLE_STATE_SECONDS = 2.0
_DRAIN_SECONDS = 1.0
"""For the rollouts that are still in the queue when the run ends."""


class CentralActor:
    def __init__(self, explorer: Explorer, kit: Kit, open_conveyor: OpenConveyor) -> None:
        self._explorer = explorer
        self._kit = kit
        self._open_conveyor = open_conveyor

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """It waits for room before it acts, not after, so that no rollout ages in its hands."""
        explorer, room = self._explorer, budget.settings.queue_size
        with closing(self._open_conveyor(store.epoch)) as conveyor:
            waiting = conveyor.size()
            task, meter = str(Task("worker", explorer.number)), self._kit.meter
            reporter = Reporter(
                store.report, task, explorer.exploration, {}, meter, explorer.wrappers
            )
            replica = Replica(store, self._kit.networks, self._kit.lineup.acting_groups)
            self._kit.normalizers.exchange(store)
            status = replica.status
            while not budget.holds_workers(status):
                reporter.report_if_due()
                if waiting >= room:
                    waiting = _wait_for_room(conveyor, store, budget, reporter, meter)
                    replica.refresh(0, 0)
                    meter.lap("push")
                    status = replica.status
                    continue
                progress = budget.progress(status.steps, status.seconds)
                rollouts, episodes = explorer.unroll(status.steps, status.updates, progress)
                self._kit.normalizers.exchange_if_due(store, rollouts)
                waiting = conveyor.send(rollouts)
                counts = (steps_in(rollouts), len(episodes))
                if waiting >= room:  # Weights that came now would be old by the next rollout.
                    status = store.count(*counts)
                else:
                    replica.refresh(*counts)
                    status = replica.status
                meter.lap("push")
                reporter.episodes += [(status.steps, *episode) for episode in episodes]
            self._kit.normalizers.exchange(store)
            reporter.report(resting=True)


def _wait_for_room(
    conveyor: Conveyor, store: ParameterStore, budget: Budget, reporter: Reporter, meter: Meter
) -> int:
    """Or for the run's end. Returns how many rollouts are in the queue."""
    pause, longest = _PAUSES
    while True:
        time.sleep(pause)
        waiting, pause = conveyor.size(), min(1.5 * pause, longest)
        meter.lap("wait")
        if waiting < budget.settings.queue_size:
            return waiting
        if pause > 0.1 and budget.holds_workers(store.count(0, 0)):
            return waiting
        reporter.report_if_due()


class CentralLearner:
    """It keeps the state, and publishes it: weights for the actors, the rest for checkpoints."""

    def __init__(self, kit: Kit, open_conveyor: OpenConveyor) -> None:
        self._kit = kit
        self._open_conveyor = open_conveyor
        self._optimizer = LocalOptimizer(kit.lineup, kit.networks)
        self._learner = Learner(kit, kit.new_experience(), self._optimizer.apply)
        self._epoch: str | None = None

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """From the servers' state, which may be older than its own. The replay stays."""
        state = store.snapshot()
        for group, content in state.groups.items():
            self._optimizer.load(group, content)
        self._kit.normalizers.exchange(store)
        self._counts = {group: content.updates for group, content in state.groups.items()}
        self._target_step = state.target_step
        if self._epoch not in (None, store.epoch):
            with closing(self._open_conveyor(self._epoch)) as old:
                old.discard()
        self._epoch = store.epoch
        with closing(self._open_conveyor(store.epoch)) as conveyor, conveyor.receiving() as take:
            meter = self._kit.meter
            reporter = Reporter(store.report, str(LEARNER), None, self._learner.statistics, meter)
            status = self._publish(store, whole=True)
            while not budget.holds_workers(status):
                learned = self._learn(take(), store, status, budget, reporter)
                whole = self._is_whole_state_due()
                status = self._publish(store, whole) if learned or whole else store.count(0, 0)
                meter.lap("push")
                reporter.report_if_due()
            self._publish(store, whole=True)
            deadline = time.monotonic() + _DRAIN_SECONDS
            while conveyor.size() and time.monotonic() < deadline:
                if self._learn(take(), store, status, budget, reporter):
                    self._publish(store, whole=True)
            reporter.report(resting=True)

    def _learn(
        self,
        parcel: list | None,
        store: ParameterStore,
        status: Status,
        budget: Budget,
        reporter: Reporter,
    ) -> bool:
        self._kit.meter.lap("wait")
        if parcel is None:
            return False
        rollouts = [Rollout(Trajectory(*trajectory), *rest) for trajectory, *rest in parcel]
        before, progress = sum(self._counts.values()), budget.progress(status.steps, status.seconds)
        reporter.staleness.append(max(0, before - rollouts[0].version))
        self._kit.normalizers.exchange_if_due(store, rollouts)
        for update in self._learner.updates(rollouts, progress):
            self._counts[update.group] += 1
        period = self._kit.lineup.first.target_sync_steps
        if period is not None and is_sync_due(status.steps, self._target_step, period):
            self._optimizer.sync_targets()
            self._target_step = status.steps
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
            acts = group in self._kit.lineup.acting_groups
            roles = None if whole else ["weights"] if acts else []
            groups[group] = GroupState(self._optimizer.read(group, roles), count)
        return store.publish(groups, self._target_step)
