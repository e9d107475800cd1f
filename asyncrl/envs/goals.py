"""The goals in a policy's observations, and whether hindsight can use them."""

import time
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete

from asyncrl.config.secrets import redact
from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.copies import FAULTS
from asyncrl.envs.parts import Path, leaves, nested
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.goals import ACHIEVED, DESIRED
from asyncrl.envs.spaces import Observations, Spaces, random_actions
from asyncrl.errors import user_traceback

_TRIAL_STEPS, _TRIAL_SECONDS = 20, 1.0


def has_goals(spaces: Spaces) -> bool:
    space = spaces.observation
    return isinstance(space, Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys()


class Goals:
    """A goal's arrays go by the names of the desired goal's parts, and are never stacked."""

    def __init__(self, spaces: Spaces) -> None:
        assert isinstance(spaces.observation, Dict)
        self._space, self._is_stacked = spaces.observation[DESIRED], spaces.depth > 1
        names = {part.path: name for name, part in spaces.parts.items()}
        self._names = {path[1:]: name for path, name in names.items() if path[0] == DESIRED}
        self._sources = {name: names[(ACHIEVED, *path)] for path, name in self._names.items()}

    def achieved(self, observations: Observations) -> Observations:
        return {name: self._newest(observations[x]) for name, x in self._sources.items()}

    def desired(self, observations: Observations) -> Observations:
        return {name: self._newest(observations[name]) for name in self._sources}

    def for_env(self, goals: Observations, *index: int) -> object:
        """One of the goals, as the environment shows it."""

        def part(path: Path, space: Dict) -> object:
            if path not in self._names:  # It is empty.
                return np.zeros(space.shape or (), space.dtype)
            value = goals[self._names[path]][index]
            return int(value) if isinstance(space, Discrete) else value.astype(space.dtype)

        return nested(self._space, part)

    def _newest(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, -1] if self._is_stacked else rows


def why_no_hindsight(
    envs: EnvBatch, seen: dict[str, Observations], settings: EnvSettings, is_vector: bool
) -> str:
    """Empty if hindsight can work. It takes a few steps of `envs`, a copy that has `seen` this."""
    spaces = envs.policies.get(SOLE)
    if spaces is None or spaces.agents:
        return "it has several agents"
    if not (has_goals(spaces) and isinstance(spaces.observation, Dict)):
        return f"its observation is not a Dict with the keys {ACHIEVED} and {DESIRED}"
    achieved, desired = (
        [(x.path, x.shape) for x in leaves(spaces.observation[key])] for key in (ACHIEVED, DESIRED)
    )
    if achieved != desired or not desired:
        return f"its {ACHIEVED} and its {DESIRED} differ in shape"
    if is_vector:
        return "it runs as a vector environment. Name a single one, and set env.isolate=false"
    if settings.action_repeat > 1:
        return "env.action_repeat adds up the rewards of several steps. Set it to 1"
    if envs.judge_goals([]) is None:
        return f"it has no method compute_reward({ACHIEVED}, {DESIRED}, info)"
    for step, paid in _random_steps(envs, seen[SOLE]):
        try:
            computed = envs.judge_goals([step])[0].item()
        except Exception as error:  # Without hindsight, the environment can still be learned.
            return f"its compute_reward fails ({redact(user_traceback(error)).splitlines()[-1]})"
        if not np.isclose(computed, paid, 1e-3, 0):
            return (
                f"a step paid {paid:g} where its compute_reward gives {computed:g}. They must "
                "agree, so a wrapper that changes rewards or goals needs its own compute_reward"
            )
    return ""


def _random_steps(envs: EnvBatch, seen: Observations) -> Iterator[tuple[Any, float]]:
    """Each as a `Judge` takes it, and its reward. A fault ends them, and is left to the workers."""
    spaces, rng = envs.policies[SOLE], np.random.default_rng(0)
    goals, deadline = Goals(spaces), time.monotonic() + _TRIAL_SECONDS
    envs.keep_outcomes()
    for _ in takewhile(lambda _: time.monotonic() < deadline, range(_TRIAL_STEPS)):
        goal = goals.for_env(goals.desired(seen), 0)
        try:
            step = envs.step({SOLE: random_actions(spaces, seen, rng)})[SOLE]
        except FAULTS:
            return
        seen = step.observations
        achieved = goals.achieved(step.final_observations if step.truncated[0] else seen)
        for info in (step.whole_infos or {}).values():
            yield (goals.for_env(achieved, 0), [goal], info, False), step.rewards[0]
