"""The parameter store: flat vectors, counters and a report queue on the parameter server."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from asyncrl.backend.calls import Call, bind
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed.cluster import PS
from asyncrl.distributed.optimizers import apply_gradient
from asyncrl.distributed.state import TARGET, VECTORS, GroupState, SharedState, Status

_REPORT_CAPACITY = 4096
_STATUS_WORDS = 2 * len(Status._fields)
_HEADER_WORDS = 3
_ATTEMPTS = 5
_MISTAKEN_FOR_A_REPEAT = re.compile(r"The same Run\w+ \(\w+\) request was received twice")


class ParameterStore:
    """One process's handle on the shared state. Each method is one round trip.

    Every tensor that crosses between tasks is a request of its own, so a push travels as one
    vector with its counts and learning rate behind it, and comes back as one with the status.
    That also makes it atomic: a worker that dies half-way has counted and applied nothing.
    """

    def __init__(
        self,
        session: Any,
        run_id: str,
        sizes: Mapping[str, int],
        target_groups: Collection[str],
        optimizer: OptimizerSettings,
        device: str = PS.device,
    ) -> None:
        self._session = session
        self._run_id = run_id
        self._device = device
        self._optimizer = optimizer
        self._target_groups = list(target_groups)
        self._calls: dict[tuple[Any, ...], Call] = {}
        with session.graph.as_default(), tf.device(device):
            self._vectors = {
                group: {
                    name: self._variable(f"{group}/{name}", tf.float32, size)
                    for name in (*VECTORS, *([TARGET] if group in target_groups else []))
                }
                for group, size in sizes.items()
            }
            self._updates = {g: self._variable(f"{g}/updates", tf.float64, 1) for g in sizes}
            self._counts = self._variable("steps_and_episodes", tf.float64, 2)
            self._target_step = self._variable("target_step", tf.float64, 1)
            self._control = self._variable("seconds_and_stop", tf.float64, 2)
            self._reports = tf.raw_ops.FIFOQueueV2(
                component_types=[tf.string],
                shapes=[[]],
                capacity=_REPORT_CAPACITY,
                shared_name=f"reports-{run_id}",
            )

    # For workers.

    def is_ready(self) -> bool:
        """Whether the master has initialized or restored the state."""
        return bool(self._call(self._build_is_ready)()[0])

    def push(
        self, group: str, gradient: np.ndarray, learning_rate: float, steps: int, episodes: int
    ) -> tuple[np.ndarray, Status]:
        """Apply a gradient and add to the counters. Returns the group's fresh weights."""
        request = np.concatenate([gradient, (steps, episodes, learning_rate)], dtype=np.float32)
        return _unpack(self._call(self._build_push, group)(request)[0])

    def pull(self, group: str, vector: str = "weights") -> tuple[np.ndarray, Status]:
        return _unpack(self._call(self._build_pull, group, vector)()[0])

    def count(self, steps: int, episodes: int) -> Status:
        """Add to the counters without an update."""
        return _status(self._call(self._build_count)(np.array([steps, episodes], np.float64))[0])

    def sync_targets(self) -> Status:
        """Copy the weights to the target networks."""
        return _status(self._call(self._build_sync_targets)()[0])

    def report(self, report: Mapping[str, Any]) -> None:
        self._call(self._build_report)(np.array(json.dumps(report).encode(), object))

    # For the master.

    def restore(self, state: SharedState) -> None:
        arrays = [
            state.groups[group].vectors[name]
            for group, variables in self._vectors.items()
            for name in variables
        ]
        counters = [[state.groups[group].updates] for group in self._updates]
        counters += [[state.steps, state.episodes], [state.target_step]]
        self._call(self._build_restore)(*arrays, *(np.array(c, np.float64) for c in counters))
        self.announce(state.seconds, stop=False)

    def announce(self, seconds: float, stop: bool) -> Status:
        """Tell the workers the training time, and whether to stop."""
        return _status(self._call(self._build_announce)(np.array([seconds, stop], np.float64))[0])

    def take_reports(self) -> list[Any]:
        return [json.loads(text) for text in self._call(self._build_take_reports)()[0]]

    def snapshot(self) -> SharedState:
        """A copy of everything. While workers push, its vectors may be an update apart."""
        values = iter(self._call(self._build_snapshot)())
        status = _status(next(values))
        groups = {
            group: GroupState({name: next(values) for name in variables}, int(next(values)[0]))
            for group, variables in self._vectors.items()
        }
        return SharedState(
            groups, status.steps, status.episodes, status.target_step, status.seconds
        )

    # The graphs behind those calls, each built when it is first needed.

    def _call(self, build: Any, *arguments: str) -> Call:
        key = (build.__name__, *arguments)
        if key not in self._calls:
            with self._session.graph.as_default(), tf.device(self._device):
                call = bind(self._session, *build(*arguments))
            self._calls[key] = partial(_with_fresh_request_ids, call)
        return self._calls[key]

    def _variable(self, name: str, dtype: Any, size: int) -> Tensor:
        return tf.raw_ops.VarHandleOp(
            dtype=dtype, shape=[size], shared_name=f"{self._run_id}/{name}"
        )

    def _read_status(self) -> Tensor:
        updates = tf.add_n([_read(variable) for variable in self._updates.values()])
        return tf.concat(
            [_read(self._counts), updates, _read(self._target_step), _read(self._control)], 0
        )

    def _reply(self, group: str, vector: str) -> Tensor:
        status = tf.reshape(tf.bitcast(self._read_status(), tf.float32), [-1])
        # Read second, so that a vector is never older than the version that comes with it.
        with tf.control_dependencies([status]):
            return tf.concat([_read(self._vectors[group][vector]), status], 0)

    def _build_is_ready(self) -> Any:
        return [], [tf.raw_ops.VarIsInitializedOp(resource=self._control)]

    def _build_push(self, group: str) -> Any:
        request = _input(tf.float32)
        gradient, counts, rate = tf.split(request, [-1, _HEADER_WORDS - 1, 1], num=3)
        with tf.control_dependencies([gradient]):
            counted = [
                _add(self._counts, tf.cast(counts, tf.float64)),
                _add(self._updates[group], tf.ones([1], tf.float64)),
            ]
        with tf.control_dependencies(counted):
            number = tf.cast(_read(self._updates[group])[0], tf.float32)
        update = apply_gradient(self._optimizer, self._vectors[group], gradient, rate[0], number)
        with tf.control_dependencies([update, *counted]):
            return [request], [self._reply(group, "weights")]

    def _build_pull(self, group: str, vector: str) -> Any:
        return [], [self._reply(group, vector)]

    def _build_count(self) -> Any:
        counts = _input(tf.float64)
        with tf.control_dependencies([_add(self._counts, counts)]):
            return [counts], [self._read_status()]

    def _build_sync_targets(self) -> Any:
        groups = [self._vectors[group] for group in self._target_groups]
        with tf.control_dependencies([_assign(g[TARGET], _read(g["weights"])) for g in groups]):
            stamped = _assign(self._target_step, _read(self._counts)[:1])
        with tf.control_dependencies([stamped]):
            return [], [self._read_status()]

    def _build_report(self) -> Any:
        text = _input(tf.string)
        return [text], [], [tf.raw_ops.QueueEnqueueV2(handle=self._reports, components=[text])]

    def _build_restore(self) -> Any:
        variables = [v for group in self._vectors.values() for v in group.values()]
        variables += [*self._updates.values(), self._counts, self._target_step]
        values = [_input(variable.op.get_attr("dtype")) for variable in variables]
        return values, [], [_assign(*pair) for pair in zip(variables, values, strict=True)]

    def _build_announce(self) -> Any:
        control = _input(tf.float64)
        with tf.control_dependencies([_assign(self._control, control)]):
            return [control], [self._read_status()]

    def _build_take_reports(self) -> Any:
        waiting = tf.raw_ops.QueueSizeV2(handle=self._reports)
        return [], tf.raw_ops.QueueDequeueManyV2(
            handle=self._reports, n=waiting, component_types=[tf.string]
        )

    def _build_snapshot(self) -> Any:
        values = [self._read_status()]
        for group, variables in self._vectors.items():
            values += [_read(v) for v in (*variables.values(), self._updates[group])]
        return [], values


def _with_fresh_request_ids(call: Call, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    """Make a call, again if a server mistook it for one that it had already seen.

    TensorFlow draws each request's id in a new thread from a 32-bit seed, and a server refuses any
    of its last 100,000 ids: so one call in 43,000 is refused by chance, before any of it has run.
    """
    for _ in range(_ATTEMPTS - 1):
        try:
            return call(*arrays)
        except tf.errors.OpError as error:
            if not _MISTAKEN_FOR_A_REPEAT.search(error.message):
                raise
    return call(*arrays)


def _input(dtype: Any) -> Tensor:
    return tf.compat.v1.placeholder(dtype)


def _read(variable: Tensor) -> Tensor:
    return tf.raw_ops.ReadVariableOp(resource=variable, dtype=variable.op.get_attr("dtype"))


def _assign(variable: Tensor, value: Tensor) -> Any:
    return tf.raw_ops.AssignVariableOp(resource=variable, value=value)


def _add(variable: Tensor, value: Tensor) -> Any:
    return tf.raw_ops.AssignAddVariableOp(resource=variable, value=value)


def _status(values: np.ndarray) -> Status:
    steps, episodes, updates, target_step, seconds, stop = values.tolist()
    return Status(int(steps), int(episodes), int(updates), int(target_step), seconds, bool(stop))


def _unpack(reply: np.ndarray) -> tuple[np.ndarray, Status]:
    return reply[:-_STATUS_WORDS], _status(reply[-_STATUS_WORDS:].view(np.float64))
