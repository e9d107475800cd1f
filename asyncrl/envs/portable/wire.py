"""Messages between two interpreters, which need not agree on NumPy's version or on any class."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

_PLAIN = {type(None), bool, int, float, str, bytes, list, tuple, dict}


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return None
        if type(value) is np.ndarray and value.dtype.kind in "biuf":  # The most common case.
            return pickle.dumps((value.dtype.str, value.shape, value.tobytes()), 4)
        if isinstance(value, np.generic) and type(value.item()) in _PLAIN:
            return [value.item()]
        if hasattr(value, "__array__") and not isinstance(value, type):
            array = np.asarray(value)
            if array.dtype.kind in "biuf":
                return self.persistent_id(array)
        kind: Any
        for kind in (tuple, list, int, float, str):
            if isinstance(value, kind):
                return [kind(value)]
        return [dict(value) if isinstance(value, Mapping) else f"<{type(value).__name__}>"]


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, parts: Any) -> Any:
        if type(parts) is list:
            return parts[0]
        dtype, shape, data = pickle.loads(parts)
        return np.ndarray(shape, dtype, data).copy()


def dumps(message: Any) -> bytes:
    """Numbers, text, arrays and containers are kept. Anything else becomes its type's name."""
    stream = io.BytesIO()
    _Pickler(stream, protocol=4).dump(message)
    return stream.getvalue()


def loads(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
