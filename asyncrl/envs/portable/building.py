"""From a recipe to a running simulation."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from asyncrl import imports
from asyncrl.envs.portable.legacy import Legacy, as_gymnasium, descends_from, is_modern
from asyncrl.envs.portable.parallel import ParallelScene
from asyncrl.envs.portable.simulation import Recipe, Simulation
from asyncrl.envs.portable.solo import Solo
from asyncrl.envs.portable.sources import UNITY, find_source
from asyncrl.envs.portable.vector import Vector, is_vector
from asyncrl.errors import InputError


def build(recipe: Recipe) -> Simulation:
    if recipe.name.startswith(UNITY):
        from asyncrl.envs.portable.unity import UnityScene

        return UnityScene(recipe)
    source = find_source(recipe.name)
    recipe = recipe._replace(name=source.name)
    env = source.make(recipe)
    try:
        maker = source.name
        for wrapper in recipe.wrappers:
            _check(env, maker)
            env, maker = _wrap(env, wrapper["name"], wrapper["kwargs"], recipe), wrapper["name"]
        _check(env, maker)
        if is_vector(env):
            _check_vector(recipe, source.takes_limit(recipe))
            return Vector(env, recipe, source.describe())
        if _has_agents(env):
            if hasattr(env, "agent_iter"):
                raise InputError(
                    f"{maker} gave an environment whose agents take turns. asyncrl takes "
                    "PettingZoo's parallel ones, such as a module's parallel_env."
                )
            return ParallelScene(env, recipe, source.describe())
        return Solo(env if is_modern(env) else Legacy(env), recipe, source.describe())
    except BaseException:
        with suppress(Exception):
            env.close()
        raise


def _wrap(env: Any, name: str, kwargs: dict[str, Any], recipe: Recipe) -> Any:
    wrapper = imports.load(name)
    if isinstance(wrapper, type) and descends_from(wrapper, "gymnasium", "Wrapper"):
        if _has_agents(env):
            raise InputError(
                f"{name} wraps one agent's environment, but {recipe.name} has several agents."
            )
        if is_vector(env):
            raise InputError(
                f"{name} wraps a single environment, but {recipe.name} is a vector environment. "
                "Use a wrapper for those, such as one of gymnasium.wrappers.vector."
            )
        env = env if is_modern(env) else as_gymnasium(env)
    return wrapper(
        env, **imports.arguments(wrapper, name, kwargs, "the wrapper's kwargs", 1, recipe.context)
    )


def _has_agents(env: Any) -> bool:
    return callable(getattr(env, "action_space", None))


def _check_vector(recipe: Recipe, takes_limit: bool) -> None:
    """Its copies cannot be stepped or reset one by one."""
    if recipe.action_repeat > 1:
        raise InputError(f"{recipe.name} is a vector environment, so env.action_repeat must be 1.")
    if recipe.step_limit and not takes_limit and recipe.autoresets:  # An evaluator stops by itself.
        raise InputError(
            f"{recipe.name} is a vector environment, which has to truncate its episodes itself. "
            "For env.max_episode_steps, let it take an argument named max_episode_steps."
        )


def _check(env: Any, maker: str) -> None:
    if not all(callable(getattr(env, method, None)) for method in ("reset", "step")):
        raise InputError(f"{maker} gave a {type(env).__name__}, not a gymnasium.Env.")
    prefix = "single_" if is_vector(env) else ""
    for space in (f"{prefix}observation_space", f"{prefix}action_space"):
        if getattr(env, space, None) is None:
            raise InputError(f"{maker} has no {space}.")
