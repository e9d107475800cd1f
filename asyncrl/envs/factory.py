"""Building a batch of environments from its settings."""

import copy
import inspect
import shlex
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from asyncrl.config.presets import Trait
from asyncrl.config.settings import EnvSettings
from asyncrl.envs import atari
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.gymnasium_batch import GymnasiumBatch
from asyncrl.envs.names import AtariGame, Factory, Registered, resolve_name
from asyncrl.envs.native_batch import NativeBatch
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError, did_you_mean

_EXTRAS = ("box2d", "mujoco")
_NATIVE = ("CartPole-v0", "CartPole-v1")
"""The ids whose vector form is known to be the same environment."""
_ATARI_ONLY = ("frame_skip", "sticky_actions", "full_action_space", "noop_max")


@dataclass(frozen=True)
class Problem:
    """What building and resetting an environment once reveals."""

    settings: dict[str, Any]
    """The `env` settings that follow from its name."""
    spaces: Spaces
    traits: list[Trait]
    frame_stack: int
    """How many consecutive frames an observation's first axis holds; 1 if it is no stack."""
    description: list[str]


def inspect_env(settings: EnvSettings) -> Problem:
    source = resolve_name(settings.name)
    with closing(make_batch(settings, 1)) as batch:
        spaces = batch.spaces
        if not isinstance(source, AtariGame):
            batch.reset([0])
    if isinstance(source, AtariGame):
        protocol = _protocol(source, settings)
        description = [
            f"{settings.name} is the Atari game {source.rom}: {spaces.describe()}",
            atari.describe_protocol(settings.model_copy(update=protocol)),
        ]
        traits: list[Trait] = [*spaces.traits(), "atari"]
        derived = {"name": source.name, **protocol}
        return Problem(derived, spaces, traits, atari.FRAME_STACK, description)
    for key in _ATARI_ONLY:
        if getattr(settings, key) != EnvSettings.model_fields[key].default:
            raise InputError(f"env.{key} is for Atari games, and {source.name} is not one.")
    kind = "Gymnasium's" if isinstance(source, Registered) else "made by calling"
    description = [f"{settings.name} is {kind} {source.name}: {spaces.describe()}"]
    return Problem({"name": source.name}, spaces, spaces.traits(), 1, description)


def make_batch(settings: EnvSettings, size: int, render: bool = False) -> EnvBatch:
    source = resolve_name(settings.name)
    if isinstance(source, AtariGame):
        if settings.kwargs:
            raise InputError(
                "Atari games take no env.kwargs. Use env.frame_skip, env.sticky_actions, "
                "env.full_action_space or env.noop_max."
            )
        complete = settings.model_copy(update=_protocol(source, settings))
        return atari.AtariBatch(source.rom, complete, size, render)
    if size > 1 and isinstance(source, Registered) and source.spec.id in _NATIVE:
        limit = settings.max_episode_steps or source.spec.max_episode_steps
        kwargs: dict[str, Any] = {**settings.kwargs, "max_episode_steps": limit}
        return NativeBatch(gymnasium.make_vec(source.spec, size, "vector_entry_point", **kwargs))
    if isinstance(source, Registered):
        make = partial(_make_registered, source, settings, render)
    else:
        make = partial(_make_from_factory, source, settings, render)
    return GymnasiumBatch(source.name, make, size)


def _protocol(game: AtariGame, settings: EnvSettings) -> dict[str, Any]:
    given = settings.model_dump(exclude_none=True)
    keys = ("sticky_actions", "full_action_space")
    return {key: given.get(key, getattr(game, key)) for key in keys}


def _make_registered(source: Registered, settings: EnvSettings, render: bool) -> gymnasium.Env:
    entry_point: Any = source.spec.entry_point
    try:
        creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if not str(entry_point).startswith("gymnasium."):
            raise
        for extra in _EXTRAS:
            if entry_point.startswith(f"gymnasium.envs.{extra}"):
                install = shlex.join(
                    [sys.executable, "-m", "pip", "install", f"gymnasium[{extra}]"]
                )
                raise InputError(f"{source.name} needs the {extra} extra: {install}") from None
        raise InputError(f"{source.name} needs a package that is missing: {error}") from None
    kwargs = _arguments(creator, source.name, {**source.spec.kwargs, **settings.kwargs}, render)
    spec = replace(source.spec, kwargs=kwargs)
    return gymnasium.make(spec, settings.max_episode_steps, disable_env_checker=True)


def _make_from_factory(source: Factory, settings: EnvSettings, render: bool) -> gymnasium.Env:
    env = source.make(**_arguments(source.make, source.name, settings.kwargs, render))
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{source.name} gave a {type(env).__name__}, not a gymnasium.Env.")
    if render and env.unwrapped.render_mode is None:
        env.unwrapped.render_mode = "rgb_array"
    if settings.max_episode_steps is not None:
        return gymnasium.wrappers.TimeLimit(env, settings.max_episode_steps)
    return env


def _arguments(
    make: Callable[..., Any], name: str, kwargs: dict[str, Any], render: bool
) -> dict[str, Any]:
    """Check `env.kwargs` against what `make` takes, and add the render mode if it has one."""
    kwargs = copy.deepcopy(kwargs)  # An environment may keep a list and change it.
    try:
        signature = inspect.signature(make)
    except ValueError:
        return kwargs
    parameters = signature.parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for key in kwargs:
        if key not in parameters and not takes_any:
            raise InputError(f"{name} takes no argument {key!r}.{did_you_mean(key, parameters)}")
    if render and ("render_mode" in parameters or takes_any):
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    try:
        signature.bind(**kwargs)
    except TypeError as error:
        raise InputError(f"{name}: {error}. Give it with --set env.kwargs.NAME=VALUE.") from None
    return kwargs
