"""Building a batch of environments from its settings."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Literal, NamedTuple

import gymnasium
import numpy as np

from asyncrl.config.settings import EnvSettings
from asyncrl.encoding import decode
from asyncrl.envs import atari
from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.bridge import Bridge
from asyncrl.envs.intake import Misfit
from asyncrl.envs.names import AtariGame, resolve_name
from asyncrl.envs.policies import SOLE, assign
from asyncrl.envs.portable.building import build
from asyncrl.envs.portable.simulation import MASK, About, Recipe, Simulation
from asyncrl.envs.portable.sources import UNITY, Factory, Registered
from asyncrl.envs.scene_batch import SceneBatch
from asyncrl.envs.simulated import SimulatedBatch, SoloBatch, unpack_reset
from asyncrl.envs.space_json import decode_spaces
from asyncrl.envs.spaces import MaskSource, Observations, Spaces
from asyncrl.envs.stacking import StackedBatch
from asyncrl.errors import InputError, broken
from asyncrl.imports import IN_SCRIPT
from asyncrl.variables import values_for

_NATIVE = ("CartPole-v0", "CartPole-v1")
"""The ids whose vector form is known to be the same environment."""


class Context(NamedTuple):
    """The worker that a batch is for. A factory or a wrapper may ask for any of these by name."""

    worker_index: int = 0
    worker_count: int = 1
    run_mode: Literal["train", "eval"] = "train"


ALONE = Context()


class NativeBatch(EnvBatch):
    """One of Gymnasium's NumPy vector environments, which are faster than single copies.

    It spends the step after an ending on the reset, so that row is not `valid`.
    """

    def __init__(self, envs: gymnasium.vector.VectorEnv, settings: EnvSettings) -> None:
        self._envs = envs
        self.size = envs.num_envs
        spaces = Spaces(envs.single_observation_space, envs.single_action_space)
        self.policies = {SOLE: spaces.read_as(settings)}
        self._running = np.ones(self.size, bool)

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        self._running = np.ones(self.size, bool)
        # The whole batch draws from one generator.
        return {SOLE: {"observation": self._envs.reset(seed=seeds[0])[0].astype(np.float64)}}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        values, rewards, terminated, truncated, _ = self._envs.step(actions[SOLE])
        observations = {"observation": values.astype(np.float64)}
        valid, self._running = self._running, ~(terminated | truncated)
        truncated = truncated & ~terminated
        return {SOLE: Step(observations, rewards, terminated, truncated, observations, valid)}

    def close(self) -> None:
        self._envs.close()


def local_source(settings: EnvSettings) -> AtariGame | Registered | Factory | None:
    """What the environment's name stands for. None for Unity and under `--env-python`."""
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
                    raise InputError(
                        f"--env-python cannot import {name} from a script. Move it into a module."
                    )
            make = opened.enter_context(closing(Bridge(settings.python, values_for(recipe)))).build
        simulations = []
        for copy in range(size):
            context, seed = {**recipe.context, "env_index": copy}, (recipe.seed + copy) % 2**31
            simulation = make(recipe._replace(context=context, seed=seed))
            simulations.append(opened.enter_context(closing(simulation)))
        about = simulations[0].about()
        policies = assign(about, settings, _spaces(simulations[0], about, settings))
        kind = SoloBatch if "" in about.spaces else SceneBatch
        return kind(simulations, about, policies, opened.pop_all().close, recipe.autoresets)


def _spaces(simulation: Simulation, about: About, settings: EnvSettings) -> dict[str, Spaces]:
    """Each agent's spaces, with the action mask that the settings ask for or that is found."""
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
        raise InputError(
            "env.action_repeat must be 1 with action masks, because a repeat may be illegal."
        )
    each |= {agent: replace(each[agent], mask=source) for agent, source in masks.items()}
    for spaces in each.values():
        spaces.check_learnable()
    return each


def _masked_by_info(agents: list[str], simulation: Simulation, about: About) -> list[str]:
    """The agents with a mask in `info`. One that joins later counts if any other has a mask."""
    first = simulation.reset(0)
    try:
        initial = {"": unpack_reset(first)} if "" in about.spaces else first
    except Misfit as misfit:
        raise broken(about.name, misfit) from None
    has_mask = {agent: mask is not None for agent, (_, mask) in initial.items()}
    return [agent for agent in agents if has_mask.get(agent, any(has_mask.values()))]
