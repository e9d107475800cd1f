"""Spaces as strict JSON, for checkpoints."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from asyncrl.envs.spaces import MAX_ELEMENTS, Spaces


def spaces_to_json(both: Spaces) -> dict[str, Any]:
    return {"observation": _encode(both.observation), "action": _encode(both.action)}


def spaces_from_json(content: dict[str, Any]) -> Spaces:
    """The inverse. It refuses to allocate for spaces that no run could have had."""
    if max(_elements(content["observation"]), _elements(content["action"])) > MAX_ELEMENTS:
        raise ValueError(f"a space has more than {MAX_ELEMENTS:,} elements")
    both = Spaces(_decode(content["observation"]), _decode(content["action"]))
    both.traits()
    return both


def canonical(observation: spaces.Space, action: spaces.Space) -> Spaces:
    """The spaces as a checkpoint gives them back: free of the user's subclasses and code."""
    both = Spaces(observation, action)
    both.traits()
    return spaces_from_json(spaces_to_json(both))


def _encode(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.Box):
        return {
            "type": "Box",
            "shape": list(space.shape),
            "dtype": np.dtype(space.dtype).name,
            "low": _encode_bound(space.low),
            "high": _encode_bound(space.high),
        }
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces)
        return {"type": "Dict", "keys": keys, "items": [_encode(space[key]) for key in keys]}
    assert isinstance(space, spaces.Tuple)
    return {"type": "Tuple", "items": [_encode(item) for item in space.spaces]}


def _encode_bound(bound: np.ndarray) -> list[float | str]:
    """One value if all are equal, else all of them. Infinities are text."""
    values = bound.ravel()
    if (values == values[:1]).all():
        values = values[:1]
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def _elements(content: dict[str, Any]) -> int:
    if "items" in content:
        return sum(_elements(item) for item in content["items"])
    sizes = [content["n"]] if content["type"] == "Discrete" else content["shape"]
    return abs(math.prod(int(size) for size in sizes))


def _decode(content: dict[str, Any]) -> spaces.Space:
    kind = content["type"]
    if kind in ("Discrete", "Box") and "items" in content:
        raise ValueError(f"a {kind} space has no items")
    if kind == "Discrete":
        return spaces.Discrete(content["n"], start=content["start"])
    if kind == "Box":
        shape, dtype = tuple(content["shape"]), np.dtype(content["dtype"])
        if dtype.kind not in "biuf":
            raise ValueError(f"a Box cannot hold {dtype}")
        low, high = (np.resize(np.array(content[end], dtype), shape) for end in ("low", "high"))
        return spaces.Box(low, high, shape, dtype.type)
    items = [_decode(item) for item in content["items"]]
    if kind == "Dict":
        return spaces.Dict(dict(zip(content["keys"], items, strict=True)))
    return spaces.Tuple(items)
