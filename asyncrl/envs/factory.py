"""Building a batch of environments from its settings."""

from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Literal, NamedTuple

import gymnasium

from asyncrl.config.settings import EnvSettings
from asyncrl.encoding import decode
from asyncrl.envs import atari
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.bridge import Bridge
from asyncrl.envs.intake import Misfit
from asyncrl.envs.names import AtariGame, resolve_name
from asyncrl.envs.native_batch import NativeBatch
from asyncrl.envs.policies import assign
from asyncrl.envs.portable.building import build
from asyncrl.envs.portable.simulation import MASK, About, Recipe, Simulation
from asyncrl.envs.portable.sources import UNITY, Factory, Registered
from asyncrl.envs.scene_batch import SceneBatch
from asyncrl.envs.simulated import SimulatedBatch, SoloBatch, first_sight
from asyncrl.envs.space_json import decode_spaces
from asyncrl.envs.spaces import MaskSource, Spaces
from asyncrl.envs.stacking import StackedBatch
from asyncrl.errors import InputError, broken
from asyncrl.imports import IN_SCRIPT
from asyncrl.variables import values_for

_NATIVE = ("CartPole-v0", "CartPole-v1")
"""The ids whose vector form is known to be the same environment."""


class Context(NamedTuple):
    """Who a batch is for. A factory or a wrapper may ask for any of these by name."""

    worker_index: int = 0
    worker_count: int = 1
    run_mode: Literal["train", "eval"] = "train"


ALONE = Context()


def local_source(settings: EnvSettings) -> AtariGame | Registered | Factory | None:
    """What the name stands for, if it is for this interpreter to say."""
    is_foreign = settings.python is not None or settings.name.startswith(UNITY)
    return None if is_foreign else resolve_name(settings.name)


def make_batch(
    settings: EnvSettings, size: int, render: bool = False, context: Context = ALONE, seed: int = 0
) -> EnvBatch:
    """The `seed` is for simulators that take one only when they start."""
    source = local_source(settings)
    if isinstance(source, AtariGame):
        return atari.AtariBatch(source.rom, atari.completed(source, settings), size, render)
    batch: EnvBatch
    is_plain = not settings.wrappers and settings.action_repeat == 1
    if size > 1 and is_plain and isinstance(source, Registered) and source.name in _NATIVE:
        limit = settings.max_episode_steps or source.spec.max_episode_steps
        kwargs = {**decode(settings.kwargs, "env.kwargs"), "max_episode_steps": limit}
        envs = gymnasium.make_vec(source.spec, size, "vector_entry_point", **kwargs)
        batch = NativeBatch(envs, settings)
    else:
        recipe = Recipe(
            source.name if source else settings.name,
            settings.kwargs,
            [wrapper.model_dump() for wrapper in settings.wrappers],
            settings.action_repeat,
            settings.max_episode_steps,
            render,
            context._asdict(),
            seed,
        )
        batch = _simulate(settings, recipe, size)
    return batch if settings.frame_stack == 1 else StackedBatch(batch, settings.frame_stack)


def _simulate(settings: EnvSettings, recipe: Recipe, size: int) -> SimulatedBatch:
    with ExitStack() as opened:
        make = build
        if settings.python is not None:
            for name in settings.imports():
                if name.startswith(IN_SCRIPT):
                    raise InputError(f"--env-python cannot reach {name}. Move it into a module.")
            make = opened.enter_context(closing(Bridge(settings.python, values_for(recipe)))).build
        simulations = []
        for copy in range(size):
            context, seed = {**recipe.context, "env_index": copy}, (recipe.seed + copy) % 2**31
            own = recipe._replace(context=context, seed=seed)
            simulations.append(opened.enter_context(closing(make(own))))
        about = simulations[0].about()
        each = _spaces(simulations[0], about, settings)
        policies = assign(about, settings, each.__getitem__)
        kind = SoloBatch if "" in about.spaces else SceneBatch
        return kind(simulations, about, policies, opened.pop_all().close, recipe.starts_anew)


def _spaces(simulation: Simulation, about: About, settings: EnvSettings) -> dict[str, Spaces]:
    """Each agent's, with the mask that the settings ask for or that is found."""
    each = {agent: decode_spaces(*x).read_as(settings) for agent, x in about.spaces.items()}
    discrete = [agent for agent, spaces in each.items() if not spaces.continuous]
    showing = [a for a in discrete if MASK in getattr(each[a].observation, "keys", tuple)()]
    wanted, masks = settings.action_mask, dict[str, MaskSource]()
    if wanted == "info":
        masks = dict.fromkeys(discrete, "info")
    elif wanted != "none":
        masks = dict.fromkeys(showing, "observation")
    if wanted == "auto" and (others := [agent for agent in discrete if agent not in masks]):
        masks |= dict.fromkeys(_masked_by_info(others, simulation, about), "info")
    if wanted in ("observation", "info") and not masks:
        raise InputError(f"{about.name} has no discrete actions with an {MASK} in the {wanted}.")
    if masks and settings.action_repeat > 1:
        raise InputError("env.action_repeat does not go with masks: a repeat may be illegal.")
    each |= {agent: replace(each[agent], mask=source) for agent, source in masks.items()}
    for spaces in each.values():
        spaces.check_learnable()
    return each


def _masked_by_info(agents: list[str], simulation: Simulation, about: About) -> list[str]:
    """One who joins later is taken to have a mask if anyone has."""
    first = simulation.reset(0)
    try:
        sights = {"": first_sight(first)} if "" in about.spaces else first
    except Misfit as misfit:
        raise broken(about.name, misfit) from None
    has_mask = {agent: mask is not None for agent, (_, mask) in sights.items()}
    return [agent for agent in agents if has_mask.get(agent, any(has_mask.values()))]
