"""Building a batch of environments from its settings."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal, NamedTuple

import gymnasium
import numpy as np

from asyncrl.config.settings import EnvSettings
from asyncrl.encoding import decode
from asyncrl.envs import atari
from asyncrl.envs.batch import EnvBatch, Monitor, Step
from asyncrl.envs.copies import Copies
from asyncrl.envs.intake import Misfit
from asyncrl.envs.names import AtariGame, resolve_name
from asyncrl.envs.policies import SOLE, assign
from asyncrl.envs.portable.simulation import MASK, About, Recipe
from asyncrl.envs.portable.sources import UNITY, Factory, Registered
from asyncrl.envs.scene_batch import SceneBatch
from asyncrl.envs.simulated import SimulatedBatch, SoloBatch, unpack_reset
from asyncrl.envs.space_json import decode_spaces
from asyncrl.envs.spaces import MaskSource, Observations, Spaces
from asyncrl.envs.stacking import StackedBatch
from asyncrl.errors import InputError, broken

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
    settings: EnvSettings,
    size: int,
    render: bool = False,
    context: Context = ALONE,
    seed: int = 0,
    monitor: Monitor | None = None,
) -> EnvBatch:
    """The `seed` is for simulators that take one only when they start."""
    source = local_source(settings)
    if isinstance(source, AtariGame):
        if settings.reset_options:
            raise InputError("an Atari game takes no env.reset_options.")
        return atari.AtariBatch(source.rom, atari.completed(source, settings), size, render)
    batch: EnvBatch
    is_plain = not (settings.wrappers or settings.reset_options) and settings.action_repeat == 1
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
            settings.reset_options,
            settings.action_mask in ("auto", "info"),
        )
        batch = _simulate(settings, Copies(settings, recipe, monitor or Monitor()), size)
    return batch if settings.frame_stack == 1 else StackedBatch(batch, settings.frame_stack)


def _simulate(settings: EnvSettings, copies: Copies, size: int) -> SimulatedBatch:
    with ExitStack() as unless_it_works:
        unless_it_works.callback(copies.close)
        for _ in range(size):
            copies.add()
        about = copies.simulations[0].about()
        policies = assign(about, settings, _spaces(copies, about, settings))
        batch = (SoloBatch if "" in about.spaces else SceneBatch)(copies, about, policies)
        unless_it_works.pop_all()
    return batch


def _spaces(copies: Copies, about: About, settings: EnvSettings) -> dict[str, Spaces]:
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
        masks |= dict.fromkeys(_masked_by_info(others, copies, about), "info")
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


def _masked_by_info(agents: list[str], copies: Copies, about: About) -> list[str]:
    """The agents with a mask in `info`. One that joins later counts if any other has a mask."""
    first = copies.reset(0, 0)
    try:
        initial = {"": unpack_reset(first)} if "" in about.spaces else first
    except Misfit as misfit:
        raise broken(about.name, misfit) from None
    has_mask = {agent: mask is not None for agent, (_, mask) in initial.items()}
    return [agent for agent in agents if has_mask.get(agent, any(has_mask.values()))]
