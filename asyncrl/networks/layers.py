"""The layers that torsos and heads are made of.

An export may hold only Keras's built-in layers. So each of asyncrl's layers that a policy uses has
a method `exported`, which does one step of its work with those.
"""

import math
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, keras, tf

FIRST_LOG_STD = -0.5
LOG_STD_RANGE = (-5.0, 2.0)
_FACTORISED_SIGMA = 0.5
_INDEPENDENT_SIGMA = 0.017
"""The initial noise scales of Fortunato et al. 2018, section 3.2."""


def dense(
    units: int,
    name: str,
    gain: float,
    activation: str | None = None,
    noisy: str = "none",
    bias: Any = "zeros",
) -> keras.Layer:
    """`bias` is the initializer of the biases, if the layer is not noisy."""
    initializer = keras.initializers.Orthogonal(gain)
    if noisy != "none":
        return NoisyDense(units, activation, initializer, noisy == "factorised", name)
    return keras.layers.Dense(
        units,
        activation,
        kernel_initializer=initializer,
        bias_initializer=bias,
        name=name,
    )


def call_copy(built_in: keras.Layer, original: keras.Layer, x: Tensor) -> Tensor:
    """Call a built-in layer that has the kernel and the bias of the original."""
    x = built_in(x)
    built_in.set_weights([original.kernel.numpy(), original.bias.numpy()])
    return x


class NoisyDense(keras.layers.Layer):
    """Weights of μ + σ ε, with μ and σ learned (Fortunato et al. 2018). ε stays until redrawn."""

    def __init__(
        self, units: int, activation: str | None, initializer: Any, factorised: bool, name: str
    ) -> None:
        super().__init__(name=name)
        self._units = units
        self.activation = keras.activations.get(activation)
        self._initializer = initializer
        self._factorised = factorised

    def build(self, shape: tuple[int, ...]) -> None:
        inputs = shape[-1]
        sigma = _FACTORISED_SIGMA / math.sqrt(inputs) if self._factorised else _INDEPENDENT_SIGMA
        matrix, vector = (inputs, self._units), (self._units,)
        self.kernel = self.add_weight(matrix, self._initializer, name="kernel")
        self.bias = self.add_weight(vector, "zeros", name="bias")
        initial_sigma = keras.initializers.Constant(sigma)
        self.kernel_sigma = self.add_weight(matrix, initial_sigma, name="kernel_sigma")
        self.bias_sigma = self.add_weight(vector, initial_sigma, name="bias_sigma")
        self.kernel_noise = self.add_weight(matrix, "zeros", trainable=False, name="kernel_noise")
        self.bias_noise = self.add_weight(vector, "zeros", trainable=False, name="bias_noise")

    def call(self, x: Tensor) -> Tensor:
        kernel = self.kernel + self.kernel_sigma * self.kernel_noise
        bias = self.bias + self.bias_sigma * self.bias_noise
        return self.activation(tf.matmul(x, kernel) + bias)

    def exported(self, x: Tensor) -> Tensor:
        return call_copy(keras.layers.Dense(self._units, self.activation), self, x)

    def redraw(self, seed: Tensor, scale: Tensor) -> list[Any]:
        """The operations that set ε to `scale` times the noise of a seed."""
        inputs, units = self.kernel.shape
        if self._factorised:  # Eq. 10 and 11.
            normal = tf.random.stateless_normal([inputs + units], seed)
            before, bias = tf.split(tf.sign(normal) * tf.sqrt(tf.abs(normal)), [inputs, units])
            kernel = before[:, None] * bias
        else:
            normal = tf.random.stateless_normal([inputs + 1, units], seed)
            kernel, bias = normal[:-1], normal[-1]
        pairs = ((self.kernel_noise, kernel), (self.bias_noise, bias))
        return [noise.value.assign(scale * value, read_value=False) for noise, value in pairs]


class Scalar(keras.layers.Layer):
    """One learned number, the same for each row of its input."""

    def __init__(self, start: float, name: str) -> None:
        super().__init__(name=name)
        self._start = start

    def build(self, shape: tuple[int, ...]) -> None:
        self.number = self.add_weight((1,), keras.initializers.Constant(self._start), name="value")

    def call(self, x: Tensor) -> Tensor:
        return tf.broadcast_to(tf.convert_to_tensor(self.number), tf.shape(x)[:1])


class Gaussian(keras.layers.Layer):
    """A mean within the bounds, and a learned standard deviation that is the same in every state.

    A mean far past a bound would give the same clipped action for every sample, so no gradient
    would bring it back.
    """

    def __init__(self, bounded: np.ndarray, name: str) -> None:
        super().__init__(name=name)
        self.bounded = bounded

    def build(self, shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.Constant(FIRST_LOG_STD)
        self.log_std = self.add_weight(shape=shape[-1:], initializer=initializer, name="log_std")

    def call(self, mean: Tensor) -> dict[str, Tensor]:
        # The gradient passes the limits, so that a log_std that reached one can come back.
        limited = tf.grad_pass_through(lambda x: tf.clip_by_value(x, *LOG_STD_RANGE))
        return {
            "mean": tf.where(self.bounded, tf.tanh(mean), mean),
            "log_std": tf.zeros_like(mean) + limited(tf.convert_to_tensor(self.log_std)),
        }

    def exported(self, mean: Tensor) -> dict[str, Tensor]:
        """An export does not sample, so any tensor will do for log_std."""
        return {"mean": keras.ops.where(self.bounded, keras.ops.tanh(mean), mean), "log_std": mean}


class Recurrent(keras.layers.Layer):
    """An LSTM on a flat batch of time-major steps. Its state is zeroed where an episode starts.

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

    def exported(self, x: Tensor, state: Tensor, restarts: Tensor) -> tuple[Tensor, Tensor]:
        cell = keras.layers.LSTMCell(self._units, name=self.name)
        output, halves = cell(x, list(keras.ops.split(state, 2, axis=1)))
        cell.set_weights(self.cell.get_weights())
        return output, keras.ops.concatenate(list(halves), axis=1)
