"""What one parameter server holds of a generation, and what it does for each request."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asyncrl import timeouts
from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.framework import Tensor, tf
from asyncrl.backend.resources import add, assign, read, variable
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed.queues import MessageQueue
from asyncrl.learning.optimizers import Shard
from asyncrl.learning.state import VECTORS
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.moments import merged

WORDS = 2
"""The float32 words that carry the bits of one float64."""
_PUSH_NUMBERS = 4
_SLOWEST_WEIGHTS_A_SECOND = 100_000


def with_numbers(vectors: Sequence[np.ndarray], *numbers: float) -> np.ndarray:
    """A request: float32 vectors, and behind them the bits of some exact numbers."""
    return np.concatenate([*vectors, np.array(numbers, np.float64).view(np.float32)])


class StoreSpec(NamedTuple):
    """The shape of the shared state."""

    sizes: Mapping[str, int]
    """The number of weights in each optimizer group."""
    targets: Mapping[str, float]
    optimizer: OptimizerSettings
    normalizer_size: int = 0
    frozen_size: int = 0
    statistics_size: int = 0

    @classmethod
    def of(cls, policies: PolicySet, networks: LocalNetworks) -> "StoreSpec":
        sizes = {group: layout.size for group, layout in networks.layouts.items()}
        others = (policies.normalizers, networks.frozen.layout, networks.statistics.layout)
        return cls(sizes, policies.targets, policies.settings.optimizer, *(x.size for x in others))

    @property
    def call_seconds(self) -> float:
        """A call that takes longer has failed."""
        weights = sum(self.sizes.values()) + self.frozen_size
        return timeouts.TRANSFER + weights / _SLOWEST_WEIGHTS_A_SECOND


class ServerState:
    """Handles in the current graph. The first server also has all that is not sliced."""

    def __init__(
        self, generation: str, devices: Sequence[str], spec: StoreSpec, number: int
    ) -> None:
        self.is_first = number == 0
        self.shards = {}
        self._optimizer = spec.optimizer
        for group, size in spec.sizes.items():
            part = slice(*(size * edge // len(devices) for edge in (number, number + 1)))
            name = f"{generation}/{group}/{number}"
            self.shards[group] = Shard(name, part, devices[number], spec.targets.get(group))
        if self.is_first:
            with tf.device(devices[0]):
                self.counts = variable(f"{generation}/steps_and_episodes", tf.float64, [2])
                self.target_step = variable(f"{generation}/target_step", tf.float64, [1])
                self.normalizers = variable(
                    f"{generation}/moments", tf.float64, [spec.normalizer_size]
                )
                self.frozen = variable(f"{generation}/frozen", tf.float32, [spec.frozen_size])
                self.statistics = variable(
                    f"{generation}/statistics", tf.float32, [spec.statistics_size]
                )
                self.control = variable(f"{generation}/heartbeat", tf.float64, [4])
        self._report_queue = f"reports-{generation}"

    @cached_property
    def reports(self) -> MessageQueue:
        with tf.device(self.counts.device):
            return MessageQueue(self._report_queue)

    def status(self) -> Tensor:
        with tf.device(self.counts.device):
            updates = tf.add_n([read(shard.updates) for shard in self.shards.values()])
            counters = [read(self.counts), updates, read(self.target_step), read(self.control)]
            return tf.concat([*counters, now()], 0)

    # Each request and each reply is one vector.

    def push(self, request: Tensor, group: str) -> Tensor:
        """A gradient, then steps, episodes, the learning rate and the version that it is for."""
        gradient, words = tf.split(request, [-1, _PUSH_NUMBERS * WORDS], num=2)
        numbers = _numbers(words)
        done = self.shards[group].update(self._optimizer, gradient, numbers[2], numbers[3])
        return self._count_and_reply([done], numbers[:2], group, "weights")

    def merge(self, request: Tensor, group: str) -> Tensor:
        """The change of each vector, then steps, episodes, its updates and the version before."""
        change, words = tf.split(request, [-1, _PUSH_NUMBERS * WORDS], num=2)
        numbers, shard = _numbers(words), self.shards[group]
        done = shard.merge(self._optimizer, tf.split(change, len(VECTORS)), numbers[2], numbers[3])
        return self._count_and_reply([done], numbers[:2], group, *shard.vectors)

    def pull(self, request: Tensor, group: str, *roles: str) -> Tensor:
        """Steps and episodes to count first."""
        return self._count_and_reply([], _numbers(request), group, *roles)

    def count(self, request: Tensor) -> Tensor:
        with tf.control_dependencies([add(self.counts, _numbers(request))]):
            return _words(self.status())

    def report(self, request: Tensor) -> Tensor:
        with tf.control_dependencies([self.reports.send(request)]):
            return _words(now())

    def merge_moments(self, request: Tensor) -> Tensor:
        """Unlike an addition, a merge reads before it writes, so workers take turns at it."""
        lock = tf.raw_ops.MutexLock(mutex=tf.raw_ops.MutexV2(shared_name="normalizers"))
        with tf.control_dependencies([lock]):
            shared = tf.reshape(read(self.normalizers), [-1, 3])
        result = tf.reshape(merged(shared, tf.reshape(_numbers(request), [-1, 3]), tf.stack), [-1])
        with tf.control_dependencies([assign(self.normalizers, result)]):
            released = tf.raw_ops.ConsumeMutexLock(mutex_lock=lock)
        with tf.control_dependencies([released]):
            return _words(result)

    def blend_statistics(self, request: Tensor) -> Tensor:
        """A task's statistics, then the share by which the run's are to move towards them."""
        own, share = request[:-1], request[-1]
        blended = (1 - share) * read(self.statistics) + share * own
        # Another task's blend may be lost, but the result always lies between sound values.
        with tf.control_dependencies([assign(self.statistics, blended)]):
            return tf.identity(blended)

    def read_untrained(self, request: Tensor, kind: str) -> Tensor:
        return read(getattr(self, kind))

    def publish(self, request: Tensor, roles: Sequence[Sequence[str]]) -> Tensor:
        """A vector for each group and role, then the target's step and each group's updates."""
        handles = [self.shards[group].vectors[role] for group, role in roles]
        counters = [shard.updates for shard in self.shards.values()]
        # Assigning alone would bring a variable back to life on a server that has lost it.
        with tf.control_dependencies([read(counters[0])]):
            sizes = [handle.op.get_attr("shape").dim[0].size for handle in handles]
            *vectors, words = tf.split(request, [*sizes, -1], num=len(sizes) + 1)
            target_step, *counts = tf.split(_numbers(words), len(counters) + 1)
            pairs = zip([*handles, *counters], [*vectors, *counts], strict=True)
            done = [assign(*pair) for pair in pairs]
            if self.is_first:
                done.append(assign(self.target_step, target_step))
        with tf.control_dependencies(done):
            return _words(self.status()) if self.is_first else tf.identity(words)

    def _count_and_reply(self, done: list[Any], counts: Tensor, group: str, *roles: str) -> Tensor:
        """Reply after the operations in `done`. Only the first server has the counters."""
        counted = [add(self.counts, counts)] if self.is_first else []
        with tf.control_dependencies(done + counted):
            return self._reply(group, *roles)

    def _reply(self, group: str, *roles: str) -> Tensor:
        """Vectors, then their version, and from the first server the status."""
        shard = self.shards[group]
        status = [self.status()] if self.is_first else []
        words = _words(tf.concat([read(shard.updates), *status], 0))
        # Read second, so that a vector is never older than the version that comes with it.
        with tf.control_dependencies([words]):
            return tf.concat([*(read(shard.vectors[role]) for role in roles), words], 0)


def now() -> Tensor:
    """The server's own clock, so that no two machines' clocks are ever compared."""
    return tf.reshape(tf.raw_ops.Timestamp(), [1])


def _numbers(words: Tensor) -> Tensor:
    return tf.bitcast(tf.reshape(words, [-1, WORDS]), tf.float64)


def _words(numbers: Tensor) -> Tensor:
    return tf.reshape(tf.bitcast(numbers, tf.float32), [-1])
