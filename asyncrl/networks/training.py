"""Keras's training mode, in which dropout and batch normalization behave otherwise than in acting.

A loss calls the network that it trains in both modes. A policy, and the values that judge it, have
exactly the numbers that they have in acting, so no probability ratio or advantage is disturbed.
Only their gradient comes from the training mode. A Q-function, which is a plain regression, takes
its numbers from the training mode too.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from asyncrl.backend.framework import Model, Tensor, keras, tf
from asyncrl.networks.custom import torsos_of
from asyncrl.rl.trajectory import Named


@dataclass
class SideEffects:
    """Those of a model's calls in the training mode."""

    model: Model
    updates: Tensor = 0.0
    """The number of updates that the run has made."""
    losses: list[Tensor] = field(default_factory=list)
    """From `add_loss` and from activity regularizers."""
    changes: dict[int, tuple[Any, Tensor, Tensor]] = field(default_factory=dict)
    """By its id, each variable that a layer has assigned, with its old and its new value."""

    def call(self, inputs: list[Tensor]) -> tuple[Any, Any]:
        """The outputs in training and in acting. TensorFlow computes once what the two share."""
        values = [(x, tf.convert_to_tensor(x.value)) for x in self.model.variables]
        with keras.StatelessScope(values, collect_losses=True) as scope, ExitStack() as stack:
            for layer in self.model._flatten_layers():
                if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                    vars(layer)["call"] = partial(_renormalize, layer, self.updates)
                    stack.callback(vars(layer).pop, "call")
            learning = self.model(inputs, training=True)
        self.losses += [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in scope.losses]
        for variable, old in values:
            if (new := scope.get_current_value(variable)) is not old:
                self.changes.setdefault(id(variable), (variable, old, new))
        with keras.StatelessScope(values):
            return learning, self.model(inputs, training=False)

    def commit(self, is_sound: Tensor) -> list[Any]:
        """The operations that make the changes, unless the update is to be skipped."""
        return [
            variable.value.assign(tf.where(is_sound, new, old), read_value=False)
            for variable, old, new in self.changes.values()
        ]


def _renormalize(
    layer: Any, updates: Tensor, x: Tensor, training: bool | None = False, mask: Any = None
) -> Tensor:
    """Batch renormalization without limits (Ioffe 2017), in place of a layer's own `call`.

    A batch of consecutive steps has statistics of its own, so the moving ones give the output. The
    gradient still cannot shift or scale the whole batch, which those statistics would soon undo.

    The statistics become averages over the whole run. Otherwise each change in the states that the
    agent visits would change its policy, by an amount that no learning rate or clipping limits.
    """
    normalize = partial(type(layer).call, layer, mask=mask)
    if not training:
        return normalize(x, training=False)
    axes = [axis for axis in range(x.ndim) if axis != layer.axis % x.ndim]
    mean, variance = tf.nn.moments(x, axes, keepdims=True)
    deviation = tf.sqrt(variance + layer.epsilon)
    same = (x - mean) * (tf.stop_gradient(deviation) / deviation) + tf.stop_gradient(mean)
    output = normalize(same, training=False)
    share = tf.minimum(1 - layer.momentum, 1 / (updates + 1))
    for moving, now in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving + share * (tf.reshape(now, moving.shape) - moving))
    return output


_current: ContextVar[SideEffects | None] = ContextVar("training", default=None)


@contextmanager
def training(model: Model, updates: Tensor) -> Iterator[SideEffects]:
    """Within it, `call` uses the training mode for this model alone."""
    token = _current.set(effects := SideEffects(model, updates))
    try:
        yield effects
    finally:
        _current.reset(token)


def call(model: Model, inputs: list[Tensor]) -> Named:
    effects = _current.get()
    if effects is None or effects.model is not model or not torsos_of(model):
        return model(inputs)
    learning, acting = effects.call(inputs)
    if "q" in learning and "value" not in learning:
        return learning
    return {k: tf.stop_gradient(acting[k]) + (x - tf.stop_gradient(x)) for k, x in learning.items()}
