"""TensorFlow and Keras, imported without their log noise. Import them from here."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from asyncrl.errors import RunError


@contextmanager
def _muted_stderr() -> Iterator[None]:
    # TensorFlow's C++ logs a few lines while it loads, before it has read its log level.
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0":
        yield
        return
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
if "keras" not in sys.modules:
    os.environ["KERAS_BACKEND"] = "tensorflow"

with _muted_stderr():
    import keras
    import tensorflow as tf

if keras.backend.backend() != "tensorflow":
    raise RunError(
        f"Keras is running on {keras.backend.backend()} in this process; "
        "asyncrl needs KERAS_BACKEND=tensorflow."
    )

Tensor = Any

__all__ = ["Tensor", "keras", "tf"]
