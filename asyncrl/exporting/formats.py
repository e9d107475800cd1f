"""Writing a Keras model in each format, and reading it back as a function of named arrays."""

import inspect
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asyncrl.backend.framework import Model, keras, tf

Function = Callable[[dict[str, np.ndarray]], dict[str, Any]]

_OPSET = 17
_PARTS = ("activation", "recurrent_activation", "function", "cell", "layer")


class Format(NamedTuple):
    write: Callable[[Model, Path], None]
    read: Callable[[Model, Path], Function]


def custom_objects(layer: Any) -> dict[str, Any]:
    """The user's classes and functions that a Keras file names, such as layers and activations."""
    kind = layer if inspect.isfunction(layer) else type(layer)
    if not kind.__module__.startswith("keras."):
        return {keras.saving.get_registered_name(kind): kind}
    held = [getattr(layer, name, None) for name in _PARTS] + list(getattr(layer, "layers", []))
    held += [x for name, x in getattr(layer, "__dict__", {}).items() if name.endswith("izer")]
    found = {name: x for part in held if callable(part) for name, x in custom_objects(part).items()}
    return {name: x for name, x in found.items() if name != "<lambda>"}


def _as_function(model: Model) -> tuple[Any, list[Any]]:
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in model.input.items()]

    def serve(*arrays: Any) -> Any:
        return model({spec.name: x for spec, x in zip(specs, arrays, strict=True)})

    return tf.function(serve, input_signature=specs, autograph=False), specs


def _write_keras(model: Model, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of lambdas, which the note mentions.
        model.save(path)


def _read_keras(model: Model, path: Path) -> Function:
    return keras.saving.load_model(path, custom_objects(model), safe_mode=False)


def _write_saved_model(model: Model, path: Path) -> None:
    function, _ = _as_function(model)
    holder = tf.Module()
    holder.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(holder, str(path), function.get_concrete_function())


def _read_saved_model(model: Model, path: Path) -> Function:
    loaded = tf.saved_model.load(str(path))
    return lambda arrays: loaded.signatures["serving_default"](**arrays)


class _Erfc:
    """tf2onnx lacks it, and GELU needs it."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        one = graph.make_const(f"{node.name}_one", np.float32(1)).output[0]
        erf = graph.make_node("Erf", [node.input[0]]).output[0]
        node.type = "Sub"
        graph.replace_inputs(node, [one, erf])


def _write_onnx(model: Model, path: Path) -> None:
    import tf2onnx
    from tf2onnx.handler import tf_op

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # Reading it back finds any fault.
    tf_op("Erfc")(_Erfc)
    function, specs = _as_function(model)
    graph, _ = tf2onnx.convert.from_function(function, specs, opset=_OPSET)
    path.write_bytes(graph.SerializeToString())


def _read_onnx(model: Model, path: Path) -> Function:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda arrays: dict(zip(names, session.run(names, arrays), strict=True))


FORMATS = {
    "keras": Format(_write_keras, _read_keras),
    "saved-model": Format(_write_saved_model, _read_saved_model),
    "onnx": Format(_write_onnx, _read_onnx),
}
