"""`--algo auto`: the method that suits a problem's spaces and the cost of its steps."""

from collections.abc import Collection
from typing import NamedTuple

from asyncrl.config import resolve
from asyncrl.config.layers import merge
from asyncrl.config.presets import Layer, Trait, presets
from asyncrl.errors import InputError

_COSTLY_SECONDS = {False: 0.5e-3, True: 5e-3}
"""The time of a step per worker above which a replay pays, without images and with them.

A replay needs about a tenth of PPO's steps, but ten times this much work on each of them.
"""
_FOR_CHEAP_STEPS = ("ppo",)
_FOR_COSTLY_STEPS = ("sac", "dqn")
_FEW_STEPS: Layer = {"replay": {"warmup": 1000}}
_HINDSIGHT: Layer = {"replay": {"hindsight": True}}
_ONE_COPY: Layer = {"envs_per_worker": 1}
"""Unless a step is a wait, more copies would only delay each episode's end."""
_MORE_REPLAY: dict[str, Layer] = {"dqn": {"replay": {"ratio": 32.0}}}


class Choice(NamedTuple):
    name: str
    defaults: Layer
    """What suits the problem better than that algorithm's preset."""
    reason: str


def choose(
    given: Layer, traits: Collection[Trait], step_seconds: float | None, waits: bool = False
) -> Choice:
    """The most preferred algorithm that accepts all the settings that the user has `given`."""
    general = resolve.check(without_algorithm(given))
    is_costly, cost = False, "the cost of a step could not be measured"
    if step_seconds is not None:
        workers = resolve.workers_of(general)
        is_costly = step_seconds / workers > _COSTLY_SECONDS["pixels" in traits]
        cost = f"a step takes {step_seconds * 1000:,.{2 if step_seconds < 0.01 else 0}f} ms"
        cost += f", which is {'costly' if is_costly else 'cheap'} for {workers} worker(s)"
    replay = given.get("replay", {})
    if "goals" in traits and replay.get("hindsight") is not False:
        for name in _FOR_COSTLY_STEPS:
            defaults = merge(_HINDSIGHT, _for_costly_steps(name, waits) if is_costly else {})
            if _refusal(name, merge(defaults, given), traits) is None:
                return Choice(name, defaults, "the problem has goals, which hindsight can use")
    wants_replay = is_costly and replay.get("name") != "none"
    preferred = _FOR_COSTLY_STEPS if wants_replay else _FOR_CHEAP_STEPS
    refusals = {}
    for name in dict.fromkeys([*preferred, *_FOR_CHEAP_STEPS, *_FOR_COSTLY_STEPS, *presets()]):
        if (error := _refusal(name, given, traits)) is not None:
            refusals[name] = error
            continue
        if name not in preferred:
            why = f"these spaces and settings rule out {' and '.join(preferred)}"
            return Choice(name, {}, f"{cost}, but {why}")
        if wants_replay:
            defaults = _for_costly_steps(name, waits)
            defaults |= {} if general.repeatable else {"topology": "central"}
            return Choice(name, defaults, f"{cost}, so a replay should use each step many times")
        why = "but you asked for no replay" if is_costly else "so it pays to take many new steps"
        return Choice(name, {}, f"{cost}, {why}")
    raise refusals[_FOR_CHEAP_STEPS[0]]


def _for_costly_steps(name: str, waits: bool) -> Layer:
    return merge(_FEW_STEPS, {} if waits else _ONE_COPY, _MORE_REPLAY.get(name, {}))


def _refusal(name: str, given: Layer, traits: Collection[Trait]) -> InputError | None:
    try:
        resolve.resolve(merge(given, {"algo": {"name": name}}), traits)
    except InputError as error:
        return error
    return None


def without_algorithm(given: Layer) -> Layer:
    """The settings that can be checked before an algorithm has been chosen."""
    return {key: x for key, x in given.items() if key not in ("algo", "replay", "topology")}
