"""The export formats. Each writes a Keras model, and returns what it reads back from the file."""

import inspect
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl.backend.framework import Model, keras, tf

Function = Callable[[dict[str, np.ndarray]], dict[str, Any]]

_OPSET = 17
_NESTED_ATTRIBUTES = ("activation", "recurrent_activation", "function", "cell", "layer")


def custom_objects(layer: Any) -> dict[str, Any]:
    """The user's classes and functions that a Keras file names, such as layers and activations."""
    kind = layer if inspect.isfunction(layer) else type(layer)
    if not kind.__module__.startswith("keras."):
        return {keras.saving.get_registered_name(kind): kind}
    nested = [getattr(layer, name, None) for name in _NESTED_ATTRIBUTES]
    nested += getattr(layer, "layers", [])
    nested += [x for name, x in getattr(layer, "__dict__", {}).items() if name.endswith("izer")]
    found = {name: x for y in nested if callable(y) for name, x in custom_objects(y).items()}
    return {name: x for name, x in found.items() if name != "<lambda>"}


def _as_function(model: Model) -> tuple[Any, list[Any]]:
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in model.input.items()]

    def serve(*arrays: Any) -> Any:
        return model({spec.name: x for spec, x in zip(specs, arrays, strict=True)})

    return tf.function(serve, input_signature=specs, autograph=False), specs


def _export_keras(model: Model, path: Path) -> Function:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Keras warns about lambdas; the note covers them.
        model.save(path)
    return keras.saving.load_model(path, custom_objects(model), safe_mode=False)


def _export_saved_model(model: Model, path: Path) -> Function:
    function, _ = _as_function(model)
    holder = tf.Module()
    holder.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(holder, str(path), function.get_concrete_function())
    loaded = tf.saved_model.load(str(path))
    return lambda arrays: loaded.signatures["serving_default"](**arrays)


class _Erfc:
    """Converts the Erfc operation, which GELU needs and tf2onnx lacks."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        one = graph.make_const(f"{node.name}_one", np.float32(1)).output[0]
        erf = graph.make_node("Erf", [node.input[0]]).output[0]
        node.type = "Sub"
        graph.replace_inputs(node, [one, erf])


def _export_onnx(model: Model, path: Path) -> Function:
    import onnxruntime
    import tf2onnx
    from tf2onnx.handler import tf_op

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # The export check finds any fault.
    tf_op("Erfc")(_Erfc)
    function, specs = _as_function(model)
    graph, _ = tf2onnx.convert.from_function(function, specs, opset=_OPSET)
    path.write_bytes(graph.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda arrays: dict(zip(names, session.run(names, arrays), strict=True))


FORMATS = {"keras": _export_keras, "saved-model": _export_saved_model, "onnx": _export_onnx}
