"""The parameter store: flat vectors sliced over the parameter servers, counters and reports."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, tf
from asyncrl.backend.resources import assign, placeholder, read
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.messages import Report
from asyncrl.distributed.ps_ops import WORDS, ServerState, StoreSpec, now, with_numbers
from asyncrl.distributed.queues import to_json_tensor
from asyncrl.distributed.rpc import UNGUARDED, Session, call_on
from asyncrl.distributed.server import open_session
from asyncrl.learning.state import TARGET, GroupState, Reply, SharedState, Status

_STATUS_WORDS = 9 * WORDS


class ParameterStore:
    """One process's handle on the shared state. Each method is one round trip.

    The state is named by its generation, and each restore begins a new one. So a call fails if it
    meets an empty server or a later state.
    """

    def __init__(
        self, session: Session, devices: Sequence[str], generation: str, spec: StoreSpec
    ) -> None:
        self.generation = generation
        self.abandon = session.abandon
        self._call = session.call
        self._devices, self._spec = devices, spec
        self.frozen = cache(partial(self._untrained, "frozen"))
        """Gives the frozen weights, which travel only once."""
        self._target_groups = list(spec.targets)
        self._state_of = partial(ServerState, generation, devices, spec)
        with session.graph.as_default():
            servers = [self._state_of(number) for number in range(len(devices))]
        self._first = servers[0]
        self._shards = {group: [x.shards[group] for x in servers] for group in spec.sizes}

    def is_ready(self) -> bool:
        """Whether the master has restored this generation, and every server still has it."""
        return all(self._call(self._build_is_ready))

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
        return _unpack(self._request(ServerState.push, requests, group))

    def pull(self, group: str, role: str = "weights", steps: int = 0, episodes: int = 0) -> Reply:
        """Fetch one vector of a group, and add to the counters."""
        requests = [with_numbers([], steps, episodes) for _ in self._devices]
        return _unpack(self._request(ServerState.pull, requests, group, role))

    def merge(
        self,
        group: str,
        change: Sequence[np.ndarray],
        version: Sequence[int],
        updates: int,
        steps: int,
        episodes: int,
    ) -> Reply:
        """Add the change that local updates have made to this `version`. Replies as `pull_all`."""
        requests = [
            with_numbers([x[shard.part] for x in change], steps, episodes, updates, seen)
            for shard, seen in zip(self._shards[group], version, strict=True)
        ]
        rows = len(self._shards[group][0].vectors)
        return _unpack(self._request(ServerState.merge, requests, group), rows)

    def pull_all(self, group: str, steps: int = 0, episodes: int = 0) -> Reply:
        """The reply has a row for each of the `VECTORS`, and one for any target."""
        requests = [with_numbers([], steps, episodes) for _ in self._devices]
        roles = self._shards[group][0].vectors
        return _unpack(self._request(ServerState.pull, requests, group, *roles), len(roles))

    def count(self, steps: int, episodes: int) -> Status:
        """Add to the counters without an update."""
        return _status(self._request(ServerState.count, [with_numbers([], steps, episodes)])[0])

    def merge_moments(self, moments: np.ndarray) -> np.ndarray:
        """Merge these into the normalizers', and return the result. Both are flat."""
        return self._request(ServerState.merge_moments, [moments.view(np.float32)])[0].view(
            np.float64
        )

    def blend_statistics(self, statistics: np.ndarray, share: float) -> np.ndarray:
        """Move the networks' shared statistics towards these by a share. Returns the result."""
        request = np.concatenate([statistics, [share]], dtype=np.float32)
        return self._request(ServerState.blend_statistics, [request])[0]

    def statistics(self) -> np.ndarray:
        return self._untrained("statistics")

    def sync_targets(self) -> Status:
        """Copy the weights to the target networks."""
        return _status(self._call(self._build_sync_targets)[0])

    def report(self, report: Report) -> None:
        self._request(ServerState.report, [to_json_tensor(report)])

    # For a central learner.

    def publish(self, groups: Mapping[str, GroupState], target_step: int) -> Status:
        """Replace every group's update count, and those of its vectors that are given."""
        roles = tuple((name, role) for name in self._shards for role in groups[name].vectors)
        counts = [target_step, *(groups[name].updates for name in self._shards)]
        requests = [
            with_numbers([groups[g].vectors[r][self._shards[g][i].part] for g, r in roles], *counts)
            for i in range(len(self._devices))
        ]
        return _status(self._request(ServerState.publish, requests, roles)[0])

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
        arrays += [state.frozen, state.statistics]
        self._call(self._build_restore, (), *arrays)
        self.frozen.cache_clear()
        return self.heartbeat(state.seconds, stop=False)

    def heartbeat(self, seconds: float, stop: bool, commands: int = 0) -> Status:
        """Tell the tasks the training time, whether to stop, and that the master is alive."""
        control = np.array([seconds, stop, commands], np.float64)
        return _status(self._call(self._build_heartbeat, (), control)[0])

    def take_reports(self) -> list[Report]:
        return [Report(*json.loads(text)) for text in self._call(self._build_take_reports)[0]]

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
        counters = (status.steps, status.episodes, status.target_step, status.seconds)
        return SharedState(groups, *counters, next(values), self.frozen(), self.statistics())

    def discard(self) -> None:
        """Free whatever is left of this generation."""
        self._call(self._build_discard)

    # The graphs behind those calls, each built when it is first needed.

    def _restored(self) -> list[Tensor]:
        shards = [shard for shards in self._shards.values() for shard in shards]
        sliced = [handle for s in shards for handle in (*s.vectors.values(), s.updates)]
        first = self._first
        whole = [first.counts, first.target_step, first.normalizers, first.frozen, first.statistics]
        return sliced + whole

    def _untrained(self, kind: str) -> np.ndarray:
        if not getattr(self._spec, f"{kind}_size"):
            return np.zeros(0, np.float32)
        return self._request(ServerState.read_untrained, [np.zeros(1, np.float32)], kind)[0]

    def _request(self, serve: Callable[..., Tensor], requests: list[np.ndarray], *key: Any) -> Any:
        """Run a method of `ServerState` on as many servers as there are requests."""
        kind = "string" if requests[0].dtype.hasobject else "float32"
        return self._call(self._build_request, (serve, len(requests), kind, *key), *requests)

    def _build_request(self, serve: Callable[..., Tensor], count: int, kind: Any, *key: Any) -> Any:
        def answer(number: int, request: Tensor) -> Tensor:
            return serve(self._state_of(number), request, *key)

        requests = [placeholder(kind, [None]) for _ in range(count)]
        return requests, [
            call_on(self._devices[i], partial(answer, i), x) for i, x in enumerate(requests)
        ]

    def _build_is_ready(self) -> Any:
        handles = [*self._restored(), self._first.control]
        return [], [tf.raw_ops.VarIsInitializedOp(resource=handle) for handle in handles]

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

    def _build_heartbeat(self) -> Any:
        control = placeholder(tf.float64)
        with tf.device(self._devices[0]):
            announced = assign(self._first.control, tf.concat([control, now()], 0))
        with tf.control_dependencies([announced]):
            return [control], [self._first.status()]

    def _build_take_reports(self) -> Any:
        return [], self._first.reports.take_all()

    def _build_snapshot(self) -> Any:
        values = [self._first.status()]
        for shards in self._shards.values():
            values += [read(shard.vectors[role]) for role in shards[0].vectors for shard in shards]
            values.append(read(shards[0].updates))
        return [], [*values, read(self._first.normalizers)]

    def _build_discard(self) -> Any:
        handles = [*self._restored(), self._first.control, self._first.reports.handle]
        return [], [], [tf.raw_ops.DestroyResourceOp(resource=handle) for handle in handles]


def _status(values: np.ndarray) -> Status:
    *counters, seconds, stop, commands, announced_at, clock = values.view(np.float64).tolist()
    steps, episodes, updates, target_step = map(int, counters)
    age = clock - announced_at
    return Status(steps, episodes, updates, target_step, seconds, bool(stop), age, int(commands))


def _unpack(replies: Sequence[np.ndarray], *rows: int) -> Reply:
    first, *others = replies
    status = _status(first[-_STATUS_WORDS:])
    versioned = [first[:-_STATUS_WORDS], *others]
    version = tuple(int(part[-WORDS:].view(np.float64)[0]) for part in versioned)
    slices = [
        part[:-WORDS].reshape(*rows, (len(part) - WORDS) // math.prod(rows)) for part in versioned
    ]
    return Reply(np.concatenate(slices, -1) if others else slices[0], version, status)


def open_store(
    cluster: Cluster, through: Task, generation: str, spec: StoreSpec, guard: Any = UNGUARDED
) -> ParameterStore:
    """Its session is on the server of `through`: a worker's own, or for the master a `ps`."""
    servers = cluster.tasks("ps")
    session = open_session(cluster, through, servers, spec.call_seconds, guard)
    return ParameterStore(session, [task.device for task in servers], generation, spec)
