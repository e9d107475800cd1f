"""Keeping a worker's networks in step with the parameter store."""

import numpy as np

from asyncrl.distributed.state import TARGET, Reply, Status, is_sync_due
from asyncrl.distributed.store import ParameterStore
from asyncrl.networks.local import LocalNetworks


class Replica:
    """Weights change only inside these methods, so never during a forward pass."""

    status: Status
    """As of the latest reply."""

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
