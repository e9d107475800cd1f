"""One policy of a checkpoint as one Keras model, from observations to the environment's actions."""

import re

import numpy as np
from gymnasium.spaces import Box

from asyncrl.algorithms.lineup import make_algorithm
from asyncrl.backend.framework import Tensor, keras
from asyncrl.envs.parts import choices_of
from asyncrl.envs.policies import qualified
from asyncrl.envs.spaces import Spaces
from asyncrl.exporting.plain import plainly
from asyncrl.networks.layout import Layout
from asyncrl.networks.local import in_float32
from asyncrl.networks.memory import SUFFIX, memory_widths
from asyncrl.networks.normalizers import normalized_parts
from asyncrl.networks.own import weight_shapes
from asyncrl.networks.preparation import Standardize
from asyncrl.rl.moments import mean_and_factor
from asyncrl.runs.checkpoint import Checkpoint

ops = keras.ops

ACTION, STATE, NEXT_STATE = "action", "state", "next_state"
SAMPLED_ACTION, RANDOM = "sampled_action", "random"
_SCORES = {"preferences": "logits", "branches": "logits", "q": "q_values"}
_CRITICS_STATE = f"critic{SUFFIX}"
_FARTHEST_MEAN = {False: 1e4, True: 2.0**24}
"""In deviations from 0, for a float32 input, by whether the space itself claims to fit that."""


def input_names(spaces: Spaces) -> dict[str, str]:
    """For each part, a name that every format takes."""
    names: dict[str, str] = {}
    for part in spaces.parts:
        name = re.sub(r"[^a-z0-9]+", "_", part.lower()).strip("_")
        while name in names.values():
            name += "_"
        names[part] = name
    return names


def observed_moments(checkpoint: Checkpoint, policy: str) -> dict[str, np.ndarray]:
    """Of each part that has a normalizer."""
    names = normalized_parts(checkpoint.settings, checkpoint.policies[policy])
    return {key: checkpoint.normalizers[f"{policy}/{name}"] for key, name in names.items()}


def input_types(checkpoint: Checkpoint, policy: str) -> dict[str, type[np.generic]]:
    """Numbers come in float32, unless that would blur what the agent has learned to tell apart."""
    parts = checkpoint.policies[policy].parts
    types = {key: np.float32 if x.dtype is np.float64 else x.dtype for key, x in parts.items()}
    for key, moments in observed_moments(checkpoint, policy).items():
        mean, factor = mean_and_factor(moments)
        is_narrow = np.can_cast(parts[key].space.dtype or np.float64, np.float32)
        if np.abs(mean * factor).max() > _FARTHEST_MEAN[is_narrow]:
            types[key] = parts[key].dtype
    return types


def standalone(checkpoint: Checkpoint, policy: str, samples: bool) -> keras.Model:
    """It takes and gives dictionaries. What only learning needs is left out."""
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
            trained, [*inputs.values(), *restarts, *states.values()], lambda x: x, plainly
        ).output
        outputs = _continuous(raw, spaces) if spaces.continuous else _discrete(raw, spaces)
        if samples:
            inputs[RANDOM] = keras.Input(outputs["logits"].shape[1:], name=RANDOM)
            # The largest of logits plus Gumbel noise is a sample of their softmax.
            uniform = ops.minimum(ops.maximum(inputs[RANDOM], 1e-20), 1 - 1e-7)
            outputs[SAMPLED_ACTION] = _best(outputs["logits"] - ops.log(-ops.log(uniform)), spaces)
        for name in states.keys() - {_CRITICS_STATE}:
            inputs[STATE], outputs[NEXT_STATE] = states[name], raw[name]
        return keras.Model(inputs, outputs, name="policy")


def _trained(checkpoint: Checkpoint, policy: str) -> keras.Model:
    algorithm = make_algorithm(checkpoint.settings, checkpoint.policies[policy])
    model = algorithm.build()[algorithm.policy_group]
    layout = Layout(weight_shapes(model))
    stored = checkpoint.named(qualified(policy, algorithm.policy_group), "weights")
    arrays = layout.split(layout.join(stored)).values()
    for variable, array in zip(model.trainable_variables, arrays, strict=True):
        variable.assign(array)
    for layer in (x for x in model.layers if isinstance(x, Standardize)):
        moments = checkpoint.normalizers[f"{policy}/{layer.normalizer_name}"]
        layer.assignments(*mean_and_factor(moments))
    return model


def _whole(spaces: Spaces) -> str:
    """The type of an action that is whole numbers."""
    return np.dtype(spaces.action.dtype).name


def _discrete(raw: dict[str, Tensor], spaces: Spaces) -> dict[str, Tensor]:
    key = next(key for key in _SCORES if key in raw)
    return {ACTION: _best(raw[key], spaces), _SCORES[key]: raw[key]}


def _best(scores: Tensor, spaces: Spaces) -> Tensor:
    # Keras's argmax of floats takes their bits apart, which ONNX cannot.
    is_best = ops.equal(scores, ops.max(scores, axis=-1, keepdims=True))
    choices = ops.cast(ops.argmax(ops.cast(is_best, "int32"), axis=-1), "int64")
    shape = spaces.action.shape or ()
    action = ops.reshape(choices, (-1, *shape)) + choices_of(spaces.action)[0].reshape(shape or 1)
    return ops.cast(action, _whole(spaces))


def _continuous(raw: dict[str, Tensor], spaces: Spaces) -> dict[str, Tensor]:
    box = spaces.action
    assert isinstance(box, Box)
    mean = raw["mean"] if "mean" in raw else ops.tanh(raw["unsquashed_mean"])
    largest = np.finfo(np.float32).max
    low, high = (
        np.ravel(x).astype(np.float64).clip(-largest, largest).astype(np.float32)
        for x in (box.low, box.high)
    )
    is_whole = not np.issubdtype(box.dtype, np.floating)
    action = spaces.action_scale.stretch(mean, ops, np.float32)
    action = ops.minimum(ops.maximum(ops.round(action) if is_whole else action, low), high)
    action = ops.reshape(action, (-1, *box.shape))
    return {ACTION: ops.cast(action, _whole(spaces)) if is_whole else action}
