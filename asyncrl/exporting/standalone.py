"""One policy of a checkpoint as one Keras model, from observations to the environment's actions."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from asyncrl.algorithms.policy_set import make_algorithm
from asyncrl.backend.framework import Model, Tensor, keras
from asyncrl.envs.parts import Part, choices_of
from asyncrl.envs.policies import qualified
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.custom import named_weights
from asyncrl.networks.layout import Layout, normalized_parts
from asyncrl.networks.local import STATE_SUFFIX, in_float32, memory_widths
from asyncrl.rl.distributions import Categorical, Mixed, categorical_kind, distribution_of
from asyncrl.rl.moments import mean_and_factor
from asyncrl.rl.trajectory import Named
from asyncrl.runs.checkpoint import Checkpoint

ACTION, STATE, NEXT_STATE = "action", "state", "next_state"
SAMPLED_ACTION, RANDOM = "sampled_action", "random"
LOGITS, Q_VALUES = "logits", "q_values"
_CRITICS_STATE = f"critic{STATE_SUFFIX}"
_FARTHEST_MEAN = {False: 1e4, True: 2.0**24}
"""The largest |mean| / std for a float32 input, keyed by whether the space's type fits float32."""


def input_names(spaces: Spaces) -> dict[str, str]:
    """For each part of the observation, a name that every format accepts."""
    return dict(zip(spaces.parts, _plain_names(spaces.parts), strict=True))


def output_names(spaces: Spaces, root: str = ACTION) -> dict[str, Part]:
    """Each part of the action by such a name. An action that is not nested is `root` itself."""
    parts = spaces.actions.parts
    return dict(zip(_plain_names(part.name(root) for part in parts), parts, strict=True))


def _plain_names(texts: Iterable[str]) -> list[str]:
    names: list[str] = []
    for text in texts:
        name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
        while name in names:
            name += "_"
        names.append(name)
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
        outputs, scores = _scores(raw, spaces)
        outputs |= _actions(raw, scores, spaces, ACTION)
        if samples:
            inputs[RANDOM] = keras.Input(scores.shape[1:], name=RANDOM)
            # The largest of logits plus Gumbel noise is a sample of their softmax.
            uniform = keras.ops.minimum(keras.ops.maximum(inputs[RANDOM], 1e-20), 1 - 1e-7)
            noisy = scores - keras.ops.log(-keras.ops.log(uniform))
            outputs |= _actions(raw, noisy, spaces, SAMPLED_ACTION)
        for name in states.keys() - {_CRITICS_STATE}:
            inputs[STATE], outputs[NEXT_STATE] = states[name], raw[name]
        return keras.Model(inputs, outputs, name="policy")


def _call_exported(layer: Any, *arguments: Any, **keywords: Any) -> Any:
    return getattr(layer, "exported", layer)(*arguments, **keywords)


def _trained(checkpoint: Checkpoint, policy: str) -> Model:
    algorithm = make_algorithm(checkpoint.settings, checkpoint.policies[policy])
    model = algorithm.build()[algorithm.policy_group]
    weights = named_weights(model)
    stored = checkpoint.network(qualified(policy, algorithm.policy_group))
    Layout({name: tuple(x.shape) for name, x in weights.items()}).check(stored)
    for name, weight in weights.items():
        weight.assign(stored[name].astype(weight.dtype))
    for layer in model._flatten_layers():
        getattr(layer, "finalize_state", lambda: None)()  # Normalization keeps derived tensors.
    for layer in (x for x in model.layers if hasattr(x, "normalizer_name")):
        moments = checkpoint.normalizers[f"{policy}/{layer.normalizer_name}"]
        layer.assignments(*mean_and_factor(moments))
    return model


def _scores(raw: Named, spaces: Spaces) -> tuple[Named, Tensor]:
    """The logits or the Q-values as outputs and by themselves, if the action has choices."""
    if spaces.actions.continuous:
        return {}, None
    kind = Mixed if spaces.actions.mixed else categorical_kind(spaces.actions.branched)
    name, scores = (LOGITS, raw[kind.keys[0]]) if kind.keys[0] in raw else (Q_VALUES, raw["q"])
    return {name: scores}, scores


def _actions(raw: Named, scores: Tensor, spaces: Spaces, root: str) -> Named:
    """The options with the highest `scores` and the mean amounts, for the environment."""
    actions, ops, outputs = spaces.actions, keras.ops, {}
    if actions.options:
        best = ops.cast(Categorical({"preferences": scores}).mode(ops), "int64")
        choices = ops.reshape(best, (-1, len(actions.branches)))
    if actions.amounts:
        mean = raw["mean"] if actions.mixed else distribution_of(raw).mode(ops)
        amounts = actions.scale.stretch(mean, ops, np.float32)
    for name, part in output_names(spaces, root).items():
        space, columns = part.space, actions.columns[part.path]
        if isinstance(space, Box):
            values = _within(space, amounts[:, columns])
        else:
            values = choices[:, columns] + choices_of(space)[0]
        dtype = np.dtype(space.dtype)
        values = ops.reshape(values, (-1, *part.shape))
        outputs[name] = values if dtype.kind == "f" else ops.cast(values, dtype.name)
    return outputs


def _within(box: Box, amounts: Tensor) -> Tensor:
    largest = np.finfo(np.float32).max
    low, high = (
        np.ravel(x).astype(np.float64).clip(-largest, largest).astype(np.float32)
        for x in (box.low, box.high)
    )
    amounts = amounts if box.dtype.kind == "f" else keras.ops.round(amounts)
    return keras.ops.minimum(keras.ops.maximum(amounts, low), high)
