"""What an environment's name stands for."""

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ale_py
import gymnasium
from gymnasium.envs.registration import EnvSpec

from asyncrl.errors import InputError, did_you_mean

gymnasium.register_envs(ale_py)
_ATARI = "ale_py.env:AtariEnv"


class AtariGame(NamedTuple):
    name: str
    rom: str
    sticky_actions: float
    full_action_space: bool


class Registered(NamedTuple):
    name: str
    spec: EnvSpec


class Factory(NamedTuple):
    name: str
    make: Callable[..., Any]


Source = AtariGame | Registered | Factory
"""Each has a `name` that resolves to the same thing again, whatever is registered later."""


def imports_of(name: str) -> list[str]:
    """The import paths that resolving this name would follow."""
    return [name] if ":" in name else []


def resolve_name(name: str) -> Source:
    module_name, colon, member = name.partition(":")
    if not colon:
        return _look_up(name, "")
    if module_name == "ale_py":  # Gymnasium's spelling, for programs that have not imported it.
        return _look_up(member, "")
    module = _import(module_name, name)
    make = getattr(module, member, None)
    if callable(make):
        return Factory(name, make)
    own = [key for key, value in vars(module).items() if callable(value)]
    return _look_up(member, f"{module_name}:", own)


def _import(module_name: str, name: str) -> Any:
    if module_name == "__main__":
        raise InputError(f"{name!r}: workers cannot import __main__. Move it into a module.")
    if module_name.endswith(".py") or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", module_name):
        raise InputError(
            f"{name!r} should be module:name, as in my_envs:Maze for Maze in ./my_envs.py."
        )
    here = Path.cwd()
    if str(here) not in sys.path:
        sys.path.insert(0, str(here))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports failed.
        hint = did_you_mean(module_name, (path.stem for path in here.glob("*.py")))
        raise InputError(
            f"no module {module_name!r} is installed or in the current directory.{hint}"
        ) from None


def _look_up(name: str, prefix: str, members: list[str] | None = None) -> Source:
    specs = sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0)
    games = {spec.name: spec for spec in specs if spec.namespace == "ALE"}
    # The newest version comes last, so it is the one that a name without a version keeps.
    ids = {re.sub(r"-v\d+$", "", spec.id): spec for spec in specs} | gymnasium.registry
    wanted = _fold(name)
    found = ids.get(name) or {_fold(key): spec for key, spec in ids.items()}.get(wanted)
    # Blackjack is a cartridge too, but the bare name belongs to Gymnasium's own.
    if not prefix and (found is None or found.entry_point == _ATARI):
        for game, spec in games.items():
            if _fold(game) == wanted:
                return AtariGame(game, spec.kwargs["game"], 0.0, False)
    if found is None:
        hint = did_you_mean(name, [*ids, *games, *(members or [])])
        if not hint and not prefix:
            hint = " Name your own as module:Id-v0 or module:factory."
        raise InputError(f"unknown environment {prefix + name!r}.{hint}")
    if found.entry_point == _ATARI and not prefix:
        protocol = found.kwargs
        return AtariGame(
            found.id,
            protocol["game"],
            protocol.get("repeat_action_probability", 0.25),
            protocol.get("full_action_space", False),
        )
    return Registered(prefix + found.id, found)


def _fold(name: str) -> str:
    return name.strip().lower().replace("_", "")
