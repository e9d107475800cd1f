"""Networks that run eagerly, so that a breakpoint in a layer or a loss sees numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from asyncrl.backend.calls import Call
from asyncrl.backend.framework import Tensor, tf
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.trajectory import Named


class EagerNetworks(LocalNetworks):
    def trace(self, function: Callable[..., dict[str, Tensor]]) -> Callable[..., Named]:
        def call(*arguments: Any) -> Named:
            with self._scope():
                results = function(*tf.nest.map_structure(tf.constant, arguments))
            return {name: np.array(result) for name, result in results.items()}

        return call

    def differentiate(self, function: Callable[[], Any], variables: list[Tensor]) -> Any:
        with tf.GradientTape() as tape:
            terms, result = function()
        return tape.gradient(terms, variables, unconnected_gradients="zero"), result

    @contextmanager
    def _scope(self) -> Iterator[None]:
        with tf.device(self.device):
            yield

    def _bind(self, effects: Callable[..., Any], *inputs: tuple[Any, ...]) -> Call:
        return lambda *arrays: effects(*map(tf.constant, arrays))

    def _read(self, weights: list[Any]) -> list[np.ndarray]:
        return [weight.numpy() for weight in weights]

    def _initial_values(self, weights: list[Any]) -> list[np.ndarray]:
        return self._read(weights)
