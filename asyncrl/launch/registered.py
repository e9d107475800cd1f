"""An id that a script has registered, which no other process knows."""

import math
import runpy
import sys
from functools import cache, partial
from typing import Any
from unittest import mock

import gymnasium

from asyncrl import imports
from asyncrl.config.layers import merge, to_layer
from asyncrl.config.presets import Layer
from asyncrl.envs.portable.sources import find_spec
from asyncrl.errors import InputError


def spelt_out(env: Layer) -> Layer:
    """The `env` section, with the class, the arguments and the limit that such an id stands for."""
    spec = None if env.get("python") else _own_spec(env.get("name"))
    if spec is None:
        return env
    maker = spec.entry_point
    try:
        own = to_layer({"env.kwargs": spec.kwargs})["env"]
    except InputError:  # No setting can hold them, so they travel as the script's objects do.
        own, maker = (
            {},
            partial(imports.load(maker) if isinstance(maker, str) else maker, **spec.kwargs),
        )
    if spec.max_episode_steps and isinstance(repeat := env.get("action_repeat", 1), int):
        own["max_episode_steps"] = math.ceil(spec.max_episode_steps / max(repeat, 1))
    wrappers = [
        to_layer({"env": {"name": x.entry_point, "kwargs": x.kwargs or {}}})["env"]
        for x in getattr(spec, "additional_wrappers", ())
    ]
    outer = {"wrappers": [*wrappers, *env.get("wrappers", [])]} if wrappers else {}
    return merge(own, env, {"name": maker}, outer)


def _own_spec(name: Any) -> Any:
    if not isinstance(name, str):
        return None
    if name.startswith("gym:") and "gym" in sys.modules:
        spec = find_spec(sys.modules["gym"], name.removeprefix("gym:"))
        return None if spec is None or str(spec.entry_point).startswith("gym.") else spec
    spec = None if imports.is_path(name) else find_spec(gymnasium, name)
    if spec is None or spec.entry_point is None or str(spec.entry_point).startswith("ale_py."):
        return None
    usual = _gymnasiums_own().get(spec.id)
    return None if usual is not None and (usual == spec or callable(usual.entry_point)) else spec


@cache
def _gymnasiums_own() -> dict[str, Any]:
    """The script may have registered its ids before it imported asyncrl."""
    with mock.patch.dict(gymnasium.registry, clear=True):
        runpy.run_path(gymnasium.envs.__file__)
        return dict(gymnasium.registry)
