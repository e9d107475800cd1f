"""The parameter store: flat vectors sliced over the parameter servers, counters and reports."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed.mailbox import Mailbox
from asyncrl.distributed.remote import Remote, add, assign, placeholder, read, variable
from asyncrl.distributed.shard import Shard
from asyncrl.distributed.state import TARGET, GroupState, Reply, SharedState, Status

_HEADER_NUMBERS = 4
_STATUS_NUMBERS = 8
_WORDS = 2
"""The float32 words that carry the bits of one float64."""


class ParameterStore:
    """One process's handle on the shared state. Each method is one round trip.

    Every tensor that crosses between tasks is a request of its own, so a push travels to each
    server as one vector with its counts and learning rate behind it, and comes back as one.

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
        filter_size: int = 0,
    ) -> None:
        """The first of the `devices` also holds the counters, the filters and the reports."""
        self.epoch = epoch
        self._remote = remote
        self._call = remote.call
        self._devices = devices
        self._first = devices[0]
        self._optimizer = optimizer
        self._target_groups = list(targets)
        self._reports = Mailbox(remote, f"reports-{epoch}", self._first)
        self._shards: dict[str, list[Shard]] = {}
        with remote.graph.as_default(), tf.device(self._first):
            for group, size in sizes.items():
                edges = [size * i // len(devices) for i in range(len(devices) + 1)]
                self._shards[group] = [
                    Shard(f"{epoch}/{group}/{i}", slice(*ends), devices[i], targets.get(group))
                    for i, ends in enumerate(pairwise(edges))
                ]
            self._counts = variable(f"{epoch}/steps_and_episodes", tf.float64, [2])
            self._target_step = variable(f"{epoch}/target_step", tf.float64, [1])
            self._filters = variable(f"{epoch}/filters", tf.float64, [filter_size])
            self._control = variable(f"{epoch}/seconds_stop_and_stamp", tf.float64, [3])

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
        requests = []
        for shard, seen in zip(self._shards[group], version, strict=True):
            header = np.array([steps, episodes, learning_rate, seen], np.float64)
            requests.append(np.concatenate([gradient[shard.part], header.view(np.float32)]))
        return _unpack(self._call(self._build_push, (group,), *requests))

    def pull(self, group: str, role: str = "weights") -> Reply:
        return _unpack(self._call(self._build_pull, (group, role)))

    def count_and_pull(self, group: str, steps: int, episodes: int) -> Reply:
        counts = np.array([steps, episodes], np.float64)
        return _unpack(self._call(self._build_count_and_pull, (group,), counts))

    def count(self, steps: int, episodes: int) -> Status:
        """Add to the counters without an update."""
        counts = np.array([steps, episodes], np.float64)
        return _status(self._call(self._build_count, (), counts)[0])

    def add_to_filters(self, sums: np.ndarray) -> np.ndarray:
        """Returns the totals."""
        return self._call(self._build_add_to_filters, (), sums)[0]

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
        header = np.array(counts, np.float64).view(np.float32)
        requests = [
            np.concatenate(
                [*(groups[g].vectors[role][self._shards[g][i].part] for g, role in roles), header]
            )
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
        arrays += [np.array([state.target_step], np.float64), state.filters]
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
        return [*sliced, self._counts, self._target_step, self._filters]

    def _read_status(self) -> Tensor:
        with tf.device(self._first):
            updates = tf.add_n([read(shards[0].updates) for shards in self._shards.values()])
            counters = [read(self._counts), updates, read(self._target_step), read(self._control)]
            return tf.concat([*counters, _now()], 0)

    def _reply(self, group: str, shard: Shard, role: str) -> Tensor:
        status = [self._read_status()] if shard is self._shards[group][0] else []
        return shard.reply(role, *status)

    def _build_is_ready(self) -> Any:
        handles = [*self._restored(), self._control]
        return [], [tf.raw_ops.VarIsInitializedOp(resource=handle) for handle in handles]

    def _build_push(self, group: str) -> Any:
        requests: list[Tensor] = []
        replies: list[Tensor] = []
        for shard in self._shards[group]:
            with tf.device(shard.device):
                requests.append(placeholder(tf.float32))
                gradient, words = tf.split(requests[-1], [-1, _HEADER_NUMBERS * _WORDS], num=2)
                header = tf.bitcast(tf.reshape(words, [-1, _WORDS]), tf.float64)
                done = [shard.update(self._optimizer, gradient, header[2], header[3])]
                if not replies:
                    done.append(add(self._counts, header[:2]))
                with tf.control_dependencies(done):
                    replies.append(self._reply(group, shard, "weights"))
        return requests, replies

    def _build_pull(self, group: str, role: str) -> Any:
        replies = []
        for shard in self._shards[group]:
            with tf.device(shard.device):
                replies.append(self._reply(group, shard, role))
        return [], replies

    def _build_count_and_pull(self, group: str) -> Any:
        counts = placeholder(tf.float64)
        counted, replies = add(self._counts, counts), []
        for number, shard in enumerate(self._shards[group]):
            with tf.device(shard.device), tf.control_dependencies([] if number else [counted]):
                replies.append(self._reply(group, shard, "weights"))
        return [counts], replies

    def _build_publish(self, *key: str) -> Any:
        requests, done = [], []
        for i, device in enumerate(self._devices):
            shards = {name: shards[i] for name, shards in self._shards.items()}
            handles = [shards[g].vectors[role] for g, _, role in (k.rpartition("/") for k in key)]
            counters = [shard.updates for shard in shards.values()]
            requests.append(placeholder(tf.float32))
            # Assigning alone would bring a variable back to life on a server that has lost it.
            with tf.device(device), tf.control_dependencies([read(counters[0])]):
                sizes = [handle.op.get_attr("shape").dim[0].size for handle in handles]
                *vectors, words = tf.split(requests[-1], [*sizes, -1], num=len(sizes) + 1)
                header = tf.bitcast(tf.reshape(words, [-1, 1, _WORDS]), tf.float64)
                counts = tf.unstack(header, len(counters) + 1)
                pairs = zip([*handles, *counters], [*vectors, *counts[1:]], strict=True)
                done.append([assign(*pair) for pair in pairs])
                if device == self._first:
                    done[-1].append(assign(self._target_step, counts[0]))
        with tf.control_dependencies(done[0]):
            return requests, [self._read_status()], tf.nest.flatten(done[1:])

    def _build_count(self) -> Any:
        counts = placeholder(tf.float64)
        with tf.control_dependencies([add(self._counts, counts)]):
            return [counts], [self._read_status()]

    def _build_add_to_filters(self) -> Any:
        sums = placeholder(tf.float64)
        with tf.control_dependencies([add(self._filters, sums)]):
            return [sums], [read(self._filters)]

    def _build_sync_targets(self) -> Any:
        slices = [shard.vectors for group in self._target_groups for shard in self._shards[group]]
        copied = [assign(vectors[TARGET], read(vectors["weights"])) for vectors in slices]
        with tf.device(self._first), tf.control_dependencies(copied):
            stamped = assign(self._target_step, read(self._counts)[:1])
        with tf.control_dependencies([stamped]):
            return [], [self._read_status()]

    def _build_restore(self) -> Any:
        handles = self._restored()
        values = [placeholder(handle.op.get_attr("dtype")) for handle in handles]
        return values, [], [assign(*pair) for pair in zip(handles, values, strict=True)]

    def _build_announce(self) -> Any:
        control = placeholder(tf.float64)
        with tf.device(self._first):
            announced = assign(self._control, tf.concat([control, _now()], 0))
        with tf.control_dependencies([announced]):
            return [control], [self._read_status()]

    def _build_snapshot(self) -> Any:
        values = [self._read_status()]
        for shards in self._shards.values():
            values += [read(shard.vectors[role]) for role in shards[0].vectors for shard in shards]
            values.append(read(shards[0].updates))
        return [], [*values, read(self._filters)]

    def _build_discard(self) -> Any:
        handles = [*self._restored(), self._control, self._reports.handle]
        return [], [], [tf.raw_ops.DestroyResourceOp(resource=handle) for handle in handles]


def _now() -> Tensor:
    """The server's own clock, so that no two machines' clocks are ever compared."""
    return tf.reshape(tf.raw_ops.Timestamp(), [1])


def _status(values: np.ndarray) -> Status:
    *counters, seconds, stop, announced_at, now = values.tolist()
    steps, episodes, updates, target_step = map(int, counters)
    return Status(steps, episodes, updates, target_step, seconds, bool(stop), now - announced_at)


def _unpack(replies: Sequence[np.ndarray]) -> Reply:
    first, *others = replies
    status = _status(first[-_STATUS_NUMBERS * _WORDS :].view(np.float64))
    versioned = [first[: -_STATUS_NUMBERS * _WORDS], *others]
    version = tuple(int(part[-_WORDS:].view(np.float64)[0]) for part in versioned)
    slices = [part[:-_WORDS] for part in versioned]
    return Reply(np.concatenate(slices) if others else slices[0], version, status)
