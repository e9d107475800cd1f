"""How a worker's networks stay in step with the parameter store."""

import math
import time
from collections import Counter
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.config.settings import Settings
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.learning.optimizers import LocalOptimizer, change_of
from asyncrl.learning.state import TARGET, VECTORS, GroupState, Reply, Status, is_sync_due
from asyncrl.networks.local import LocalNetworks

_UNSEEN_UPDATES = 8
"""By default, about this many updates of all workers together have not been pushed yet."""
_PUSHES_A_SECOND = 500
"""Workers make more local updates if all of them together would otherwise push more often."""
_MOST_LOCAL_UPDATES = 16
LONGEST_DELAY = 0.1
"""Against this many seconds of work, a push costs nothing worth saving."""


class _Counting:
    """A worker's steps and episodes go to the store with its next call."""

    _status: Status
    _uncounted = (0, 0)

    @property
    def status(self) -> Status:
        """That of the latest reply, with what this worker has done since."""
        (steps, episodes), status = self._uncounted, self._status
        return status._replace(steps=status.steps + steps, episodes=status.episodes + episodes)

    def count(self, steps: int, episodes: int) -> None:
        self._uncounted = (self._uncounted[0] + steps, self._uncounted[1] + episodes)

    def _take_counts(self) -> tuple[int, int]:
        counts, self._uncounted = self._uncounted, (0, 0)
        return counts


class VariableClient(_Counting):
    """Keeps a worker's networks in step with the store. They never change in a forward pass."""

    def __init__(
        self,
        store: ParameterStore,
        networks: LocalNetworks,
        groups: list[str],
        target_sync_steps: int | None = None,
    ) -> None:
        self.staleness: list[int] = []
        """For each push, the number of updates that had overtaken it."""
        self._store = store
        self._networks = networks
        self._groups = groups
        self._target_sync_steps = target_sync_steps
        self._target_step: int | None = None
        self._versions: dict[str, tuple[int, ...]] = {}
        self.refresh()
        self.end_rollout()

    def update(self, group: str, gradient: Any, learning_rate: float) -> None:
        """Trade a gradient for fresh weights."""
        version, counts = self._versions[group], self._take_counts()
        reply = self._store.push(group, gradient, version, learning_rate, *counts)
        self._take(group, reply)
        self._follow_copied_targets()
        self.staleness.append(reply.version[0] - version[0] - 1)

    def refresh_status(self) -> Status:
        self._status = self._store.count(*self._take_counts())
        return self._status

    def refresh_if_due(self) -> None:
        if time.monotonic() - self._refreshed_at > timeouts.BETWEEN_CALLS:
            self.refresh()

    def refresh(self) -> None:
        """Count, and pull every group, when there is no gradient to push."""
        first, *others = self._groups
        steps, episodes = self._take_counts()
        self._refreshed_at = time.monotonic()
        self._take(first, self._store.pull(first, steps=steps, episodes=episodes))
        for group in others:
            self._take(group, self._store.pull(group))
        self._follow_copied_targets()

    def end_rollout(self, is_last: bool = False) -> None:
        """Soft targets move a little with every update, so it is enough to follow them here."""
        if any(self._uncounted):
            self.refresh()
        if self._target_sync_steps is None:
            self._pull_targets()

    def _take(self, group: str, reply: Reply) -> None:
        self._networks.load(group, reply.weights)
        self._versions[group], self._status = reply.version, reply.status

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


class LocalUpdates(_Counting):
    """A worker updates its own networks, and pushes the change that several updates have made."""

    def __init__(
        self,
        store: ParameterStore,
        optimizer: LocalOptimizer,
        settings: Settings,
        groups: list[str],
        target_sync_steps: int | None,
    ) -> None:
        self.staleness: list[int] = []
        self._store, self._optimizer, self._settings = store, optimizer, settings
        self._target_sync_steps = target_sync_steps
        self._bases: dict[str, tuple[dict[str, np.ndarray], tuple[int, ...]]] = {}
        """Each group's vectors as they came from the store, and their version."""
        self._unpushed: Counter[str] = Counter()
        self._fewest = max(1, _UNSEEN_UPDATES // max(2, settings.workers))
        self._limit = settings.optimizer.local_updates or self._fewest
        for group in groups:
            self._take(group, store.pull_all(group))
        self._measured_from = (time.monotonic(), self.status.updates)

    def update(self, group: str, gradient: Any, learning_rate: float) -> None:
        self._unpushed[group] += 1
        if self._unpushed[group] >= self._limit:
            self._exchange(group)

    def end_rollout(self, is_last: bool = False) -> None:
        if is_last or time.monotonic() - self._heard_at > LONGEST_DELAY:
            for group in self._bases:
                self._exchange(group)
        then, updates = self._measured_from
        if self._settings.optimizer.local_updates is None and self._heard_at - then > 1:
            needed = (self.status.updates - updates) / (self._heard_at - then) / _PUSHES_A_SECOND
            self._limit = min(max(self._fewest, math.ceil(needed)), _MOST_LOCAL_UPDATES)
            self._measured_from = (self._heard_at, self.status.updates)

    def _exchange(self, group: str) -> None:
        counts = self._take_counts()
        (before, version), updates = self._bases[group], self._unpushed.pop(group, 0)
        if updates:
            after = self._optimizer.read(group, VECTORS)
            change = change_of(self._settings.optimizer, before, after, updates)
            reply = self._store.merge(group, change, version, updates, *counts)
            self.staleness.append(reply.version[0] - version[0] - updates)
        else:
            reply = self._store.pull_all(group, *counts)
        period, status = self._target_sync_steps, reply.status
        if period is not None and is_sync_due(status.steps, status.target_step, period):
            self._store.sync_targets()
            reply = self._store.pull_all(group)
        self._take(group, reply)

    def _take(self, group: str, reply: Reply) -> None:
        vectors = dict(zip((*VECTORS, TARGET), reply.weights, strict=False))
        self._optimizer.load(group, GroupState(vectors, reply.version[0]))
        self._bases[group] = (vectors, reply.version)
        self._status, self._heard_at = reply.status, time.monotonic()
