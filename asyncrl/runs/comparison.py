"""Whether the scores that two sets of settings give can be compared."""

import json
import re
from typing import Any

from asyncrl.config.presets import Layer, TransitionSettings
from asyncrl.config.secrets import concealed
from asyncrl.config.settings import Settings
from asyncrl.imports import IN_SCRIPT

_WITHOUT_EFFECT_ON_SCORES = {
    *("python", "isolate", "reward_scale", "clip_rewards", "end_on_life_loss")
}
_OF_THE_TASK = ("kwargs", "reset_options", "wrappers", "max_episode_steps", "sticky_actions")


def is_same_environment(stored: Settings, now: Settings) -> bool:
    """Whether the same actions get the same raw scores."""
    first, second = (public_env(x) for x in (stored, now))
    # Version 1 stored a script's names without their digests.
    return all(
        first[key] == second[key] or repr(first[key]) == without_digests(second[key])
        for key in first.keys() - _WITHOUT_EFFECT_ON_SCORES
    )


def replay_still_holds(stored: Settings, now: Settings) -> bool:
    """Whether steps that were collected with the first settings suit the second."""

    def form(settings: Settings) -> list[Any]:
        env, replay, algo = settings.env, settings.replay, settings.algo
        has_sequences = settings.network.lstm or not isinstance(algo, TransitionSettings)
        rewards = [env.reward_scale, env.clip_rewards, env.end_on_life_loss]
        return [
            *rewards,
            replay.hindsight * replay.hindsight_goals,
            has_sequences * algo.rollout_length,
        ]

    return is_same_environment(stored, now) and form(stored) == form(now)


def scores_are_comparable(stored: Settings, now: Settings) -> bool:
    return is_same_environment(stored, now) and _evaluation_of(stored) == _evaluation_of(now)


def measure_of(settings: Settings) -> str:
    """Runs on one environment have comparable scores if this text is the same for them."""
    env = public_env(settings)
    task = [env[key] for key in _OF_THE_TASK]
    return json.dumps([task, _evaluation_of(settings)], sort_keys=True)


def _evaluation_of(settings: Settings) -> Layer | None:
    section = settings.evaluation.model_dump(exclude={"every", "render", "video"})
    return None if settings.evaluation.every is None else section


def public_env(settings: Settings) -> Layer:
    """The `env` section without secrets, which format version 1 stored as they were given."""
    return concealed(settings.model_dump(include={"env"}))[0]["env"]


def without_digests(value: Any) -> str:
    """The names of a script's objects end in digests, which may change when it runs again."""
    return re.sub(rf"({IN_SCRIPT}[\w.]+)-[0-9a-f]{{8}}", r"\1", repr(value))
