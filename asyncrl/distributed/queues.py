"""Bounded queues on a server: one kind for control messages, and one for rollouts."""

import json
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.backend.framework import Tensor, tf
from asyncrl.backend.resources import placeholder
from asyncrl.distributed.rpc import Session, Unreachable

_MESSAGE_CAPACITY = 16_384
_RACING_SENDERS = 1024
_LENGTH_BYTES = 8
_ALIGNMENT = 16


def to_json_tensor(content: Any) -> np.ndarray:
    return np.array([json.dumps(content).encode()], object)


class MessageQueue:
    """Operations on a queue that neither side waits for. A full one drops new messages."""

    def __init__(self, name: str) -> None:
        self.handle = _queue(name, _MESSAGE_CAPACITY + _RACING_SENDERS)

    def send(self, messages: Tensor) -> Any:
        room = tf.cast(tf.raw_ops.QueueSizeV2(handle=self.handle) < _MESSAGE_CAPACITY, tf.int32)
        return tf.raw_ops.QueueEnqueueManyV2(handle=self.handle, components=[messages[:room]])

    def take_all(self) -> list[Tensor]:
        with tf.device(self.handle.device):
            size = tf.raw_ops.QueueSizeV2(handle=self.handle)
            return tf.raw_ops.QueueDequeueManyV2(
                handle=self.handle, n=size, component_types=[tf.string]
            )


class RolloutQueue:
    """From the actors to the learner. Its session is on the learner, so data travels once."""

    def __init__(self, session: Session, generation: str, capacity: int) -> None:
        """Senders must check the `size` first, because a call blocks at the `capacity`."""
        self._session = session
        with session.graph.as_default():
            # One more place is for the empty batch that wakes the receiver.
            self._handle = _queue(f"rollouts-{generation}", capacity + 1)

    def size(self) -> int:
        return int(self._session.call(self._build_size)[0])

    def send(self, content: Any) -> int:
        """Returns how many batches are waiting."""
        batch = np.array(serialize(content), object)
        return int(self._session.call(self._build_send, (), batch)[0])

    def discard(self) -> None:
        self._session.call(self._build_discard)

    def close(self) -> None:
        self._session.abandon()

    @contextmanager
    def receiving(self) -> Iterator[Callable[[], Any]]:
        """Gives a function that waits for the next batch, or after a moment returns None.

        A call that timed out could lose a batch, so a thread ends the wait with an empty one.
        """
        over = threading.Event()

        def keep_waking() -> None:
            while not over.wait(timeouts.MASTER_TICK):
                with suppress(Unreachable):
                    self._session.call(self._build_wake)

        def take() -> Any:
            batch = bytes(self._session.call(self._build_take)[0])
            return deserialize(batch) if batch else None

        self._session.call(self._build_wake)  # Its graph is built before any call can block.
        threading.Thread(target=keep_waking, daemon=True).start()
        try:
            yield take
        finally:
            over.set()

    def _size(self) -> Tensor:
        return tf.raw_ops.QueueSizeV2(handle=self._handle)

    def _build_size(self) -> Any:
        return [], [self._size()]

    def _build_send(self) -> Any:
        batch = placeholder(tf.string)
        sent = tf.raw_ops.QueueEnqueueV2(handle=self._handle, components=[batch])
        with tf.control_dependencies([sent]):
            return [batch], [self._size()]

    def _build_wake(self) -> Any:
        blanks = tf.fill([tf.cast(tf.equal(self._size(), 0), tf.int32)], "")
        return [], [], [tf.raw_ops.QueueEnqueueManyV2(handle=self._handle, components=[blanks])]

    def _build_discard(self) -> Any:
        return [], [], [tf.raw_ops.DestroyResourceOp(resource=self._handle)]

    def _build_take(self) -> Any:
        return [], tf.raw_ops.QueueDequeueV2(handle=self._handle, component_types=[tf.string])


def _queue(name: str, capacity: int) -> Tensor:
    return tf.raw_ops.FIFOQueueV2(
        component_types=[tf.string], shapes=[[]], capacity=capacity, shared_name=name
    )


def serialize(content: Any) -> bytes:
    """Nested arrays and JSON values as a JSON header, followed by the arrays' own bytes."""
    blocks: list[Any] = []
    size = 0

    def describe(array: np.ndarray) -> dict[str, Any]:
        nonlocal size
        start, padding = size, -array.nbytes % _ALIGNMENT
        blocks.extend([np.ascontiguousarray(array).reshape(-1).view(np.uint8), bytes(padding)])
        size += array.nbytes + padding
        return {"": [array.dtype.str, array.shape, start]}

    header = json.dumps(content, default=describe).encode()
    header += b" " * (-(_LENGTH_BYTES + len(header)) % _ALIGNMENT)
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, *blocks])


def deserialize(data: bytes) -> Any:
    """Tuples come back as lists, and the arrays are read-only views."""
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")

    def revive(entries: dict[str, Any]) -> Any:
        if "" not in entries:
            return entries
        dtype, shape, start = entries[""]
        return np.frombuffer(data, dtype, math.prod(shape), end + start).reshape(shape)

    return json.loads(data[_LENGTH_BYTES:end], object_hook=revive)
