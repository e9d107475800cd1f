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
        if isinstance(value, np.generic) and type(value.item()) in _PLAIN:
            return [value.item()]
        if hasattr(value, "__array__") and not isinstance(value, type):
            array = np.asarray(value)
            if array.dtype.kind in "biuf":
                return [array.dtype.str, array.shape, array.tobytes()]
        kind: Any
        for kind in (tuple, list, int, float, str):
            if isinstance(value, kind):
                return [kind(value)]
        return [dict(value) if isinstance(value, Mapping) else f"<{type(value).__name__}>"]


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, parts: Any) -> Any:
        if len(parts) == 1:
            return parts[0]
        dtype, shape, data = parts
        return np.frombuffer(data, dtype).reshape(shape).copy()


def dumps(message: Any) -> bytes:
    """Numbers, text, arrays and containers are kept. Anything else becomes its type's name."""
    stream = io.BytesIO()
    _Pickler(stream, protocol=4).dump(message)
    return stream.getvalue()


def loads(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
