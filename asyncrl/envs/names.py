"""What an environment's name stands for in this interpreter, which also has the Atari games."""

from typing import NamedTuple

import ale_py
import gymnasium

from asyncrl.envs.portable.sources import Factory, Registered, find_source, find_spec, fold, unknown
from asyncrl.imports import is_path

gymnasium.register_envs(ale_py)
_ATARI = "ale_py.env:AtariEnv"


class AtariGame(NamedTuple):
    name: str
    rom: str
    sticky_actions: float
    full_action_space: bool


def resolve_name(name: str) -> AtariGame | Registered | Factory:
    """The result's `name` resolves to the same thing again, whatever is registered later."""
    # Gymnasium's spelling, for programs that have not imported it.
    name = name.removeprefix("ale_py:")
    if is_path(name):
        return find_source(name)
    found = find_spec(gymnasium, name)
    # Blackjack is an Atari game too, but the bare name means Gymnasium's environment.
    if found is not None and found.entry_point != _ATARI:
        return Registered(found.id, found, gymnasium)
    games = {spec.name: spec for spec in gymnasium.registry.values() if spec.namespace == "ALE"}
    for game, spec in games.items():
        if fold(game) == fold(name):
            return AtariGame(game, spec.kwargs["game"], 0.0, False)
    if found is None:
        raise unknown(name, gymnasium, games)
    protocol = found.kwargs
    return AtariGame(
        found.id,
        protocol["game"],
        protocol.get("repeat_action_probability", 0.25),
        protocol.get("full_action_space", False),
    )
