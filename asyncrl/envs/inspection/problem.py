"""What building and resetting an environment once reveals."""

import ctypes
import gc
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import psutil

from asyncrl.config import resolve
from asyncrl.config.layers import merge
from asyncrl.config.presets import Layer, Trait
from asyncrl.config.settings import EnvSettings, Settings
from asyncrl.envs import atari
from asyncrl.envs.batch import BatchWrapper
from asyncrl.envs.factory import ALONE, Context, check_size, local_source, make_batch, recipe_of
from asyncrl.envs.goals import why_no_hindsight
from asyncrl.envs.names import AtariGame
from asyncrl.envs.policies import Policies, agents_in, describe, traits_of
from asyncrl.envs.portable.sources import EDITOR, UNITY, Registered
from asyncrl.envs.portable.space_codec import left_out
from asyncrl.envs.simulated import SimulatedBatch
from asyncrl.errors import InputError

_ATARI_ONLY = ("frame_skip", "sticky_actions", "full_action_space", "noop_max")
_SLOW_RESET = 2.0
_FOR_THE_LEARNER = {"reward_scale", "clip_rewards", "normalize_observations", "normalize_rewards"}


class Footprint(NamedTuple):
    """The bytes of memory that an environment takes, as far as building one copy shows."""

    shared: int = 0
    """What a process keeps for all its copies, such as modules and cached data."""
    each_copy: int = 0


def memory_in_use() -> int:
    """The bytes that this process and its children use, without mapped files."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # glibc would otherwise keep the freed blocks.
    memory = psutil.Process().memory_info()
    total = memory.rss - memory.shared
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_full_info().uss
    return total


@dataclass(frozen=True)
class Problem:
    settings: dict[str, Any]
    """The `env` settings that follow from the environment's name."""
    policies: Policies
    traits: list[Trait]
    frame_stack: int
    """How many consecutive frames an observation's first axis holds; 1 if it is no stack."""
    description: list[str]
    defaults: Layer = field(default_factory=dict)
    """Settings that suit this environment better than the preset's values."""
    footprint: Footprint = field(default_factory=Footprint)
    may_share_state: bool = False
    """False if its copies are known to leave each other alone, as Gymnasium's own do."""
    renders: bool = True
    has_single_copies: bool = False
    """Whether a worker's copies could each get a process."""
    vector_size: int | None = None
    """The size that a vector environment has when it is asked for one copy."""
    reset_seconds: float = 0.0
    why_no_hindsight: str = "it has no goals"


def settle(given: Layer, inspect: Callable[[Settings], Problem]) -> tuple[Settings, Problem]:
    """The problem chooses the preset, and the preset may change what the environment shows."""
    explicit, problem = inspected(given, inspect)
    given = merge(
        problem.defaults, given, {"env": {"images": explicit.env.images} | problem.settings}
    )
    settings = resolve.resolve(given, problem.traits, agents_in(problem.policies))
    if settings.replay.hindsight and problem.why_no_hindsight:
        why = problem.why_no_hindsight
        raise InputError(f"replay.hindsight cannot be used with {settings.env.name}: {why}.")
    check_size(settings.env.name, problem.vector_size, settings.envs_per_worker)
    changed = {key for key, value in settings.env if value != getattr(explicit.env, key)}
    if changed - problem.settings.keys() - _FOR_THE_LEARNER:
        problem = inspect(settings)
    return settings, problem


def inspected(given: Layer, inspect: Callable[[Settings], Problem]) -> tuple[Settings, Problem]:
    """Inspect without a preset. Image-shaped parts count as grids unless the network is an MLP."""
    explicit = resolve.check(given)
    explicit = explicit.model_copy(update={"workers": resolve.workers_of(explicit)})
    problem = inspect(explicit)
    parts = [part for spaces in problem.policies.values() for part in spaces.parts.values()]
    is_open = explicit.network.name != "mlp" and explicit.env.images == "auto"
    if is_open and any(part.is_table for part in parts):
        return inspected(merge(given, {"env": {"images": "grids"}}), inspect)
    return explicit, problem


def measure_env(settings: EnvSettings, context: Context) -> Problem:
    """Inspect the environment and measure its memory. The process must do nothing else."""
    readings = [memory_in_use()]
    problem = inspect_env(settings, context, lambda: readings.append(memory_in_use()))
    before, during, after = *readings, memory_in_use()
    # Another interpreter serves all the copies, but its memory goes when the one copy does.
    each_copy = 0 if settings.python and not settings.isolate else max(0, during - after)
    return replace(problem, footprint=Footprint(max(0, during - before - each_copy), each_copy))


def inspect_env(
    settings: EnvSettings, context: Context = ALONE, while_open: Callable[[], None] = lambda: None
) -> Problem:
    game = local_source(settings)
    if isinstance(game, AtariGame):
        return _inspect_game(game, settings, while_open)
    for key in _ATARI_ONLY:
        if getattr(settings, key) != EnvSettings.model_fields[key].default:
            raise InputError(f"env.{key} is for Atari games, and {settings.name} is not one.")
    with closing(make_batch(settings, 1, context=context)) as batch:
        policies, inner = batch.policies, batch
        while isinstance(inner, BatchWrapper):
            inner = inner.inner
        assert isinstance(inner, SimulatedBatch)
        seen = batch.reset([0])
        resets = inner.copies.reset_seconds
        if len(resets) == 1 and resets[0] > _SLOW_RESET:  # The first may load or compile something.
            seen = batch.reset([0])
        while_open()
        is_vector = bool(inner.about.copies) or (
            isinstance(game, Registered) and game.is_vectorized(recipe_of(settings, game, 2))
        )
        reset_seconds, why_not = min(resets), why_no_hindsight(batch, seen, settings, is_vector)
    masks = {spaces.mask for spaces in policies.values() if not spaces.actions.continuous} or {
        "none"
    }
    derived = {"name": inner.about.name}
    if len(masks) == 1:
        derived["action_mask"] = masks.pop()
    description = [f"{settings.name} is {inner.about.origin}: {describe(policies)}"]
    unread = [x for observation, _ in inner.about.spaces.values() for x in left_out(observation)]
    description += [f"Leaving out {x}, because no network can read it." for x in unread]
    defaults: Layer = {}
    if is_slow := reset_seconds > _SLOW_RESET:
        description.append(f"A reset takes {reset_seconds:.0f} s.")
    if is_slow or settings.name.startswith(UNITY):  # More copies would only wait for each other.
        defaults["envs_per_worker"] = 1
    if (inner.about.copies or 1) > 1:
        defaults["envs_per_worker"] = inner.about.copies
    if settings.name == EDITOR:  # There is only one editor, and its user may pause it.
        defaults |= {"workers": 1, "hang_timeout": 600}
    traits: list[Trait] = traits_of(policies) if why_not else [*traits_of(policies), "goals"]
    is_gymnasiums = isinstance(game, Registered) and str(game.spec.entry_point).startswith(
        "gymnasium."
    )
    is_known = settings.name.startswith(UNITY) or (is_gymnasiums and not settings.wrappers)
    if inner.about.copies or (is_vector and not is_gymnasiums):
        description.append("Each worker steps its copies as a vector environment.")
    problem = Problem(derived, policies, traits, settings.frame_stack, description, defaults)
    renders = "pixels" in traits if inner.about.renders is None else inner.about.renders
    return replace(
        problem,
        may_share_state=not (is_known or is_vector),
        renders=renders,
        has_single_copies=not (is_vector or settings.name.startswith(UNITY)),
        vector_size=inner.about.copies,
        reset_seconds=reset_seconds,
        why_no_hindsight=why_not,
    )


def _inspect_game(
    game: AtariGame, settings: EnvSettings, while_open: Callable[[], None]
) -> Problem:
    with closing(make_batch(settings, 1)) as batch:
        policies = batch.policies
        while_open()
    complete = atari.completed(game, settings)
    description = [
        f"{settings.name} is the Atari game {game.rom}: {describe(policies)}",
        atari.describe_protocol(complete),
    ]
    derived = complete.model_dump(include={"name", "images", "sticky_actions", "full_action_space"})
    traits: list[Trait] = [*traits_of(policies), "atari"]
    return Problem(derived, policies, traits, atari.FRAME_STACK, description)
