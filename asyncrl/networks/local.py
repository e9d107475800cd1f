"""A process's own copy of the networks, in a graph and session of its own."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from asyncrl.backend.calls import Call, Traced, bind, session_config
from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.networks.layout import Layout

Models = dict[str, keras.Model]
"""One model for each optimizer group."""


def variables_of(model: keras.Model) -> list[Tensor]:
    """The model's TensorFlow variables, in the order of its layout."""
    return [variable.value for variable in model.trainable_variables]


@contextmanager
def _in_float32() -> Iterator[None]:
    """The caller's notebook, or its keras.json, may have chosen another precision."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


class LocalNetworks:
    """Building allocates no weights: they exist once they are initialized or loaded."""

    def __init__(self, build: Callable[[], Models], target_groups: Collection[str] = ()) -> None:
        graph = tf.Graph()
        with graph.as_default(), _in_float32():
            self.online = build()
            copies = build() if target_groups else {}
        self.targets = {group: copies[group] for group in target_groups}
        self.layouts = {
            group: Layout({v.path: tuple(v.shape) for v in model.trainable_variables})
            for group, model in self.online.items()
        }
        self._session = tf.compat.v1.Session(graph=graph, config=session_config())
        self._loader = cache(self._bind_loader)

    def trace(self, function: Callable[..., dict[str, Tensor]]) -> Traced:
        """Make a TensorFlow function that uses these networks callable with arrays."""
        return Traced(self._session, function)

    def initial_weights(self, group: str) -> np.ndarray:
        """Fresh weights from the layers' initializers."""
        with self._session.graph.as_default():
            values = self._session.run([v.initial_value for v in variables_of(self.online[group])])
        return np.concatenate([value.ravel() for value in values])

    def load(self, group: str, weights: np.ndarray, target: bool = False) -> None:
        self._loader(group, target)(weights)

    def _bind_loader(self, group: str, target: bool) -> Call:
        layout = self.layouts[group]
        variables = variables_of((self.targets if target else self.online)[group])
        with self._session.graph.as_default():
            flat = tf.compat.v1.placeholder(tf.float32, [layout.size])
            assignments = [
                variable.assign(tf.reshape(piece, variable.shape), read_value=False)
                for variable, piece in zip(variables, tf.split(flat, layout.sizes), strict=True)
            ]
        return bind(self._session, [flat], [], assignments)
