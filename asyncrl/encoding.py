"""Arguments for the user's code, stored as JSON so that each arrives with the type that it had.

A value that JSON has no type for becomes `{"asyncrl_type": TYPE, "value": ...}`.
"""

from __future__ import annotations

import math
import re
import sys
from pathlib import Path
from typing import Any

from asyncrl import variables
from asyncrl.errors import InputError

TAG = "asyncrl_type"
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_DTYPES = r"bool|str|u?int(8|16|32|64)|float(16|32|64)"


def is_tagged(value: Any) -> bool:
    return type(value) is dict and TAG in value


def encode(value: Any, key: str) -> Any:
    """A value that is already encoded stays as it is. `key` names the value in errors."""
    kind, numpy = type(value), sys.modules.get("numpy")  # Without it, there can be no array.
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else _tagged("float", str(value))
    if kind is list:
        return [encode(item, f"{key}[{i}]") for i, item in enumerate(value)]
    if kind is dict and all(type(name) is str for name in value):
        return {name: encode(item, f"{key}.{name}") for name, item in value.items()}
    if kind is dict:
        pairs = [[encode(name, key), encode(x, f"{key}.{name}")] for name, x in value.items()]
        return _tagged("dict", pairs)
    if kind in _COLLECTIONS.values():
        items = encode(list(value), key)
        return _tagged(kind.__name__, items if kind is tuple else sorted(items, key=repr))
    if isinstance(value, Path):
        return _tagged("path", str(value))
    if numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic)):
        dtype = "str" if value.dtype.kind == "U" else value.dtype.name
        if re.fullmatch(_DTYPES, dtype):
            shape = list(value.shape) if kind is numpy.ndarray else None
            return _tagged("numpy", [dtype, shape, encode(value.ravel().tolist(), key)])
    raise InputError(
        f"{key} has the type {getattr(value, 'dtype', kind.__name__)}, which a setting cannot "
        "hold. Give numbers, text, paths, arrays or plain containers of those, or make the value "
        "inside your own code."
    )


def decode(value: Any, key: str) -> Any:
    """Undo `encode`, and fill in references to environment variables."""
    if type(value) is str:
        return variables.expand(value, key)
    if type(value) is list:
        return [decode(item, key) for item in value]
    if type(value) is not dict:
        return value
    if TAG not in value:
        return {name: decode(item, f"{key}.{name}") for name, item in value.items()}
    if value.keys() != {TAG, "value"}:
        raise InputError(f"{key} is stored as one {value[TAG]}, so it can only be set as a whole.")
    content = decode(value["value"], key)
    try:
        return _rebuild(value[TAG], content)
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):
        raise InputError(f"{key} is not a valid {TAG} {value[TAG]!r}.") from None


def _tagged(kind: str, content: Any) -> dict[str, Any]:
    return {TAG: kind, "value": content}


def _rebuild(kind: str, content: Any) -> Any:
    if kind != "numpy":
        makers: dict[str, Any] = {**_COLLECTIONS, "dict": dict, "float": float, "path": Path}
        return makers[kind](content)
    import numpy as np

    dtype, shape, values = content
    if not re.fullmatch(_DTYPES, dtype):  # Another dtype could take any amount of memory.
        raise ValueError(dtype)
    array = np.array(values, dtype)
    return array[0] if shape is None else array.reshape(shape)
