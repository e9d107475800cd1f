"""Writing a Keras model in each format, and reading it back as a function of named arrays."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asyncrl.backend.framework import keras, tf

Function = Callable[[dict[str, np.ndarray]], dict[str, Any]]

_OPSET = 17


class Format(NamedTuple):
    write: Callable[[keras.Model, Path], None]
    read: Callable[[keras.Model, Path], Function]


def own_layers(model: keras.Model) -> dict[str, type]:
    """The classes of the user's that a Keras file names."""
    found: dict[str, type] = {}
    for layer in getattr(model, "layers", []):
        is_own = not type(layer).__module__.startswith("keras.")
        found |= {type(layer).__name__: type(layer)} if is_own else own_layers(layer)
    return found


def _as_function(model: keras.Model) -> tuple[Any, list[Any]]:
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in model.input.items()]

    def serve(*arrays: Any) -> Any:
        return model({spec.name: x for spec, x in zip(specs, arrays, strict=True)})

    return tf.function(serve, input_signature=specs, autograph=False), specs


def _write_keras(model: keras.Model, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of lambdas, which the note mentions.
        model.save(path)


def _read_keras(model: keras.Model, path: Path) -> Function:
    return keras.saving.load_model(path, own_layers(model), safe_mode=False)


def _write_saved_model(model: keras.Model, path: Path) -> None:
    function, _ = _as_function(model)
    holder = tf.Module()
    holder.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(holder, str(path), function.get_concrete_function())


def _read_saved_model(model: keras.Model, path: Path) -> Function:
    loaded = tf.saved_model.load(str(path))
    return lambda arrays: loaded.signatures["serving_default"](**arrays)


def _write_onnx(model: keras.Model, path: Path) -> None:
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # Reading it back finds any fault.
    function, specs = _as_function(model)
    graph, _ = tf2onnx.convert.from_function(function, specs, opset=_OPSET)
    path.write_bytes(graph.SerializeToString())


def _read_onnx(model: keras.Model, path: Path) -> Function:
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
