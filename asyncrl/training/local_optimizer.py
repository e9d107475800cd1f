"""The central learner's optimizer: a parameter server's arithmetic, beside the networks."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from asyncrl.algorithms.lineup import Lineup
from asyncrl.backend.calls import Call, bind
from asyncrl.backend.framework import Tensor, tf
from asyncrl.distributed import remote
from asyncrl.distributed.shard import Shard
from asyncrl.distributed.state import TARGET, GroupState
from asyncrl.networks.local import LocalNetworks


class LocalOptimizer:
    def __init__(self, lineup: Lineup, networks: LocalNetworks) -> None:
        self._settings = lineup.settings.optimizer
        self._targets = lineup.targets
        self._networks = networks
        self._bound = cache(self._bind)
        with networks.session.graph.as_default():
            self._shards = {
                group: Shard(
                    group, slice(0, layout.size), networks.device, self._targets.get(group)
                )
                for group, layout in networks.layouts.items()
            }

    def apply(self, group: str, gradient: Tensor, rate: Tensor) -> list[Any]:
        """The operations of one update, which end with the networks holding its result."""
        shard = self._shards[group]
        with tf.control_dependencies([shard.update(self._settings, gradient, rate, None)]):
            roles = ["weights", TARGET] if self._targets.get(group) else ["weights"]
            return [
                assignment
                for role in roles
                for assignment in self._networks.assignments(
                    group, remote.read(shard.vectors[role]), target=role == TARGET
                )
            ]

    def load(self, group: str, state: GroupState) -> None:
        self._bound(group, "updates", True)(np.array([state.updates], np.float64))
        for role, vector in state.vectors.items():
            self._write(group, role, vector)

    def read(self, group: str, roles: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """By default every vector."""
        roles = self._shards[group].vectors if roles is None else roles
        return {role: self._bound(group, role, False)()[0] for role in roles}

    def sync_targets(self) -> None:
        for group in self._targets:
            self._write(group, TARGET, self.read(group, ["weights"])["weights"])

    def _write(self, group: str, role: str, vector: np.ndarray) -> None:
        self._bound(group, role, True)(vector)
        if role in ("weights", TARGET):
            self._networks.load(group, vector, target=role == TARGET)

    def _bind(self, group: str, role: str, writing: bool) -> Call:
        shard, session = self._shards[group], self._networks.session
        handle = shard.updates if role == "updates" else shard.vectors[role]
        with session.graph.as_default():
            if not writing:
                return bind(session, [], [remote.read(handle)])
            value = remote.placeholder(handle.op.get_attr("dtype"))
            return bind(session, [value], [], [remote.assign(handle, value)])
