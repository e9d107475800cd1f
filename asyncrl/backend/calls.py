"""Graph calls that cost microseconds. The only module that touches a private TensorFlow API."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, tf

Call = Callable[..., Sequence[np.ndarray]]
_NESTS = (dict, tuple, list)


def session_config(inter_op_threads: int = -1, compute_threads: int = 1) -> Any:
    """On the CPU. With -1, operations run in the thread that calls."""
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=compute_threads,
        inter_op_parallelism_threads=inter_op_threads,
        device_count={"GPU": 0},
    )
    # A server's idle threads would spin on the cores that the workers need.
    config.experimental.disable_thread_spinning = compute_threads == 1
    return config


def bind(
    session: Any, inputs: Sequence[Tensor], outputs: Sequence[Tensor], effects: Sequence[Any] = ()
) -> Call:
    """A function from `inputs` to `outputs` that also runs the operations in `effects`.

    Its arguments must be arrays of exactly the inputs' dtypes.
    """
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    options = CallableOptions(
        feed=[tensor.name for tensor in inputs],
        fetch=[tensor.name for tensor in outputs],
        target=[operation.name for operation in effects],
    )
    return session._make_callable_from_options(options)


class Traced:
    """A TensorFlow function of nested arrays, added to the session's graph at its first call.

    Later calls may differ from the first in each array's leading dimension only.
    """

    def __init__(
        self, session: Any, function: Callable[..., dict[str, Tensor]], device: str = ""
    ) -> None:
        self._session = session
        self._device = device
        self._function = function
        self._call: Call | None = None
        self._names: list[str] = []

    def __call__(self, *arguments: Any) -> dict[str, np.ndarray]:
        if self._call is None:
            self._call = self._trace(arguments)
        return dict(zip(self._names, self._call(*leaves(arguments, [])), strict=True))

    def _trace(self, example: tuple[Any, ...]) -> Call:
        with self._session.graph.as_default(), tf.device(self._device):
            inputs = tf.nest.map_structure(_placeholder_like, example)
            results = self._function(*inputs)
            # A session refuses to fetch one tensor twice, or one that it is fed.
            outputs = [tf.identity(result) for result in results.values()]
        self._names = list(results)
        return bind(self._session, leaves(inputs, []), outputs) if outputs else lambda *_: []


def leaves(nest: Any, found: list[Any]) -> list[Any]:
    """As `tf.nest.flatten`, which takes a third of the time of a small network."""
    for item in [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else nest:
        if isinstance(item, _NESTS):
            leaves(item, found)
        else:
            found.append(item)
    return found


def _placeholder_like(array: np.ndarray) -> Tensor:
    return tf.compat.v1.placeholder(array.dtype, [None, *array.shape[1:]] if array.ndim else [])
