"""Nested arrays as bytes, for a learner's queue and for the files of a saved replay."""

import json
import math
from typing import Any

import numpy as np

_LENGTH_BYTES = 8
_ALIGNMENT = 16


def serialize(content: Any) -> bytes:
    """Nested arrays and JSON values as a JSON header, followed by the arrays' own bytes."""
    blocks: list[Any] = []
    size = 0

    def describe(array: np.ndarray) -> dict[str, Any]:
        nonlocal size
        start, padding = size, -array.nbytes % _ALIGNMENT
        blocks.extend([np.ascontiguousarray(array).reshape(-1).view(np.uint8), bytes(padding)])
        size += array.nbytes + padding
        return {"": [array.dtype.str, array.shape, start]}

    header = json.dumps(content, default=describe).encode()
    header += b" " * (-(_LENGTH_BYTES + len(header)) % _ALIGNMENT)
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, *blocks])


def deserialize(data: bytes) -> Any:
    """Tuples come back as lists, and the arrays are read-only views."""
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")

    def revive(entries: dict[str, Any]) -> Any:
        if "" not in entries:
            return entries
        dtype, shape, start = entries[""]
        return np.frombuffer(data, dtype, math.prod(shape), end + start).reshape(shape)

    return json.loads(data[_LENGTH_BYTES:end], object_hook=revive)
