"""What an environment's wrappers learn as it runs, such as the mean of its observations.

An agent is only good with the statistics that it was trained on, so they go into its checkpoint.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np


class WrapperState:
    def __init__(self, env: Any) -> None:
        """`env` must have just been built."""
        self.env = env
        self._first = self._numbers()

    def read(self) -> dict[str, Any]:
        """The numbers that changed since the build, by names such as `Wrapper.obs_rms.mean`."""
        return {name: x for name, x in self._numbers().items() if x != self._first.get(name)}

    def restore(self, state: dict[str, Any]) -> None:
        """Skip values that match no attribute or shape, since the wrappers may have changed."""
        for name, owner, key in _statistics(self.env):
            if name not in state:
                continue
            old, new = vars(owner)[key], np.array(state[name])
            if _is_numeric(old) and np.shape(old) == new.shape:
                new = new.astype(old.dtype) if np.ndim(old) and old.dtype.kind == "f" else new
            elif not (old is None or (_is_numeric(old) and np.ndim(old) == 0)):
                continue
            vars(owner)[key] = new if new.ndim or isinstance(old, np.ndarray) else new.item()

    def _numbers(self) -> dict[str, Any]:
        values = {name: vars(owner)[key] for name, owner, key in _statistics(self.env)}
        return {
            name: np.asarray(x).tolist()
            for name, x in values.items()
            if _is_numeric(x) and np.isfinite(x).all()
        }


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outermost inwards, and then the bare environment."""
    layers = [env]
    while hasattr(attributes_of(layers[-1]).get("env"), "action_space"):
        layers.append(layers[-1].env)
    return layers


def method_of(env: Any, name: str) -> Any:
    """The method of the outermost layer that has one by this name, or None."""
    return next(filter(callable, (getattr(layer, name, None) for layer in layers_of(env))), None)


def attributes_of(thing: Any) -> dict[str, Any]:
    """An object's attributes, without those that a wrapper fetches from what it wraps."""
    return getattr(thing, "__dict__", {})


def _statistics(env: Any) -> Iterator[tuple[str, Any, str]]:
    """The attributes of running means, and of wrappers that keep one or change observations."""
    layers, names = layers_of(env)[::-1], []
    for layer in layers:
        name = type(layer).__name__
        while name in names:
            name += "+"
        names.append(name)
        owners = {
            f"{name}.{key}": x
            for key, x in attributes_of(layer).items()
            if _keeps_a_mean(x) and not hasattr(x, "action_space")
        }
        if layer is not layers[0] and (hasattr(type(layer), "observation") or _keeps_a_mean(layer)):
            owners[name] = layer
        for prefix, owner in owners.items():
            for key in attributes_of(owner):
                yield f"{prefix}.{key}", owner, key


def _keeps_a_mean(thing: Any) -> bool:
    return isinstance(attributes_of(thing), dict) and any(
        "mean" in str(key) for key in attributes_of(thing)
    )


def _is_numeric(value: Any) -> bool:
    """Flags and frames of bytes are no statistics."""
    is_array = isinstance(value, (int, float, np.number, np.ndarray))
    return is_array and np.asarray(value).dtype.kind in "fi"
