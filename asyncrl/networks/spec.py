"""From observations to a model's outputs. Layer names become the names of checkpoint arrays."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, keras
from asyncrl.config.settings import Settings
from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.spaces import Spaces
from asyncrl.imports import is_path
from asyncrl.networks.convolutions import image_features
from asyncrl.networks.custom import custom_torso
from asyncrl.networks.layers import FIRST_LOG_STD, LOG_STD_RANGE, Gaussian, Recurrent, Scalar, dense
from asyncrl.networks.layout import normalized_parts
from asyncrl.networks.local import STATE_SUFFIX
from asyncrl.networks.preparation import Image, Standardize, Vector
from asyncrl.rl.distributions import ILLEGAL, Mixed, categorical_kind
from asyncrl.rl.trajectory import Named

_ACTION_UNITS = 256
"""The width of the layer that joins a critic's action and features, if no hidden layer does."""


def _first_biases(layer_norm: bool) -> Any:
    """An observation that never changes is standardized to 0, where a ReLU has no gradient.

    Layer normalization would remove equal biases, and with them the size of the observation.
    """
    initializers = keras.initializers
    return initializers.RandomUniform(-0.5, 0.5) if layer_norm else initializers.Constant(0.1)


class NetworkSpec:
    """Builds one model: its inputs, any number of torsos on those, and heads on the torsos."""

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        self.spaces = spaces
        self.noisy = settings.network.noisy
        self._settings = settings
        self._inputs = {
            name: keras.Input(part.shape, dtype=part.dtype.__name__)
            for name, part in spaces.parts.items()
        }
        self._restarts = keras.Input([None], dtype="bool")
        self._states: dict[str, tuple[Tensor, Tensor]] = {}

    def torso(self, name: str, is_critic: bool = False, action: Tensor = None) -> Tensor:
        """Each part's features, then dense layers over them all, then any LSTM.

        A critic's `action` joins the features. Such a torso chooses nothing, so it is never noisy.
        Nor is a layer that reads the observation itself, which noise would only blur.
        """
        network = self._settings.network
        hidden = network.hidden or []
        custom = None
        if is_critic and network.critic is not None:
            custom = (network.critic, network.critic_kwargs, "network.critic_kwargs")
            hidden = hidden if is_path(network.name) else []
        elif is_path(network.name):
            custom = (network.name, network.kwargs, "network.kwargs")
        if custom is None:
            features = self._built_in_features(name)
        else:
            features = [custom_torso(*custom, self.spaces, self._prepared, name)]
            hidden = hidden or [_ACTION_UNITS] * (action is not None)
        features += [] if action is None else [action]
        x = keras.layers.Concatenate()(features) if len(features) > 1 else features[0]
        is_raw = custom is None and all(p.image_axes is None for p in self.spaces.parts.values())
        for index, units in enumerate(hidden):
            reads_observation = is_raw and index == 0
            noisy = "none" if action is not None or reads_observation else self.noisy
            bias = _first_biases(network.layer_norm) if reads_observation else "zeros"
            label = f"{name}_dense{index}"
            activation = None if network.layer_norm else network.activation
            x = dense(units, label, math.sqrt(2), activation, noisy, bias)(x)
            if network.layer_norm:
                x = keras.layers.LayerNormalization(epsilon=1e-5, name=f"{name}_norm{index}")(x)
                x = keras.layers.Activation(network.activation)(x)
        return self._add_lstm(x, name) if network.lstm else x

    def dense(self, x: Tensor, units: int, name: str, gain: float, noisy: bool = True) -> Tensor:
        """A linear output layer. It is noisy if both `noisy` and the settings say so."""
        return dense(units, name, gain, noisy=self.noisy if noisy else "none")(x)

    def policy_head(self, features: Tensor) -> Named:
        """Logits, a Gaussian, or both. A small gain makes the first policy nearly uniform."""
        actions, outputs = self.spaces.actions, {}
        if actions.amounts:
            mean = self.dense(features, actions.amounts, "mean", 0.01)
            outputs = Gaussian(actions.bounded, name="spread")(mean)
        if actions.options:
            logits = self.dense(features, actions.options, "logits", 0.01)
            kind = Mixed if actions.mixed else categorical_kind(actions.branched)
            outputs[kind.keys[0]] = self.legal_options(logits)
        return outputs

    def deterministic_head(self, features: Tensor) -> Named:
        return {"mean": dense(self.spaces.actions.size, "mean", 0.01, "tanh", self.noisy)(features)}

    def squashed_head(self, features: Tensor, log_temperature: float) -> Named:
        """A `SquashedGaussian` whose width depends on the state, and SAC's learned temperature."""
        (low, high), size = LOG_STD_RANGE, self.spaces.actions.size
        spread = self.dense(features, size, "spread", 0.01)
        first = math.log((FIRST_LOG_STD - low) / (high - FIRST_LOG_STD))
        return {
            "unsquashed_mean": self.dense(features, size, "mean", 0.01),
            "log_std": low + (high - low) * keras.ops.sigmoid(spread + first),
            "log_temperature": Scalar(log_temperature, name="log_temperature")(features),
        }

    def q_head(self, features: Tensor, dueling: bool) -> Tensor:
        if not dueling:
            return self.dense(features, self.spaces.actions.size, "q", 0.1)
        advantages = self.dense(features, self.spaces.actions.size, "advantage", 0.1)
        centred = advantages - keras.ops.mean(advantages, axis=-1, keepdims=True)
        return self.dense(features, 1, "value", 0.1) + centred  # Wang et al. 2016, eq. 9.

    def legal_options(self, scores: Tensor) -> Tensor:
        """`ILLEGAL` where the mask says so. Several choices become [N, choices, most options]."""
        if (mask := self._inputs.get(MASK)) is not None:
            mask = keras.ops.cast(mask[:, -1] if self.spaces.depth > 1 else mask, "bool")
            scores = keras.ops.where(mask, keras.ops.maximum(scores, ILLEGAL / 2), ILLEGAL)
        if not self.spaces.actions.branched:
            return scores
        sizes = self.spaces.actions.branches[:, None]
        options = np.arange(sizes.max())
        columns = np.cumsum(sizes)[:, None] - sizes + np.minimum(options, sizes - 1)
        return keras.ops.where(options < sizes, keras.ops.take(scores, columns, axis=1), ILLEGAL)

    def model(self, outputs: Named, *more: Tensor) -> keras.Model:
        """The model's inputs are the observation's parts, then `more`, then the `memory_inputs`."""
        names = sorted(self._states)
        memory: list[Any] = [self._restarts] * bool(names) + [self._states[k][0] for k in names]
        states = {name: self._states[name][1] for name in names}
        return keras.Model([*self._inputs.values(), *more, *memory], {**outputs, **states})

    @cached_property
    def _standardized(self) -> Named:
        """The parts that have a normalizer."""
        clips = self._settings.env.clip_observations
        return {
            key: Standardize(name, self.spaces.parts[key], clips)(self._inputs[key])
            for key, name in normalized_parts(self._settings, self.spaces).items()
        }

    @cached_property
    def _prepared(self) -> Named:
        prepared = {}
        for key, part in self.spaces.parts.items():
            if part.image_axes is not None:
                source, image = self._image(key, None)
                prepared[key] = image(source)
            elif key in self._standardized:
                prepared[key] = self._standardized[key]
            else:
                vector = Vector(part, self._settings.network.scale_observations)
                prepared[key] = vector(self._inputs[key])
        return prepared

    def _image(self, key: str, motion_gain: float | None) -> tuple[Tensor, Image]:
        """A grid's or a picture's numbers, and the layer that lays them out."""
        part, largest = self.spaces.parts[key], self._settings.env.frame_size
        image = Image(part, largest, motion_gain, scale=key not in self._standardized)
        return self._standardized.get(key, self._inputs[key]), image

    def _built_in_features(self, name: str) -> list[Tensor]:
        network, features = self._settings.network, []
        for index, (key, part) in enumerate(self.spaces.parts.items()):
            x = self._prepared[key]
            if part.image_axes is not None:
                source, image = self._image(key, network.motion_gain)
                x = image_features(source, image, network, f"{name}_image{index}")
            features.append(x if x.ndim == 2 else keras.layers.Flatten("channels_last")(x))
        return features

    def _add_lstm(self, x: Tensor, name: str) -> Tensor:
        """The heads also see the LSTM's input, so what needs no memory is learned as quickly."""
        units = self._settings.network.lstm_units
        before = keras.Input([2 * units])
        layer = Recurrent(units, self._settings.burn_in, f"{name}_lstm")
        output, after = layer(x, before, self._restarts)
        self._states[name + STATE_SUFFIX] = (before, after)
        return keras.layers.Concatenate()([x, output])
