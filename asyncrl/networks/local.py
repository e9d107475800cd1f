"""A process's local copy of the networks, with its own graph and session."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import numpy as np

from asyncrl.backend.calls import Call, Traced, bind
from asyncrl.backend.devices import CPU, ComputeDevice
from asyncrl.backend.framework import Model, Tensor, keras, tf
from asyncrl.backend.process import hide_gpus
from asyncrl.backend.resources import placeholder
from asyncrl.envs.policies import unqualified
from asyncrl.errors import InputError
from asyncrl.networks.custom import weight_shapes
from asyncrl.networks.layout import Layout
from asyncrl.networks.untrained import UntrainedWeights, frozen_and_statistics, seed_states
from asyncrl.rl.moments import mean_and_factor
from asyncrl.rl.trajectory import Named

Models = dict[str, Model]
"""One model for each optimizer group."""
STATE_SUFFIX = "_memory"
"""Ends the name of each output of a model that is a recurrent state."""


def variables_of(model: Model) -> list[Tensor]:
    """The model's TensorFlow variables, in the order of its layout."""
    return [variable.value for variable in model.trainable_variables]


def memory_widths(model: Model) -> dict[str, int]:
    return {name: x.shape[-1] for name, x in model.output.items() if name.endswith(STATE_SUFFIX)}


def memory_inputs(state: Named, restarts: Tensor = None) -> list[Tensor]:
    """A model's last inputs. Without `restarts` they are for a single step."""
    states = [state[name] for name in sorted(state)]
    if states and restarts is None:
        restarts = tf.zeros_like(states[0][:, :1], tf.bool)
    return [restarts, *states] if states else []


@contextmanager
def in_float32() -> Iterator[None]:
    """The caller's notebook, or its keras.json, may have chosen another precision."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


class LocalNetworks:
    """Building allocates no weights: they exist once they are initialized or loaded."""

    def __init__(
        self,
        build: Callable[[], Models],
        target_groups: Collection[str] = (),
        device: ComputeDevice = CPU,
        seed: int | None = None,
    ) -> None:
        """The `seed` is for random layers, and for the random operations of traced functions."""
        hide_gpus()
        self.device = device.device
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=device.config())
        self.session.graph.seed = seed
        with self._scope(), in_float32():
            self.online = build()
            built = self.session.graph.get_operations()
            copies = build() if target_groups else {}
            self.targets = {group: copies[group] for group in target_groups}
            self.frozen, self.statistics = frozen_and_statistics(self.online, self.targets)
            self.updates = tf.Variable(0.0, trainable=False)
            """The run's count, for layers that keep statistics."""
        self._assigned = [operation for operation in built if operation.type.startswith("Assign")]
        self.layouts = {group: Layout(weight_shapes(model)) for group, model in self.online.items()}
        self._loader = cache(self._bind_loader)
        self._untrained_loader = cache(lambda kind: self._bind(kind.assignments, (tf.float32,)))
        count = partial(self.updates.assign, read_value=False)
        self._set_updates = cache(lambda: self._bind(count, (tf.float32,)))
        self._seed_layers(seed)
        self._redraw = self._bind_redraw()
        self.is_noisy = self._redraw is not None
        self.set_noise(None)
        self._normalizers = self._bind_normalizers()
        for shape, assign in self._normalizers.values():
            assign(np.zeros(shape), np.zeros(shape))

    def of(self, policy: str) -> tuple[Models, Models]:
        """One policy's online and target networks, by the names that its algorithm gave them."""
        online, targets = (
            {unqualified(k)[1]: model for k, model in models.items() if unqualified(k)[0] == policy}
            for models in (self.online, self.targets)
        )
        return online, targets

    def trace(self, function: Callable[..., dict[str, Tensor]]) -> Callable[..., Named]:
        """Make a TensorFlow function that uses these networks callable with arrays."""
        return Traced(self.session, function, self.device)

    def differentiate(self, function: Callable[[], Any], variables: list[Tensor]) -> Any:
        """`function` gives terms and a result. Returns their sum's gradients, and the result."""
        terms, result = function()
        return tf.gradients(terms, variables, unconnected_gradients="zero"), result

    def initial_weights(self, group: str) -> np.ndarray:
        """Fresh weights from the layers' initializers, or whatever a builder loaded over those."""
        values = self._initial_values(self.online[group].trainable_variables)
        return np.concatenate([value.ravel() for value in values])

    def initial_untrained(self) -> list[np.ndarray]:
        """The same for the frozen weights and for the statistics."""
        vectors = []
        for kind in (self.frozen, self.statistics):
            values = self._initial_values(kind.weights)
            for weight, value in zip(kind.weights, values, strict=True):
                if not (np.isfinite(value).all() and np.array_equal(np.float32(value), value)):
                    raise InputError(f"{weight.path} should hold finite numbers that fit float32.")
            vectors.append(kind.vector(values))
        return vectors

    def load_untrained(self, kind: UntrainedWeights, vector: np.ndarray) -> None:
        """Into the target networks too."""
        if kind.layout.size:
            self._untrained_loader(kind)(vector)

    def set_updates(self, count: int) -> None:
        if self.statistics.layout.size:
            self._set_updates()(np.array(count, np.float32))

    def read_statistics(self) -> np.ndarray:
        return self.statistics.vector(self._read(self.statistics.weights))

    def load(self, group: str, weights: np.ndarray, target: bool = False) -> None:
        self._loader(group, target)(weights)

    def load_all(self, trainable: Mapping[str, np.ndarray], untrained: list[np.ndarray]) -> None:
        """Every weight of every network. The frozen ones come before the statistics."""
        for group, weights in trainable.items():
            for is_target in {False, group in self.targets}:
                self.load(group, weights, is_target)
        for kind, vector in zip((self.frozen, self.statistics), untrained, strict=True):
            self.load_untrained(kind, vector)

    def assignments(self, group: str, weights: Tensor, target: bool = False) -> list[Any]:
        """The operations that load a flat tensor."""
        variables = variables_of((self.targets if target else self.online)[group])
        pieces = tf.split(weights, self.layouts[group].sizes)
        return [
            variable.assign(tf.reshape(piece, variable.shape), read_value=False)
            for variable, piece in zip(variables, pieces, strict=True)
        ]

    def set_noise(self, seed: int | None) -> None:
        """Give any noisy layers a seed's noise, which is the same in every process, or none."""
        if self._redraw is not None:
            self._redraw(np.array(seed or 0), np.array(seed is not None, np.float32))

    def set_normalizers(self, moments: Mapping[str, np.ndarray]) -> None:
        """Standardize observations by `moments`, which are named as in `normalizer_layout`."""
        for name, (_, assign) in self._normalizers.items():
            assign(*(np.array(x) for x in mean_and_factor(moments[name])))

    @contextmanager
    def _scope(self) -> Iterator[None]:
        with self.session.graph.as_default(), tf.device(self.device):
            yield

    def _bind(self, effects: Callable[..., Any], *inputs: tuple[Any, ...]) -> Call:
        """Each of the `inputs` is a dtype, and perhaps a shape."""
        with self._scope():
            fed = [placeholder(*x) for x in inputs]
            return bind(self.session, fed, [], tf.nest.flatten(effects(*fed)))

    def _read(self, weights: list[Any]) -> list[np.ndarray]:
        return self.session.run([weight.value for weight in weights]) if weights else []

    def _initial_values(self, weights: list[Any]) -> list[np.ndarray]:
        """A run of the session is slow in a large graph, so each one serves every weight."""
        steps = {x.value.handle.ref(): [x.value.initializer] for x in weights}
        for operation in self._assigned:
            own = steps.get(operation.inputs[0].ref(), [operation])
            own += [operation] * (operation is not own[0])
        for operations in zip_longest(*steps.values()):
            self.session.run([x for x in operations if x is not None])
        return self._read(weights)

    def _seed_layers(self, seed: int | None) -> None:
        if states := seed_states(self.online):
            seeds = np.random.default_rng(seed).integers(2**31, size=len(states)).tolist()
            pairs = zip(states, seeds, strict=True)
            self._bind(lambda: [x.value.assign([n, 0], read_value=False) for x, n in pairs])()

    def _bind_loader(self, group: str, target: bool) -> Call:
        load = partial(self.assignments, group, target=target)
        return self._bind(load, (tf.float32, [self.layouts[group].size]))

    def _bind_normalizers(self) -> dict[str, tuple[tuple[int, ...], Call]]:
        layers = defaultdict(list)
        for group, model in (*self.online.items(), *self.targets.items()):
            for layer in (x for x in model.layers if hasattr(x, "normalizer_name")):
                layers[f"{unqualified(group)[0]}/{layer.normalizer_name}"].append(layer)

        def assigner(copies: list[Any]) -> Call:
            inputs = [(tf.float64,)] * 2
            return self._bind(lambda *x: [layer.assignments(*x) for layer in copies], *inputs)

        return {name: (tuple(x[0].mean.shape), assigner(x)) for name, x in layers.items()}

    def _bind_redraw(self) -> Call | None:
        models = [*self.online.values(), *self.targets.values()]
        noisy = [layer for m in models for layer in m.layers if hasattr(layer, "redraw")]

        def redraw(seed: Tensor, scale: Tensor) -> list[Any]:
            return [layer.redraw(tf.stack([seed, i]), scale) for i, layer in enumerate(noisy)]

        return self._bind(redraw, (tf.int64, []), (tf.float32, [])) if noisy else None
