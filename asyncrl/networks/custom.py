"""A custom Keras torso: calling its builder, checking it, and naming its weights."""

import re
from collections import defaultdict
from typing import Any

from asyncrl import imports
from asyncrl.backend.framework import Model, Tensor, keras, tf
from asyncrl.envs.parts import nested
from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError
from asyncrl.rl.trajectory import Named

_TORSO_PREFIX = "own_"


def custom_torso(
    path: str, kwargs: dict[str, Any], key: str, spaces: Spaces, prepared: Named, name: str
) -> Tensor:
    """Flat features. The builder sees the prepared parts nested as the observation is."""
    inputs = {part: keras.Input(x.shape[1:]) for part, x in prepared.items()}
    by_path = {part.path: inputs[k] for k, part in spaces.parts.items()}
    if spaces.mask == "info":
        del by_path[(MASK,)]
    features = _call_builder(path, kwargs, key, _observation(spaces, by_path))
    if not isinstance(features, keras.KerasTensor) or None in features.shape[1:]:
        raise InputError(
            f"{path} should give a layer, a model, or one tensor of a known size, not {features!r}."
        )
    features = keras.ops.cast(keras.layers.Flatten("channels_last")(features), "float32")
    try:
        model = keras.Model(list(inputs.values()), features, name=_TORSO_PREFIX + name)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if not tf.executing_eagerly():  # An export runs eagerly, and training has checked it.
        _check(model, path)
    return model(list(prepared.values()))


def _call_builder(path: str, kwargs: dict[str, Any], key: str, inputs: Any) -> Any:
    builder = imports.load(path)
    if isinstance(builder, keras.Layer):
        raise InputError(
            f"{path} is one built network, but asyncrl needs several copies. Name its "
            "builder: a function or class that makes a new network."
        )
    first = next(iter(imports.signature_of(builder).parameters.values()), None)
    takes_inputs = (
        not isinstance(builder, type)
        and first is not None
        and first.default is first.empty
        and first.kind is not first.VAR_KEYWORD
        and first.name not in kwargs
    )
    given = [inputs] if takes_inputs else []
    built = builder(*given, **imports.arguments(builder, path, kwargs, key, len(given)))
    return built(inputs) if isinstance(built, keras.Layer) else built


def _observation(spaces: Spaces, by_path: dict[Any, Tensor]) -> Any:
    observation = nested(spaces.observation, lambda path, _: by_path.get(path))
    return observation | {MASK: by_path[(MASK,)]} if spaces.mask == "observation" else observation


def _check(model: Model, path: str) -> None:
    """Weights are shared as float32 numbers, and a policy that learns must be one that acted."""
    graph = tf.compat.v1.get_default_graph()
    for weight in model.weights:
        is_whole = not weight.trainable and "float" not in weight.dtype
        if (weight.constraint and weight.trainable) or not (weight.dtype == "float32" or is_whole):
            raise InputError(f"{path}: {weight.path} should be float32, with no constraint.")
        if getattr(weight.value, "graph", None) is not graph:
            raise InputError(f"{path} should make new layers each time that it is called.")
    before = len(graph.get_operations())
    model([tf.compat.v1.placeholder(tf.float32, x.shape) for x in model.inputs], training=False)
    for operation in graph.get_operations()[before:]:
        if re.search("Random|TruncatedNormal|Multinomial", operation.type):
            layer = "/".join(operation.name.split("/")[1:2])
            raise InputError(
                f"{path}: {layer} draws random numbers even when `training` is false, so the "
                "policy that learns would not be the one that acted. To explore by noise, "
                "set network.noisy instead."
            )


def torsos_of(model: Model) -> list[Model]:
    """The custom ones."""
    models = (layer for layer in model.layers if isinstance(layer, keras.Model))
    return [x for x in models if x.name.startswith(_TORSO_PREFIX)]


def named_weights(model: Model) -> dict[str, Any]:
    """The weights that a checkpoint holds, by names that are the same in every process.

    The trainable ones come first, in Keras's order. Freezing a weight does not change its name.
    """
    names, untrained = {}, []
    for torso in torsos_of(model):
        weights, stem = torso.weights, torso.name.removeprefix(_TORSO_PREFIX)
        for weight, name in zip(weights, _renumbered([w.path for w in weights]), strict=True):
            names[id(weight)] = f"{stem}/{name}"
        untrained += [weight for weight in weights if not weight.trainable]
    return {names.get(id(x), x.path): x for x in (*model.trainable_variables, *untrained)}


def weight_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    """Of the trainable weights."""
    return {name: tuple(x.shape) for name, x in named_weights(model).items() if x.trainable}


def _renumbered(paths: list[str]) -> list[str]:
    """Number the unnamed layers within one torso. Keras numbers them across the whole process.

    Checkpoints store these names. So do not rename or remove a layer class of asyncrl.
    """
    unnamed = {
        "variable",
        *(kind.__name__.lower().replace("_", "") for kind in _subclasses(keras.Layer)),
    }
    seen: dict[str, dict[str, int]] = defaultdict(dict)

    def renumber(word: str) -> str:
        stem = re.sub(r"_\d+$", "", word)
        if stem.replace("_", "") not in unnamed:
            return word
        number = seen[stem].setdefault(word, len(seen[stem]))
        return f"{stem}_{number}" if number else stem

    names: list[str] = []
    for path in paths:
        name = "/".join(map(renumber, path.split("/")))
        while name in names:  # Layers inside different layers may share a name.
            name += "+"
        names.append(name)
    return names


def _subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_subclasses, type.__subclasses__(kind)))
