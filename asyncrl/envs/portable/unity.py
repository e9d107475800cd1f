"""Adapts a Unity ML-Agents scene, whose agents ask for decisions whenever they like.

Unity gives an agent a new id at will, so each takes a free slot of its behaviour, and the slot is
the agent that asyncrl knows. A step lasts until any agent asks. The others are then waiting.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from asyncrl import imports
from asyncrl.encoding import decode
from asyncrl.envs.portable import space_codec
from asyncrl.envs.portable.scene import Scene, SceneStep
from asyncrl.envs.portable.simulation import About, Recipe
from asyncrl.envs.portable.unity_player import UnityPlayer
from asyncrl.errors import InputError, broken, did_you_mean

_MOST_IDLE_STEPS = 10_000


class UnityScene(Scene):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        if recipe.wrappers or recipe.reset_options:
            raise InputError("a Unity scene takes no env.wrappers or env.reset_options.")
        kwargs = imports.arguments(UnityPlayer, recipe.name, recipe.kwargs, "env.kwargs", 1)
        self._player = UnityPlayer(recipe, **kwargs)
        self._client = self._player.client
        try:
            counts = self._count_agents()
            self._specs = dict(sorted(self._client.behavior_specs.items()))
            if not self._specs:
                raise InputError(f"no agent of {recipe.name} asks for a decision at its start.")
            self._slots = {x: self._slots_of(x, counts[x]) for x in self._specs}
            self._cameras = self._find_cameras()
        except BaseException:
            self.close()
            raise

    def about(self) -> About:
        spaces, teams = {}, {}
        for behaviour, spec in self._specs.items():
            sensors = zip(spec.observation_specs, self._cameras[behaviour])
            seen = {"type": "Tuple", "items": [x.space(is_camera) for x, is_camera in sensors]}
            for slot in self._slots[behaviour]:
                spaces[slot] = [seen, _action_space(spec.action_spec)]
                teams[slot] = behaviour.partition("?")[0]
        name, limit = self.recipe.name, self.recipe.step_limit
        return About(name, "a Unity scene", spaces, teams, limit, None, may_wait=True)

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        usage = "set_parameter(key, value), which sets an environment parameter to a number"
        if method != "set_parameter":
            raise InputError(f"a Unity scene has no method {method!r}. It has only {usage}.")
        given = dict(zip(("key", "value"), decode(arguments, method)), **decode(keywords, method))
        key, value = given.get("key"), given.get("value")
        is_pair = len(arguments) + len(keywords) == 2
        if not (is_pair and isinstance(key, str) and isinstance(value, Real)):
            raise InputError(f"these arguments do not fit a Unity scene's {usage}.")
        self._player.parameters.set_float_parameter(key, float(value))

    def begin(self, seed: int | None) -> dict[str, Any]:
        self._player.stats.get_and_reset_stats()
        self._stats = _Stats()
        self._client.reset()
        self._assigned: dict[tuple[str, int], str] = {}
        self._seen: dict[str, Any] = {}
        """What the agent in each taken slot saw when it last asked."""
        self._players: set[str] = set()
        self._finishers: set[str] = set()
        """The scene's episode is over when each slot that has played in it has had an ending."""
        return self._read_step({}, {}) or self.advance({}).seen

    def advance(self, actions: dict[str, Any]) -> SceneStep:
        self._players |= self._seen.keys()
        self._send_actions(actions)
        rewards: dict[str, float] = {}
        endings: dict[str, Any] = {}
        for _ in range(_MOST_IDLE_STEPS):
            self._client.step()
            asking = self._read_step(rewards, endings)
            if asking:
                break
        else:
            raise broken(self.recipe.name, "its agents have stopped asking for decisions")
        self._finishers |= endings.keys()
        is_over = bool(endings) and self._finishers >= self._players
        if is_over:
            self._players, self._finishers = set(), set()
        waiting = [slot for slot in self._seen if slot not in asking]
        numbers = self._stats.summary(len(endings) or len(self._seen))
        infos = dict.fromkeys([*rewards, *waiting], numbers)
        if endings:
            self._stats.restart()
        return SceneStep(asking, rewards, endings, is_over, infos, waiting)

    def render(self) -> Any:
        """The first camera that an agent looks through."""
        views = (x for slot in sorted(self._seen) for x in self._seen[slot][0])
        view = next((x for x in views if x.dtype == np.uint8), None)
        return None if view is None else np.repeat(view, 3 // view.shape[2], axis=2)

    def close(self) -> None:
        self._player.close()

    def _count_agents(self) -> dict[str, int]:
        """Play a few steps, because Unity reveals an agent only when it first asks."""
        alive: dict[str, set[int]] = defaultdict(set)
        counts: dict[str, int] = defaultdict(int)
        self._client.reset()
        for steps_left in range(self._player.discovery_steps, -1, -1):
            for behaviour, spec in self._client.behavior_specs.items():
                asking, ended = self._client.get_steps(behaviour)
                alive[behaviour].difference_update(ended.agent_id.tolist())
                alive[behaviour].update(asking.agent_id.tolist())
                counts[behaviour] = max(counts[behaviour], len(alive[behaviour]))
                if len(asking):
                    self._client.set_actions(behaviour, _first_legal(asking, spec.action_spec))
            if steps_left:
                self._client.step()
        return counts

    def _slots_of(self, behaviour: str, count: int) -> list[str]:
        stem = re.sub(r"\?team=(\d+)$", r"_team\1", behaviour)
        return [f"{stem}_{number}" for number in range(max(self._player.max_agents, count))]

    def _find_cameras(self) -> dict[str, list[bool]]:
        """For each behaviour, whether each of its sensors is a camera."""
        sensors = {behaviour: x.observation_specs for behaviour, x in self._specs.items()}
        named = self._player.cameras
        eligible = [x.name for xs in sensors.values() for x in xs if x.is_camera([x.name])]
        for name in named:
            if name not in eligible:
                raise InputError(
                    f"env.kwargs.cameras: {self.recipe.name} has no sensor {name!r} with one or "
                    f"three channels.{did_you_mean(name, eligible)}"
                )
        return {behaviour: [x.is_camera(named) for x in xs] for behaviour, xs in sensors.items()}

    def _read_step(self, rewards: dict[str, float], endings: dict[str, Any]) -> dict[str, Any]:
        """Read the last simulation step. Returns what each agent that asks has seen."""
        unknown = self._client.behavior_specs.keys() - self._specs.keys()
        if unknown:
            why = f"{min(unknown)} had no agent at the start. Increase env.kwargs.discovery_steps"
            raise broken(self.recipe.name, why)
        self._stats.add(self._player.stats.get_and_reset_stats())
        asked = {}
        for behaviour in self._specs:
            asking, ended = self._client.get_steps(behaviour)
            for steps in (ended, asking):
                for row, number in enumerate(steps.agent_id.tolist()):
                    key = (behaviour, number)
                    slot = self._assigned.get(key)
                    if slot is not None:  # Unity has summed the rewards since it last asked.
                        rewards[slot] = float(steps.reward[row] + steps.group_reward[row])
                    if steps is asking:
                        slot = slot or self._assign(key)
                        self._seen[slot] = asked[slot] = self._observe(behaviour, steps, row)
                    elif slot is not None:  # An agent may also end before it has ever asked.
                        del self._seen[slot], self._assigned[key]
                        last = self._observe(behaviour, steps, row)
                        endings[slot] = last if ended.interrupted[row] else None
        return asked

    def _observe(self, behaviour: str, steps: Any, row: int) -> tuple[Any, Any]:
        parts = zip(self._specs[behaviour].observation_specs, steps.obs, self._cameras[behaviour])
        observation = tuple(sensor.read(x[row], is_camera) for sensor, x, is_camera in parts)
        if not hasattr(steps, "action_mask"):  # The agent has ended.
            return observation, None
        # Even an empty list tells asyncrl to expect masks from the agents that ask later.
        return observation, [~forbidden[row] for forbidden in steps.action_mask or ()]

    def _assign(self, key: tuple[str, int]) -> str:
        free = [slot for slot in self._slots[key[0]] if slot not in self._seen]
        if not free:
            count = len(self._slots[key[0]])
            why = f"{key[0]} has more than {count} agents. Increase env.kwargs.max_agents"
            raise broken(self.recipe.name, why)
        self._assigned[key] = free[0]
        return free[0]

    def _send_actions(self, actions: dict[str, Any]) -> None:
        for behaviour, specs in self._specs.items():
            numbers, spec = (
                self._client.get_steps(behaviour)[0].agent_id.tolist(),
                specs.action_spec,
            )
            if not numbers:
                continue
            rows = [actions[self._assigned[behaviour, x]] for x in numbers]
            sent = spec.empty_action(len(rows))
            adders = [sent.add_continuous] * bool(spec.continuous_size) + [sent.add_discrete]
            for add, part in zip(adders, zip(*rows) if _is_hybrid(spec) else [rows]):
                add(np.array([np.ravel(x) for x in part]))
            self._client.set_actions(behaviour, sent)


class _Stats:
    """The values of the scene's StatsRecorder since an agent's episode last ended."""

    def __init__(self) -> None:
        self._means: dict[str, tuple[float, int]] = {}
        self._sums: dict[str, float] = {}
        self._latest: dict[str, float] = {}

    def add(self, recorded: dict[str, Any]) -> None:
        for name, entries in recorded.items():
            for value, method in entries:
                if not math.isfinite(value):
                    continue
                if method.name == "MOST_RECENT":
                    self._latest[name] = value
                elif method.name == "SUM":
                    self._sums[name] = self._sums.get(name, 0.0) + value
                else:
                    total, count = self._means.get(name, (0.0, 0))
                    self._means[name] = (total + value, count + 1)

    def summary(self, episodes: int) -> dict[str, float]:
        """The episodes that end together share each sum, so its mean is a sum per episode."""
        means = {name: total / count for name, (total, count) in self._means.items()}
        return {**means, **{name: x / episodes for name, x in self._sums.items()}, **self._latest}

    def restart(self) -> None:
        self._means, self._sums = {}, dict.fromkeys(self._sums, 0.0)


def _is_hybrid(spec: Any) -> bool:
    """A new behaviour in Unity has a branch of size 1, which offers no choice."""
    return bool(spec.continuous_size) and max(spec.discrete_branches, default=0) > 1


def _action_space(spec: Any) -> dict[str, Any]:
    amounts = space_codec.box(-1, 1, [spec.continuous_size], np.float32)
    branches = list(spec.discrete_branches)
    if _is_hybrid(spec):
        return {"type": "Tuple", "items": [amounts, space_codec.multi_discrete(branches)]}
    if spec.continuous_size:
        return amounts
    if len(branches) == 1:
        return {"type": "Discrete", "n": branches[0], "start": 0}
    return space_codec.multi_discrete(branches)


def _first_legal(asking: Any, spec: Any) -> Any:
    """An action for each agent that asks: zeros, and the first options that are not masked."""
    actions = spec.empty_action(len(asking))
    if asking.action_mask:
        actions.add_discrete(np.stack([x.argmin(axis=1) for x in asking.action_mask], axis=1))
    return actions
