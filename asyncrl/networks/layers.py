"""The layers that torsos and heads are made of."""

import math
from typing import Any

from asyncrl.backend.framework import Tensor, keras, tf

_FACTORISED_SIGMA = 0.5
_INDEPENDENT_SIGMA = 0.017
"""The first noise scales of Fortunato et al. 2018, section 3.2."""


def dense(
    units: int,
    name: str,
    gain: float,
    activation: str | None = None,
    noisy: str = "none",
    bias: float = 0.0,
) -> keras.Layer:
    """`bias` is the first value of the biases, if the layer is not noisy."""
    initializer = keras.initializers.Orthogonal(gain)
    if noisy != "none":
        return NoisyDense(units, activation, initializer, noisy == "factorised", name)
    return keras.layers.Dense(
        units,
        activation,
        kernel_initializer=initializer,
        bias_initializer=keras.initializers.Constant(bias),
        name=name,
    )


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
        first = keras.initializers.Constant(sigma)
        self.kernel_sigma = self.add_weight(matrix, first, name="kernel_sigma")
        self.bias_sigma = self.add_weight(vector, first, name="bias_sigma")
        self.kernel_noise = self.add_weight(matrix, "zeros", trainable=False, name="kernel_noise")
        self.bias_noise = self.add_weight(vector, "zeros", trainable=False, name="bias_noise")

    def call(self, x: Tensor) -> Tensor:
        kernel = self.kernel + self.kernel_sigma * self.kernel_noise
        bias = self.bias + self.bias_sigma * self.bias_noise
        return self.activation(tf.matmul(x, kernel) + bias)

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
