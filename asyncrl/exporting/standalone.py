"""One policy of a checkpoint as one Keras model, from observations to the environment's actions."""

import re
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from asyncrl.algorithms.policy_set import make_algorithm
from asyncrl.backend.framework import Model, Tensor, keras
from asyncrl.envs.parts import choices_of
from asyncrl.envs.policies import qualified
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.custom import weight_shapes
from asyncrl.networks.layout import Layout, normalized_parts
from asyncrl.networks.local import STATE_SUFFIX, in_float32, memory_widths
from asyncrl.rl.distributions import Categorical, categorical_kind, distribution_of
from asyncrl.rl.moments import mean_and_factor
from asyncrl.runs.checkpoint import Checkpoint

ACTION, STATE, NEXT_STATE = "action", "state", "next_state"
SAMPLED_ACTION, RANDOM = "sampled_action", "random"
_CRITICS_STATE = f"critic{STATE_SUFFIX}"
_FARTHEST_MEAN = {False: 1e4, True: 2.0**24}
"""The largest |mean| / std for a float32 input, keyed by whether the space's type fits float32."""


def input_names(spaces: Spaces) -> dict[str, str]:
    """For each part of the observation, an input name that every format accepts."""
    names: dict[str, str] = {}
    for part in spaces.parts:
        name = re.sub(r"[^a-z0-9]+", "_", part.lower()).strip("_")
        while name in names.values():
            name += "_"
        names[part] = name
    return names


def observed_moments(checkpoint: Checkpoint, policy: str) -> dict[str, np.ndarray]:
    """The running moments of each part that has a normalizer."""
    names = normalized_parts(checkpoint.settings, checkpoint.policies[policy])
    return {key: checkpoint.normalizers[f"{policy}/{name}"] for key, name in names.items()}


def input_types(checkpoint: Checkpoint, policy: str) -> dict[str, type[np.generic]]:
    """Real inputs are float32, unless their normalizer needs more precision than that."""
    parts = checkpoint.policies[policy].parts
    types = {key: np.float32 if x.dtype is np.float64 else x.dtype for key, x in parts.items()}
    for key, moments in observed_moments(checkpoint, policy).items():
        mean, factor = mean_and_factor(moments)
        is_narrow = np.can_cast(parts[key].space.dtype or np.float64, np.float32)
        if np.abs(mean * factor).max() > _FARTHEST_MEAN[is_narrow]:
            types[key] = parts[key].dtype
    return types


def standalone(checkpoint: Checkpoint, policy: str, samples: bool) -> Model:
    """A model from named inputs to named outputs, without the parts that only learning needs."""
    spaces, types = checkpoint.policies[policy], input_types(checkpoint, policy)
    with in_float32():
        trained = _trained(checkpoint, policy)
        inputs = {
            name: keras.Input(spaces.parts[key].shape, dtype=types[key].__name__, name=name)
            for key, name in input_names(spaces).items()
        }
        states = {
            name: keras.Input([width], name=name if name == _CRITICS_STATE else STATE)
            for name, width in sorted(memory_widths(trained).items())
        }
        restarts = [keras.Input([None], dtype="bool")] if states else []
        raw = keras.models.clone_model(
            trained, [*inputs.values(), *restarts, *states.values()], lambda x: x, _call_exported
        ).output
        outputs = (_continuous if spaces.continuous else _discrete)(raw, spaces)
        if samples:
            inputs[RANDOM] = keras.Input(outputs["logits"].shape[1:], name=RANDOM)
            # The largest of logits plus Gumbel noise is a sample of their softmax.
            uniform = keras.ops.minimum(keras.ops.maximum(inputs[RANDOM], 1e-20), 1 - 1e-7)
            outputs[SAMPLED_ACTION] = _argmax_action(
                outputs["logits"] - keras.ops.log(-keras.ops.log(uniform)), spaces
            )
        for name in states.keys() - {_CRITICS_STATE}:
            inputs[STATE], outputs[NEXT_STATE] = states[name], raw[name]
        return keras.Model(inputs, outputs, name="policy")


def _call_exported(layer: Any, *arguments: Any, **keywords: Any) -> Any:
    return getattr(layer, "exported", layer)(*arguments, **keywords)


def _trained(checkpoint: Checkpoint, policy: str) -> Model:
    algorithm = make_algorithm(checkpoint.settings, checkpoint.policies[policy])
    model = algorithm.build()[algorithm.policy_group]
    layout = Layout(weight_shapes(model))
    stored = checkpoint.named(qualified(policy, algorithm.policy_group), "weights")
    arrays = layout.split(layout.join(stored)).values()
    for variable, array in zip(model.trainable_variables, arrays, strict=True):
        variable.assign(array)
    for layer in (x for x in model.layers if hasattr(x, "normalizer_name")):
        moments = checkpoint.normalizers[f"{policy}/{layer.normalizer_name}"]
        layer.assignments(*mean_and_factor(moments))
    return model


def _discrete(raw: dict[str, Tensor], spaces: Spaces) -> dict[str, Tensor]:
    logits = raw.get(categorical_kind(spaces.branched).keys[0])
    name, scores = ("q_values", raw["q"]) if logits is None else ("logits", logits)
    return {ACTION: _argmax_action(scores, spaces), name: scores}


def _argmax_action(scores: Tensor, spaces: Spaces) -> Tensor:
    choices = keras.ops.cast(Categorical({"preferences": scores}).mode(keras.ops), "int64")
    shape = spaces.action.shape or ()
    action = keras.ops.reshape(choices, (-1, *shape)) + choices_of(spaces.action)[0].reshape(
        shape or 1
    )
    return keras.ops.cast(action, np.dtype(spaces.action.dtype).name)


def _continuous(raw: dict[str, Tensor], spaces: Spaces) -> dict[str, Tensor]:
    box = spaces.action
    assert isinstance(box, Box)
    mean = distribution_of(raw).mode(keras.ops)
    largest = np.finfo(np.float32).max
    low, high = (
        np.ravel(x).astype(np.float64).clip(-largest, largest).astype(np.float32)
        for x in (box.low, box.high)
    )
    is_integer = not np.issubdtype(box.dtype, np.floating)
    action = spaces.action_scale.stretch(mean, keras.ops, np.float32)
    action = keras.ops.minimum(
        keras.ops.maximum(keras.ops.round(action) if is_integer else action, low), high
    )
    action = keras.ops.reshape(action, (-1, *box.shape))
    return {ACTION: keras.ops.cast(action, np.dtype(box.dtype).name) if is_integer else action}
