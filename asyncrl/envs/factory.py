"""Building a batch of environments from its settings."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Literal, NamedTuple

from asyncrl.config.settings import EnvSettings
from asyncrl.envs import atari
from asyncrl.envs.batch import EnvBatch, Monitor
from asyncrl.envs.copies import Copies
from asyncrl.envs.intake import Misfit
from asyncrl.envs.names import AtariGame, resolve_name
from asyncrl.envs.policies import assign
from asyncrl.envs.portable.simulation import MASK, About, Recipe
from asyncrl.envs.portable.sources import UNITY, Factory, Registered
from asyncrl.envs.scene_batch import SceneBatch
from asyncrl.envs.simulated import SoloBatch, unpack_reset
from asyncrl.envs.space_json import decode_spaces
from asyncrl.envs.spaces import MaskSource, Spaces
from asyncrl.envs.stacking import StackedBatch
from asyncrl.envs.vector_batch import FirstRow, VectorBatch
from asyncrl.errors import InputError, broken


class Context(NamedTuple):
    """The worker that a batch is for. A factory or a wrapper may ask for any of these by name."""

    worker_index: int = 0
    worker_count: int = 1
    run_mode: Literal["train", "eval"] = "train"


ALONE = Context()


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
    recipe = recipe_of(settings, source, size, render, context, seed)
    batch = _simulate(settings, Copies(settings, recipe, monitor or Monitor()), size)
    return batch if settings.frame_stack == 1 else StackedBatch(batch, settings.frame_stack)


def recipe_of(
    settings: EnvSettings,
    source: Registered | Factory | None,
    size: int,
    render: bool = False,
    context: Context = ALONE,
    seed: int = 0,
) -> Recipe:
    is_plain = not (settings.wrappers or settings.reset_options) and settings.action_repeat == 1
    return Recipe(
        source.name if source else settings.name,
        settings.kwargs,
        [wrapper.model_dump() for wrapper in settings.wrappers],
        settings.action_repeat,
        settings.max_episode_steps,
        render,
        {**context._asdict(), "num_envs": size},
        seed,
        settings.reset_options,
        settings.action_mask in ("auto", "info"),
        size > 1 and is_plain and settings.isolate is None,
    )


def _simulate(settings: EnvSettings, copies: Copies, size: int) -> EnvBatch:
    with ExitStack() as unless_it_works:
        unless_it_works.callback(copies.close)
        copies.add()
        about = copies.simulations[0].about()
        if size > 1:
            check_size(about.name, about.copies, size)
        for _ in range(size // (about.copies or 1) - 1):
            copies.add()
        policies = assign(about, settings, _spaces(copies, about, settings))
        kind = VectorBatch if about.copies else SoloBatch if "" in about.spaces else SceneBatch
        batch = kind(copies, about, policies)
        unless_it_works.pop_all()
    return batch if batch.size == size else FirstRow(batch)


def check_size(name: str, copies: int | None, size: int) -> None:
    """`copies` is the size of a vector environment."""
    if size % (copies or 1):
        raise InputError(
            f"{name} is a vector environment of {copies} copies, so --envs-per-worker must be a "
            "multiple of that. For any size, let it take an argument named num_envs."
        )


def _spaces(copies: Copies, about: About, settings: EnvSettings) -> dict[str, Spaces]:
    """Each agent's spaces, with the action mask that the settings ask for or that is found."""
    each = {agent: decode_spaces(*x).read_as(settings) for agent, x in about.spaces.items()}
    discrete = [agent for agent, spaces in each.items() if not spaces.actions.continuous]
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
        initial = first
        if "" in about.spaces:
            initial = {"": first if about.copies else unpack_reset(first)}
    except Misfit as misfit:
        raise broken(about.name, misfit) from None
    has_mask = {agent: mask is not None for agent, (_, mask) in initial.items()}
    return [agent for agent in agents if has_mask.get(agent, any(has_mask.values()))]
