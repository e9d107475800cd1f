"""Keras's training mode, in which dropout and batch normalization behave otherwise than in acting.

A loss calls the network that it trains in both modes. Values come from the training mode, as in any
regression. The policy has exactly the numbers with which it would act, so no probability ratio is
disturbed, and only its gradient comes from the training mode. For batch normalization this is batch
renormalization without limits (Ioffe 2017).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from asyncrl.backend.framework import Model, Tensor, keras, tf
from asyncrl.networks.custom import torsos_of
from asyncrl.rl.trajectory import Named

_REGRESSED = ("value", "q")


@dataclass
class SideEffects:
    """Those of a model's calls in the training mode."""

    model: Model
    losses: list[Tensor] = field(default_factory=list)
    """From `add_loss` and from activity regularizers."""
    changes: dict[int, tuple[Any, Tensor, Tensor]] = field(default_factory=dict)
    """By its id, each variable that a layer has assigned, with its old and its new value."""

    def call(self, inputs: list[Tensor]) -> tuple[Any, Any]:
        """The outputs in training and in acting. TensorFlow computes once what the two share."""
        values = [(x, tf.convert_to_tensor(x.value)) for x in self.model.variables]
        with keras.StatelessScope(values, collect_losses=True) as scope:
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


_current: ContextVar[SideEffects | None] = ContextVar("training", default=None)


@contextmanager
def training(model: Model) -> Iterator[SideEffects]:
    """Within it, `call` uses the training mode for this model alone."""
    token = _current.set(effects := SideEffects(model))
    try:
        yield effects
    finally:
        _current.reset(token)


def call(model: Model, inputs: list[Tensor]) -> Named:
    effects = _current.get()
    if effects is None or effects.model is not model or not torsos_of(model):
        return model(inputs)
    learning, acting = effects.call(inputs)
    return {
        name: x
        if name in _REGRESSED
        else tf.stop_gradient(acting[name]) + (x - tf.stop_gradient(x))
        for name, x in learning.items()
    }
