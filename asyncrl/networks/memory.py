"""A recurrent layer that looks like any other: its rows are a flat batch of time-major steps."""

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.rl.trajectory import Named

SUFFIX = "_memory"
"""Ends the name of each of a model's outputs that is a recurrent state."""


class Recurrent(keras.layers.Layer):
    """An LSTM whose state goes blank wherever an episode restarts.

    No gradient flows back into the first `burn_in` steps of a sequence.
    """

    def __init__(self, units: int, burn_in: int, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self._units = units
        self._burn_in = burn_in
        self.cell = keras.layers.LSTMCell(units, name="cell")

    def build(self, x_shape: tuple[int, ...]) -> None:
        with keras.name_scope(self.cell.name):
            self.cell.build(x_shape)

    def compute_output_shape(self, x_shape: tuple[int, ...]) -> tuple[tuple[int | None, ...], ...]:
        return (None, self._units), (None, 2 * self._units)

    def call(self, x: Tensor, state: Tensor, restarts: Tensor) -> tuple[Tensor, Tensor]:
        """From [T * B, F], [B, 2 * units] and [B, T], each step's output and the state after it."""
        length = restarts.shape[1]
        inputs = tf.unstack(tf.reshape(x, [length, -1, x.shape[-1]]), length)
        keeps = tf.unstack(1 - tf.cast(restarts[..., None], tf.float32), length, axis=1)
        halves, steps = tf.split(state, 2, axis=1), []
        for t in range(length):
            if t and t == self._burn_in:
                halves = [tf.stop_gradient(half) for half in halves]
            _, halves = self.cell.call(inputs[t], [keeps[t] * half for half in halves])
            steps.append(halves)
        outputs, cells = (tf.concat(list(half), axis=0) for half in zip(*steps, strict=True))
        return outputs, tf.concat([outputs, cells], axis=1)


def memory_widths(model: keras.Model) -> dict[str, int]:
    return {name: x.shape[-1] for name, x in model.output.items() if name.endswith(SUFFIX)}


def memory_inputs(state: Named, restarts: Tensor = None) -> list[Tensor]:
    """A model's last inputs. Without `restarts` they are for a single step."""
    states = [state[name] for name in sorted(state)]
    if states and restarts is None:
        restarts = tf.zeros_like(states[0][:, :1], tf.bool)
    return [restarts, *states] if states else []
