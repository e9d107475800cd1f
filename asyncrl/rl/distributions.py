"""One distribution for each kind of action. It is made from a policy's named outputs.

Acting calls `mode` and `sample` with arrays. Losses call the other methods with tensors.
"""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from asyncrl.backend.framework import Tensor, tf
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.noise import Noise, parts_of

ILLEGAL = -1e9
"""The preference for an option that is masked. It is finite, so that 0 times it is 0."""
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LARGEST_LOG_RATIO = 20.0
_TINY = 1e-300
_erf = np.vectorize(math.erf, [np.float32])

Outputs = Mapping[str, Tensor]


class Distribution(Protocol):
    """Its constructor takes the outputs."""

    keys: tuple[str, ...]
    """The outputs that are its parameters. The first one identifies the distribution."""

    def mode(self, ops: Any = np) -> Tensor:
        """The most likely actions. With `keras.ops`, it works on an export's tensors."""

    def sample(self, behaviour: Behaviour, rng: np.random.Generator, noise: Noise | None) -> Any:
        """Actions that explore as `behaviour` says. Any `noise` supplies the random numbers."""

    def log_probability(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


class Categorical:
    """One choice, by preferences that are logits or Q-values."""

    keys: tuple[str, ...] = ("preferences",)

    def __init__(self, outputs: Outputs) -> None:
        self.preferences = outputs[self.keys[0]]

    def mode(self, ops: Any = np) -> Tensor:
        # Keras's argmax of floats takes their bits apart, which ONNX cannot do.
        is_best = ops.equal(self.preferences, ops.max(self.preferences, axis=-1, keepdims=True))
        return ops.argmax(ops.where(is_best, 1, 0), axis=-1)

    def sample(self, behaviour: Behaviour, rng: np.random.Generator, noise: Noise | None) -> Any:
        # Each row takes a uniform number that decides whether to explore, and one for each option.
        scores = preferences = self.preferences
        numbers = noise.sample() if noise else rng.random((len(scores), 1 + scores[0].size))
        draws = numbers[:, 1:].reshape(scores.shape)
        if behaviour.policy != "greedy":
            # The largest of logits plus Gumbel noise is a sample of their softmax.
            scores = preferences - np.log(-np.log(draws + _TINY))
        actions = scores.argmax(axis=-1)
        if behaviour.epsilon:
            rows = (numbers[:, 0] < behaviour.epsilon).nonzero()[0]
            actions[rows] = ((preferences[rows] > ILLEGAL) + draws[rows]).argmax(axis=-1)
        return actions

    def probabilities(self, behaviour: Behaviour) -> np.ndarray:
        """The chance that `sample` takes each option."""
        preferences = self.preferences.astype(np.float64)
        if behaviour.policy != "greedy":
            weights = np.exp(preferences - preferences.max(axis=-1, keepdims=True))
        else:
            weights = np.arange(preferences.shape[-1]) == preferences.argmax(axis=-1, keepdims=True)
        own, uniform = (x / x.sum(axis=-1, keepdims=True) for x in (weights, preferences > ILLEGAL))
        return (1 - behaviour.epsilon) * own + behaviour.epsilon * uniform

    def log_probability(self, actions: Tensor) -> Tensor:
        return pick(tf.nn.log_softmax(self.preferences), actions)

    def entropy(self) -> Tensor:
        log_probabilities = tf.nn.log_softmax(self.preferences)
        return -tf.reduce_sum(tf.exp(log_probabilities) * log_probabilities, axis=-1)


class MultiCategorical(Categorical):
    """Several independent choices, with preferences of the shape [..., choices, options]."""

    keys = ("branches",)

    def log_probability(self, actions: Tensor) -> Tensor:
        return tf.reduce_sum(super().log_probability(actions), axis=-1)

    def entropy(self) -> Tensor:
        return tf.reduce_sum(super().entropy(), axis=-1)


class DiagonalGaussian:
    """Continuous actions, before they are clipped. A deterministic policy has no `log_std`."""

    keys: tuple[str, ...] = ("mean", "log_std")

    def __init__(self, outputs: Outputs) -> None:
        self.mean, self.log_std = outputs[self.keys[0]], outputs.get("log_std", 0.0)

    def squash(self, x: Tensor, ops: Any = np) -> Tensor:
        return x

    def mode(self, ops: Any = np) -> Tensor:
        return self.squash(self.mean, ops)

    def sample(self, behaviour: Behaviour, rng: np.random.Generator, noise: Noise | None) -> Any:
        is_noisy = behaviour.policy == "gaussian"
        if not (is_noisy or behaviour.epsilon):
            return self.mode()
        normal = noise.sample() if noise else rng.standard_normal(self.mean.shape, np.float32)
        width = is_noisy * behaviour.noise * np.exp(self.log_std, dtype=np.float32)
        actions = self.squash(self.mean + width * normal)
        if not behaviour.epsilon:
            return actions
        # A standard normal sample becomes a uniform one, and stays as correlated as it was.
        is_random = rng.random((len(actions), 1)) < behaviour.epsilon
        return np.where(is_random, _erf(normal / math.sqrt(2)), actions)

    def log_probability(self, actions: Tensor) -> Tensor:
        return self._log_density((actions - self.mean) * tf.exp(-self.log_std))

    def entropy(self) -> Tensor:
        return tf.reduce_sum(self.log_std + 0.5 + _HALF_LOG_TWO_PI, axis=-1)

    def _log_density(self, normal: Tensor) -> Tensor:
        return -tf.reduce_sum(0.5 * tf.square(normal) + self.log_std + _HALF_LOG_TWO_PI, axis=-1)


class SquashedGaussian(DiagonalGaussian):
    """The tanh of a Gaussian. `log_probability` and `entropy` are those from before the tanh."""

    keys = ("unsquashed_mean", "log_std")

    def squash(self, x: Tensor, ops: Any = np) -> Tensor:
        return ops.tanh(x)

    def reparameterize(self, normal: Tensor) -> tuple[Tensor, Tensor]:
        """A differentiable sample and its log-probability (Haarnoja et al. 2018a, eq. 21)."""
        x = self.mean + tf.exp(self.log_std) * normal
        log_slope = 2 * (math.log(2) - x - tf.nn.softplus(-2 * x))  # A finite log(1 - tanh²).
        return tf.tanh(x), self._log_density(normal) - tf.reduce_sum(log_slope, axis=-1)


class Mixed:
    """Choices and amounts, which are independent. An action holds both, in this order, as floats.

    The softmax policy draws the choices and takes the mean amounts. The Gaussian one draws both.
    """

    keys = ("choices", *DiagonalGaussian.keys)

    def __init__(self, outputs: Outputs) -> None:
        self.choices = MultiCategorical({MultiCategorical.keys[0]: outputs[self.keys[0]]})
        self.amounts = DiagonalGaussian(outputs)

    def mode(self, ops: Any = np) -> Tensor:
        return ops.concatenate([1.0 * self.choices.mode(ops), self.amounts.mode(ops)], axis=-1)

    def sample(self, behaviour: Behaviour, rng: np.random.Generator, noise: Noise | None) -> Any:
        def both(epsilon: float) -> np.ndarray:
            parts: Any = zip((self.choices, self.amounts), parts_of(noise), strict=True)
            drawn = [x.sample(behaviour._replace(epsilon=epsilon), rng, own) for x, own in parts]
            return np.concatenate(drawn, axis=-1, dtype=np.float32)

        actions = both(0.0)
        if not behaviour.epsilon:
            return actions
        return np.where(rng.random((len(actions), 1)) < behaviour.epsilon, both(1.0), actions)

    def log_probability(self, actions: Tensor) -> Tensor:
        choices, amounts = tf.split(actions, [-1, self.amounts.mean.shape[-1]], axis=-1)
        chosen = self.choices.log_probability(tf.cast(choices, tf.int64))
        return chosen + self.amounts.log_probability(amounts)

    def entropy(self) -> Tensor:
        return self.choices.entropy() + self.amounts.entropy()


_KINDS: dict[str, Any] = {
    kind.keys[0]: kind
    for kind in (Categorical, MultiCategorical, Mixed, DiagonalGaussian, SquashedGaussian)
}
"""The first kind whose key is among the outputs is the right one."""


def distribution_of(outputs: Outputs) -> Distribution:
    return next(_KINDS[key](outputs) for key in _KINDS if key in outputs)


def categorical_kind(is_branched: bool) -> type[Categorical]:
    return MultiCategorical if is_branched else Categorical


def log_probability(outputs: Outputs, actions: Tensor) -> Tensor:
    return distribution_of(outputs).log_probability(actions)


def entropy(outputs: Outputs) -> Tensor:
    return distribution_of(outputs).entropy()


def importance_ratios(policy: Outputs, behaviour: Outputs, actions: Tensor) -> Tensor:
    """π / μ of each action. They are finite, and no gradient flows through them."""
    log_ratios = log_probability(policy, actions) - log_probability(behaviour, actions)
    return tf.stop_gradient(tf.exp(tf.minimum(log_ratios, _LARGEST_LOG_RATIO)))


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """values[..., indices], row by row."""
    mask = tf.ensure_shape(tf.one_hot(indices, values.shape[-1]), values.shape)
    return tf.reduce_sum(values * mask, axis=-1)
