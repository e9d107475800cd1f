"""Calls to other tasks. Each is built once, and can only fail as `Unreachable`."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from asyncrl.backend.calls import Call, bind, session_config
from asyncrl.backend.framework import Tensor, tf
from asyncrl.distributed.transport import SILENT

_ATTEMPTS = 5
_MISTAKEN_FOR_A_REPEAT = re.compile(r"The same Run\w+ \(\w+\) request was received twice")
UNGUARDED = nullcontext()
_open: set["Session"] = set()
"""Kept from the garbage collector, which would release each call at a server that may be gone."""


class Unreachable(Exception):
    """A task is gone, cut off, or has come back without what it held."""

    def __init__(self, why: str, whom: str = "the parameter server") -> None:
        super().__init__(f"{whom}: {why}")
        self.whom, self.why = whom, why


class Session:
    """A session, and the calls made in it so far. After a failure, open a new one."""

    def __init__(self, session: Any, guard: AbstractContextManager[Any] = UNGUARDED) -> None:
        """Each call runs inside `guard`: TensorFlow's own timeouts miss some waits."""
        self.graph = session.graph
        self._session = session
        self._guard = guard
        self._calls: dict[tuple[Any, ...], Call] = {}
        self._building = threading.Lock()
        _open.add(self)

    def call(
        self, build: Callable[..., Any], key: tuple[Any, ...] = (), *arrays: np.ndarray
    ) -> Sequence[np.ndarray]:
        """Run the graph of `build(*key)`, which gives the arguments of `bind`."""
        name = (build.__name__, *key)
        try:
            with self._guard:
                if name not in self._calls:
                    with self._building, self.graph.as_default():
                        self._calls[name] = bind(self._session, *build(*key))
                return _with_fresh_request_ids(self._calls[name], arrays)
        except tf.errors.OpError as error:
            raise Unreachable(_gist(error)) from None

    def abandon(self) -> None:
        """Free what the server keeps for this session, without waiting for one that is gone."""

        def close() -> None:
            with suppress(tf.errors.OpError):
                self._session.close()
            _open.discard(self)

        threading.Thread(target=close, daemon=True).start()


class LocalSession(Session):
    """A session in this process, in place of the servers. It outlasts each of its users."""

    def __init__(self) -> None:
        super().__init__(tf.compat.v1.Session(graph=tf.Graph(), config=session_config()))
        _open.discard(self)  # No server is involved, so it may be collected.

    def abandon(self) -> None:
        pass


def _with_fresh_request_ids(call: Call, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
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


def _gist(error: Any) -> str:
    if isinstance(error, tf.errors.DeadlineExceededError | tf.errors.CancelledError):
        return SILENT
    lines = [line for line in error.message.splitlines() if line and not line.endswith(":")]
    return next(iter(lines), type(error).__name__).strip().rstrip(".")[:200]


def call_on(device: str, function: Callable[[Tensor], Tensor], request: Tensor) -> Tensor:
    """Run a function from one vector to a float32 vector on another task. It captures nothing.

    That takes one request, which carries the vector, so the other task never dials back. Placing
    operations there would take three requests. The channel's pings end a call that gets no answer.
    """
    if not device:
        return function(request)

    def answer(vector: Tensor) -> Tensor:  # A server refuses operations named after a <lambda>.
        return function(vector)

    traced = tf.function(answer, autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec([None], request.dtype))
    concrete.add_to_graph()
    target = tf.DeviceSpec(replica=0, device_type="CPU", device_index=0).make_merged_spec(
        tf.DeviceSpec.from_string(device)
    )
    options = {"target": target.to_string(), "Tout": [tf.float32], "f": concrete}
    return tf.raw_ops.RemoteCall(args=[request], **options)[0]
