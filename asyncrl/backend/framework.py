"""TensorFlow and Keras. Import them from here, and they load quietly when they are first used.

Loading takes seconds. So a command can import any module that defines no Keras layer, and still
refuse bad input at once.
"""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from asyncrl.errors import RunError

__all__ = ["Model", "Tensor", "keras", "load_tensorflow", "tf"]

Tensor = Any
Model = Any


@cache
def load_tensorflow() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"
    stderr = os.dup(2)
    try:
        # TensorFlow's C++ logs a few lines while it loads, before it has read its log level.
        if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), 2)
        import keras
        import tensorflow  # noqa: F401
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    if (backend := keras.backend.backend()) != "tensorflow":
        raise RunError(f"Keras runs on {backend} here, but asyncrl needs KERAS_BACKEND=tensorflow.")


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        load_tensorflow()
        return getattr(sys.modules[self._name], attribute)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras, tf = _LazyModule("keras"), _LazyModule("tensorflow")
