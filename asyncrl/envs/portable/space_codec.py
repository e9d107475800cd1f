"""A space of Gymnasium or gym as strict JSON, and back as Gymnasium's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from asyncrl.errors import InputError

_LEAVES = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")


def encode(space: Any, name: str) -> dict[str, Any]:
    """`name` names the space in errors."""
    kinds = [kind.__name__ for kind in type(space).__mro__]
    kind = next((known for known in (*_LEAVES, "Dict", "Tuple") if known in kinds), None)
    start = getattr(space, "start", 0)
    if kind == "Discrete":
        return {"type": kind, "n": int(space.n), "start": int(start)}
    if kind == "MultiDiscrete":
        sizes = np.asarray(space.nvec)
        starts = np.broadcast_to(start, sizes.shape).ravel().tolist()
        return {**multi_discrete(sizes.ravel().tolist()), "shape": [*sizes.shape], "start": starts}
    if kind == "MultiBinary":
        return {"type": kind, "shape": [int(size) for size in space.shape]}
    if kind == "Box":
        return box(space.low, space.high, space.shape, space.dtype)
    if kind == "Dict":
        if {type(key) for key in space.spaces} not in ({str}, {int}, set()):
            raise InputError(f"the keys of {name} should be text, not {list(space.spaces)}.")
        keys = sorted(space.spaces)
        items = [encode(space.spaces[key], f"{name}[{key!r}]") for key in keys]
        return {"type": kind, "keys": keys, "items": items}
    if kind == "Tuple":
        return {
            "type": kind,
            "items": [encode(x, f"{name}[{i}]") for i, x in enumerate(space.spaces)],
        }
    raise InputError(
        f"{name} is a {kinds[0]}. asyncrl takes {', '.join(_LEAVES)}, and observations that are a "
        "Dict or Tuple of those. A wrapper in env.wrappers can drop or convert it."
    )


def box(low: Any, high: Any, shape: Any, dtype: Any) -> dict[str, Any]:
    return {
        "type": "Box",
        "shape": [int(size) for size in shape],
        "dtype": np.dtype(dtype).name,
        "low": _bound(low),
        "high": _bound(high),
    }


def multi_discrete(sizes: list[int]) -> dict[str, Any]:
    return {"type": "MultiDiscrete", "shape": [len(sizes)], "n": sizes, "start": [0] * len(sizes)}


def _bound(bound: Any) -> list[float | str]:
    """One value if all are equal, else all of them. Infinities are text."""
    values = np.ravel(bound)
    if (values == values[:1]).all():
        values = values[:1]
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def elements(content: dict[str, Any]) -> int:
    """How many numbers stand for a member of the space, at least."""
    if content["type"] not in _LEAVES:
        return sum(elements(item) for item in content["items"])
    if "Discrete" in content["type"]:
        return sum(abs(int(size)) for size in np.ravel(np.array(content["n"], object)))
    return abs(np.prod([int(size) for size in content["shape"]], dtype=object))


def decode(content: dict[str, Any]) -> Any:
    from gymnasium import spaces

    kind = content["type"]
    if kind == "Discrete":
        return spaces.Discrete(content["n"], start=content["start"])
    if kind == "MultiDiscrete":
        sizes, starts = (np.reshape(content[key], content["shape"]) for key in ("n", "start"))
        return spaces.MultiDiscrete(sizes, start=starts)
    if kind == "MultiBinary":
        shape = content["shape"]
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if kind == "Box":
        shape, dtype = tuple(content["shape"]), np.dtype(content["dtype"])
        if dtype.kind not in "biuf":
            raise ValueError(f"a Box cannot hold {dtype}")
        low, high = (np.resize(np.array(content[end], dtype), shape) for end in ("low", "high"))
        return spaces.Box(low, high, shape, dtype.type)
    items = [decode(item) for item in content["items"]]
    if kind == "Dict":
        return spaces.Dict({key: items[i] for i, key in enumerate(content["keys"])})
    return spaces.Tuple(items)
