"""Bounded queues on a server: one kind for control messages, and one for rollouts."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.backend.framework import Tensor, tf
from asyncrl.backend.resources import placeholder
from asyncrl.distributed.rpc import Session, Unreachable
from asyncrl.rl.serialization import deserialize, serialize

_MESSAGE_CAPACITY = 16_384
_RACING_SENDERS = 1024


def to_json_tensor(content: Any) -> np.ndarray:
    return np.array([json.dumps(content).encode()], object)


class MessageQueue:
    """Operations on a queue that neither side waits for. A full one drops new messages."""

    def __init__(self, name: str, capacity: int = _MESSAGE_CAPACITY) -> None:
        self.handle, self._capacity = _queue(name, capacity + _RACING_SENDERS), capacity

    def send(self, messages: Tensor) -> Any:
        room = tf.cast(tf.raw_ops.QueueSizeV2(handle=self.handle) < self._capacity, tf.int32)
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
