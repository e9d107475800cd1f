"""A space of Gymnasium or gym as strict JSON, and back as Gymnasium's."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from asyncrl.errors import InputError

_LEAVES = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
_ADVICE = (
    f"asyncrl takes {', '.join(_LEAVES)}, and a Dict or Tuple of those. A wrapper in env.wrappers "
    "can convert it."
)


def encode_both(observation: Any, action: Any, owner: str = "") -> list[dict[str, Any]]:
    """An environment's two spaces. `owner` begins their names in errors."""
    encoded = encode(action, f"{owner}action")
    unreadable = left_out(encoded)
    if unreadable:
        raise InputError(f"no network can choose {unreadable[0]}. {_ADVICE}")
    _add_types(action, encoded)
    return [encode(observation, f"{owner}observation"), encoded]


def _add_types(space: Any, encoded: dict[str, Any]) -> None:
    """An environment gets its choices in the type of integer that its space has."""
    for key, item in zip(encoded.get("keys", itertools.count()), encoded.get("items", [])):
        _add_types(space.spaces[key], item)
    dtype = np.dtype(getattr(space, "dtype", None))
    if "Discrete" in encoded["type"] and dtype.kind in "iu" and dtype != np.int64:
        encoded["dtype"] = dtype.name


def encode(space: Any, name: str, is_part: bool = False) -> dict[str, Any]:
    """A part that no network can read, such as text, becomes an empty Dict."""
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
        items = [encode(space.spaces[key], f"{name}[{key!r}]", True) for key in keys]
        return {"type": kind, "keys": keys, "items": items}
    if kind == "Tuple":
        items = [encode(x, f"{name}[{i}]", True) for i, x in enumerate(space.spaces)]
        return {"type": kind, "items": items}
    if is_part:
        return {"type": "Dict", "keys": [], "items": [], "left_out": f"{name} (a {kinds[0]})"}
    raise InputError(f"{name} is a {kinds[0]}. {_ADVICE}")


def left_out(content: dict[str, Any]) -> list[str]:
    """The parts of an encoded space that no network can read, in words for the user."""
    own = [content["left_out"]] if "left_out" in content else []
    return own + [name for item in content.get("items", []) for name in left_out(item)]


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
    typed: Any = {"dtype": np.dtype(content["dtype"])} if "dtype" in content else {}
    if kind == "Discrete":
        return spaces.Discrete(content["n"], start=content["start"], **typed)
    if kind == "MultiDiscrete":
        sizes, starts = (np.reshape(content[key], content["shape"]) for key in ("n", "start"))
        return spaces.MultiDiscrete(sizes, start=starts, **typed)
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
