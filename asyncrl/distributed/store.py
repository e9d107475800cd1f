"""The parameter store: flat vectors sliced over the parameter servers, counters and reports."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed.holdings import WORDS, Holdings, now, with_numbers
from asyncrl.distributed.mailbox import Mailbox
from asyncrl.distributed.remote import Remote, assign, call_on, placeholder, read
from asyncrl.distributed.state import TARGET, GroupState, Reply, SharedState, Status

_STATUS_WORDS = 8 * WORDS


class ParameterStore:
    """One process's handle on the shared state. Each method is one round trip.

    The state is named by its epoch, and each restore begins a new one. So no call can mistake
    an empty server, or a later state, for the one that it was made for: it fails.
    """

    def __init__(
        self,
        remote: Remote,
        devices: Sequence[str],
        epoch: str,
        sizes: Mapping[str, int],
        targets: Mapping[str, float],
        optimizer: OptimizerSettings,
        normalizer_size: int = 0,
    ) -> None:
        """The first of the `devices` also holds the counters, the normalizers and the reports."""
        self.epoch = epoch
        self._remote = remote
        self._call = remote.call
        self._devices = devices
        self._optimizer = optimizer
        self._target_groups = list(targets)
        self._reports = Mailbox(remote, f"reports-{epoch}", devices[0])
        self._holdings = partial(Holdings, epoch, devices, sizes, targets, normalizer_size)
        with remote.graph.as_default():
            servers = [self._holdings(number) for number in range(len(devices))]
        self._first = servers[0]
        self._shards = {group: [server.shards[group] for server in servers] for group in sizes}

    def is_ready(self) -> bool:
        """Whether the master has restored this epoch's state, and every server still has it."""
        return all(self._call(self._build_is_ready))

    def abandon(self) -> None:
        self._remote.abandon()

    # For workers.

    def push(
        self,
        group: str,
        gradient: np.ndarray,
        version: Sequence[int],
        learning_rate: float,
        steps: int,
        episodes: int,
    ) -> Reply:
        """Apply a gradient of the weights that had this `version`, and add to the counters."""
        requests = [
            with_numbers([gradient[shard.part]], steps, episodes, learning_rate, seen)
            for shard, seen in zip(self._shards[group], version, strict=True)
        ]
        return _unpack(self._call(self._build_push, (group,), *requests))

    def pull(self, group: str, role: str = "weights", steps: int = 0, episodes: int = 0) -> Reply:
        """It also adds to the counters."""
        requests = [with_numbers([], steps, episodes) for _ in self._devices]
        return _unpack(self._call(self._build_pull, (group, role), *requests))

    def count(self, steps: int, episodes: int) -> Status:
        """Add to the counters without an update."""
        return _status(self._call(self._build_count, (), with_numbers([], steps, episodes))[0])

    def merge_moments(self, moments: np.ndarray) -> np.ndarray:
        """Merge these into the normalizers', and return the result. Both are flat."""
        reply = self._call(self._build_merge_moments, (), moments.view(np.float32))[0]
        return reply.view(np.float64)

    def sync_targets(self) -> Status:
        """Copy the weights to the target networks."""
        return _status(self._call(self._build_sync_targets)[0])

    def report(self, report: Mapping[str, Any]) -> None:
        self._reports.send(report)

    # For a central learner.

    def publish(self, groups: Mapping[str, GroupState], target_step: int) -> Status:
        """Replace every group's update count, and those of its vectors that are given."""
        roles = [(name, role) for name in self._shards for role in groups[name].vectors]
        counts = [target_step, *(groups[name].updates for name in self._shards)]
        requests = [
            with_numbers([groups[g].vectors[r][self._shards[g][i].part] for g, r in roles], *counts)
            for i in range(len(self._devices))
        ]
        key = tuple(f"{name}/{role}" for name, role in roles)
        return _status(self._call(self._build_publish, key, *requests)[0])

    # For the master.

    def restore(self, state: SharedState) -> Status:
        arrays = []
        for name, shards in self._shards.items():
            group = state.groups[name]
            for shard in shards:
                arrays += [group.vectors[role][shard.part] for role in shard.vectors]
                arrays.append(np.array([group.updates], np.float64))
        arrays.append(np.array([state.steps, state.episodes], np.float64))
        arrays += [np.array([state.target_step], np.float64), state.normalizers]
        self._call(self._build_restore, (), *arrays)
        return self.announce(state.seconds, stop=False)

    def announce(self, seconds: float, stop: bool) -> Status:
        """Tell the workers the training time, whether to stop, and that the master is alive."""
        control = np.array([seconds, stop], np.float64)
        return _status(self._call(self._build_announce, (), control)[0])

    def take_reports(self) -> list[Any]:
        return self._reports.take()

    def snapshot(self) -> SharedState:
        """A copy of everything. While workers push, its vectors may be an update apart."""
        values = iter(self._call(self._build_snapshot))
        status = _status(next(values))
        groups = {}
        for name, shards in self._shards.items():
            vectors = {
                role: np.concatenate([next(values) for _ in shards]) for role in shards[0].vectors
            }
            groups[name] = GroupState(vectors, int(next(values)[0]))
        return SharedState(
            groups, status.steps, status.episodes, status.target_step, status.seconds, next(values)
        )

    def discard(self) -> None:
        """Free whatever is left of this epoch."""
        self._call(self._build_discard)

    # The graphs behind those calls, each built when it is first needed.

    def _restored(self) -> list[Tensor]:
        shards = [shard for shards in self._shards.values() for shard in shards]
        sliced = [handle for s in shards for handle in (*s.vectors.values(), s.updates)]
        return [*sliced, self._first.counts, self._first.target_step, self._first.normalizers]

    def _served(self, serve: Callable[..., Tensor], *arguments: Any, servers: int = 0) -> Any:
        """A request for each server, or for the first few, and its reply."""

        def answer(number: int, request: Tensor) -> Tensor:
            return serve(self._holdings(number), request, *arguments)

        devices = self._devices[: servers or None]
        requests = [placeholder(tf.float32) for _ in devices]
        return requests, [
            call_on(device, partial(answer, i), requests[i]) for i, device in enumerate(devices)
        ]

    def _build_is_ready(self) -> Any:
        handles = [*self._restored(), self._first.control]
        return [], [tf.raw_ops.VarIsInitializedOp(resource=handle) for handle in handles]

    def _build_push(self, group: str) -> Any:
        return self._served(Holdings.push, group, self._optimizer)

    def _build_pull(self, group: str, role: str) -> Any:
        return self._served(Holdings.pull, group, role)

    def _build_publish(self, *key: str) -> Any:
        return self._served(Holdings.publish, [name.rsplit("/", 1) for name in key])

    def _build_count(self) -> Any:
        return self._served(Holdings.count, servers=1)

    def _build_merge_moments(self) -> Any:
        return self._served(Holdings.merge_moments, servers=1)

    def _build_sync_targets(self) -> Any:
        slices = [shard.vectors for group in self._target_groups for shard in self._shards[group]]
        copied = [assign(vectors[TARGET], read(vectors["weights"])) for vectors in slices]
        with tf.device(self._devices[0]), tf.control_dependencies(copied):
            stamped = assign(self._first.target_step, read(self._first.counts)[:1])
        with tf.control_dependencies([stamped]):
            return [], [self._first.status()]

    def _build_restore(self) -> Any:
        handles = self._restored()
        values = [placeholder(handle.op.get_attr("dtype")) for handle in handles]
        return values, [], [assign(*pair) for pair in zip(handles, values, strict=True)]

    def _build_announce(self) -> Any:
        control = placeholder(tf.float64)
        with tf.device(self._devices[0]):
            announced = assign(self._first.control, tf.concat([control, now()], 0))
        with tf.control_dependencies([announced]):
            return [control], [self._first.status()]

    def _build_snapshot(self) -> Any:
        values = [self._first.status()]
        for shards in self._shards.values():
            values += [read(shard.vectors[role]) for role in shards[0].vectors for shard in shards]
            values.append(read(shards[0].updates))
        return [], [*values, read(self._first.normalizers)]

    def _build_discard(self) -> Any:
        handles = [*self._restored(), self._first.control, self._reports.handle]
        return [], [], [tf.raw_ops.DestroyResourceOp(resource=handle) for handle in handles]


def _status(values: np.ndarray) -> Status:
    *counters, seconds, stop, announced_at, clock = values.view(np.float64).tolist()
    steps, episodes, updates, target_step = map(int, counters)
    return Status(steps, episodes, updates, target_step, seconds, bool(stop), clock - announced_at)


def _unpack(replies: Sequence[np.ndarray]) -> Reply:
    first, *others = replies
    status = _status(first[-_STATUS_WORDS:])
    versioned = [first[:-_STATUS_WORDS], *others]
    version = tuple(int(part[-WORDS:].view(np.float64)[0]) for part in versioned)
    slices = [part[:-WORDS] for part in versioned]
    return Reply(np.concatenate(slices) if others else slices[0], version, status)
