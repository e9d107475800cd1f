"""Many updates in one call, which XLA compiles once a run has shown that this will pay.

An update of a small network is hundreds of tiny operations, and TensorFlow spends more time on
starting them than on their arithmetic.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from asyncrl.backend.calls import leaves
from asyncrl.backend.framework import Tensor, tf
from asyncrl.backend.process import tune_xla
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.trajectory import Named

NORM = "gradient_norm"
_MOST_UPDATES, _MOST_BYTES = 64, 1 << 20
"""In one call."""
_SECONDS_BEFORE, _SECONDS_AFTER = 2.0, 6.0
"""Compiling takes seconds. So such updates must have taken this long, and have this long to go."""
_TRIAL_SECONDS = 0.5
"""The time for which compiled updates are measured against the plain ones."""


class CompiledUpdates:
    """Updates of one group, whose data all have the same shapes."""

    def __init__(self, networks: LocalNetworks, update: Callable[..., Named], data: Any) -> None:
        """`update` makes the graph of one update from its data and its learning rate."""
        self.is_faster = False
        """Whether updates should be appended here. If not, the caller makes them and `note`s it."""
        self._networks, self._update = networks, update
        size = sum(x.nbytes for x in leaves([data], []))
        self._capacity = min(_MOST_UPDATES, max(1, _MOST_BYTES // max(1, size)))
        self._call: Callable[..., Named] | None = None
        self._first_progress: float | None = None
        self._plain, self._compiled = _Mean(), _Mean()
        self._count = 0

    def note(self, data: Any, results: Named, seconds: float, progress: float) -> None:
        """An update without XLA has taken this long, when this share of the run was over."""
        if self._call is not None:
            return
        if self._first_progress is None:  # This one's time includes building its graph.
            self._first_progress = progress
            return
        self._plain.add(seconds, 1)
        spent, covered = self._plain.seconds, progress - self._first_progress
        if spent > _SECONDS_BEFORE and spent * (1 - progress) > _SECONDS_AFTER * covered:
            self.compile(data, results)

    def compile(self, data: Any, results: Named) -> None:
        """`results` are those of any earlier update. It changes no weight."""
        tune_xla()
        self._data = tf.nest.map_structure(lambda x: np.stack([x] * self._capacity), data)
        self._rows, self._rates = leaves([self._data], []), np.zeros(self._capacity)
        self._call = self._networks.trace(partial(self._graph, dict(results)))
        try:
            self._call(self._data, self._rates, np.array(0, np.int32))
        except Exception:  # A custom layer or loss may work in a plain graph alone.
            return
        self.is_faster = True

    def append(self, arrays: list[np.ndarray], rate: float) -> bool:
        """Add an update, given the leaves of its data. Returns whether there is room for more."""
        for rows, array in zip(self._rows, arrays, strict=True):
            rows[self._count] = array
        self._rates[self._count] = rate
        self._count += 1
        return self._count < self._capacity

    def run(self) -> tuple[list[float], list[float], Named]:
        """Make the updates. Returns their gradient norms and rates, and the last results."""
        assert self._call is not None
        count, self._count, began = self._count, 0, time.perf_counter()
        results = self._call(self._data, self._rates, np.array(count, np.int32))
        if self._compiled.seconds < _TRIAL_SECONDS:
            self._compiled.add(time.perf_counter() - began, count)
            self.is_faster = self._compiled.seconds < _TRIAL_SECONDS or self._compiled < self._plain
        return results.pop("norms")[:count].tolist(), self._rates[:count].tolist(), results

    def _graph(self, example: Named, data: Any, rates: Tensor, count: Tensor) -> Named:
        def step(index: Tensor, norms: Tensor, _: Named) -> tuple[Tensor, Tensor, Named]:
            results = self._update(tf.nest.map_structure(lambda x: x[index], data), rates[index])
            results = {name: tf.reshape(x, example[name].shape) for name, x in results.items()}
            return (
                index + 1,
                tf.tensor_scatter_nd_update(norms, [[index]], [results[NORM]]),
                results,
            )

        def updates() -> Named:
            blank = {name: tf.zeros(x.shape, x.dtype) for name, x in example.items()}
            start = (0, tf.zeros(self._capacity), blank)
            _, norms, results = tf.while_loop(lambda index, *_: index < count, step, start)
            return {"norms": norms, **results}

        return tf.function(updates, jit_compile=True, autograph=False)()


class _Mean:
    """The time of an update."""

    seconds, count = 0.0, 0

    def add(self, seconds: float, count: int) -> None:
        self.seconds += seconds
        self.count += count

    def __lt__(self, other: "_Mean") -> bool:
        return self.seconds * other.count < other.seconds * self.count
