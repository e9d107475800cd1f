"""Adapts a Unity ML-Agents scene, whose agents ask for decisions, so that they step together.

Unity gives an agent a new id at will, so each takes a free slot of its behaviour, and the slot is
the agent that asyncrl knows. A step lasts until all who acted have asked again or ended.
"""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np

from asyncrl import imports
from asyncrl.envs.portable import space_codec
from asyncrl.envs.portable.scene import Scene, SceneStep
from asyncrl.envs.portable.simulation import About, Recipe
from asyncrl.envs.portable.unity_player import UnityPlayer
from asyncrl.errors import InputError, broken

_MOST_IDLE_STEPS = 10_000


class UnityScene(Scene):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        if recipe.wrappers or recipe.reset_options:
            raise InputError("a Unity scene takes no env.wrappers or env.reset_options.")
        kwargs = imports.arguments(UnityPlayer, recipe.name, recipe.kwargs, "env.kwargs", 1)
        self._player = UnityPlayer(recipe, **kwargs)
        self._client = self._player.client
        self._has_warned = False
        try:
            self._client.reset()
            self._specs = dict(sorted(self._client.behavior_specs.items()))
            if not self._specs:
                raise InputError(f"no agent of {recipe.name} asks for a decision at its start.")
            self._slots = {behaviour: self._slots_of(behaviour) for behaviour in self._specs}
        except BaseException:
            self.close()
            raise

    def about(self) -> About:
        spaces, teams = {}, {}
        for behaviour, spec in self._specs.items():
            for slot in self._slots[behaviour]:
                spaces[slot] = [_observation_space(spec), _action_space(behaviour, spec)]
                teams[slot] = behaviour.partition("?")[0]
        name, limit = self.recipe.name, self.recipe.step_limit
        return About(name, "a Unity scene", spaces, teams, limit, None)

    def begin(self, seed: int | None) -> dict[str, Any]:
        self._client.reset()
        self._assigned: dict[tuple[str, int], str] = {}
        self._seen: dict[str, Any] = {}
        self._repeats: dict[str, Any] = {}
        self._read_step({}, {})
        self._starters = set(self._seen)
        return dict(self._seen) if self._seen else self.advance({}).seen

    def advance(self, actions: dict[str, Any]) -> SceneStep:
        self._repeats = dict(actions)
        rewards, awaited = dict.fromkeys(actions, 0.0), set(actions)
        endings: dict[str, Any] = {}
        for _ in range(_MOST_IDLE_STEPS):
            self._send_actions(awaited)
            self._client.step()
            heard = self._read_step(rewards, endings)
            awaited -= heard
            if heard & self._seen.keys() and not awaited:
                answered = self._seen.keys() - heard
                if answered:  # The action of such an agent would come one step late.
                    why = f"{min(answered)} and {min(heard)} take turns, and do not decide together"
                    raise broken(self.recipe.name, why)
                self._starters -= endings.keys()
                is_over = not self._starters
                self._starters = self._starters or set(self._seen)
                return SceneStep(dict(self._seen), rewards, endings, is_over and bool(actions), {})
        idle = min(awaited, default="every agent")
        raise broken(self.recipe.name, f"{idle} has stopped asking for decisions")

    def render(self) -> Any:
        """The first camera that an agent looks through."""
        views = (x for slot in sorted(self._seen) for x in self._seen[slot][0])
        view = next((x for x in views if x.dtype == np.uint8), None)
        return None if view is None else np.repeat(view, 3 // view.shape[2], axis=2)

    def close(self) -> None:
        self._player.close()

    def _slots_of(self, behaviour: str) -> list[str]:
        count = max(self._player.max_agents, len(self._client.get_steps(behaviour)[0]))
        stem = re.sub(r"\?team=(\d+)$", r"_team\1", behaviour)
        return [f"{stem}_{number}" for number in range(count)]

    def _read_step(self, rewards: dict[str, float], endings: dict[str, Any]) -> set[str]:
        """Read the last simulation step. Returns the slots whose agents asked or ended."""
        unknown = self._client.behavior_specs.keys() - self._specs.keys()
        if unknown:
            raise broken(self.recipe.name, f"{min(unknown)} had no agent when the scene started")
        heard = []
        for behaviour in self._specs:
            asking, ended = self._client.get_steps(behaviour)
            for steps in (ended, asking):
                for row, number in enumerate(steps.agent_id.tolist()):
                    key = (behaviour, number)
                    slot = self._assigned.get(key) or self._assign(key, steps is asking)
                    if slot is None:
                        continue
                    heard.append(slot)
                    self._seen[slot] = _observe(steps, row)
                    has_acted = slot in rewards and slot not in endings
                    if has_acted:
                        rewards[slot] += float(steps.reward[row] + steps.group_reward[row])
                    if steps is ended:
                        last = self._seen.pop(self._assigned.pop(key))
                        self._repeats.pop(slot, None)
                        if has_acted:
                            endings[slot] = last if ended.interrupted[row] else None
        return set(heard)

    def _assign(self, key: tuple[str, int], is_asking: bool) -> str | None:
        if not is_asking:  # It ended before it ever asked.
            return None
        free = [slot for slot in self._slots[key[0]] if slot not in self._seen]
        if not free:
            count = len(self._slots[key[0]])
            why = f"{key[0]} has more than {count} agents. Increase env.kwargs.max_agents"
            raise broken(self.recipe.name, why)
        self._assigned[key] = free[0]
        return free[0]

    def _send_actions(self, awaited: set[str]) -> None:
        from mlagents_envs.base_env import ActionTuple

        for behaviour, spec in self._specs.items():
            numbers = self._client.get_steps(behaviour)[0].agent_id.tolist()
            slots = [self._assigned[behaviour, number] for number in numbers]
            if not slots:
                continue
            if not (self._has_warned or awaited.issuperset(slots)):
                self._has_warned = True
                print(
                    f"warning: the agents of {self.recipe.name} do not all decide together. One "
                    "that asks before the others gets its last action again.",
                    file=sys.stderr,
                )
            rows = np.array([_legal(self._repeats.get(s), self._seen[s][1], spec) for s in slots])
            kind = "discrete" if spec.action_spec.discrete_size else "continuous"
            self._client.set_actions(behaviour, ActionTuple(**{kind: rows}))


def _is_camera(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3)


def _observation_space(spec: Any) -> dict[str, Any]:
    items = [
        space_codec.box(0, 255, sensor.shape, np.uint8)
        if _is_camera(sensor.shape)
        else space_codec.box(-np.inf, np.inf, sensor.shape, np.float32)
        for sensor in spec.observation_specs
    ]
    return {"type": "Tuple", "items": items}


def _action_space(behaviour: str, spec: Any) -> dict[str, Any]:
    size, branches = spec.action_spec.continuous_size, list(spec.action_spec.discrete_branches)
    if size and branches:
        raise InputError(f"{behaviour} should have continuous or discrete actions, not both.")
    if size:
        return space_codec.box(-1, 1, [size], np.float32)
    if len(branches) == 1:
        return {"type": "Discrete", "n": branches[0], "start": 0}
    return space_codec.multi_discrete(branches)


def _observe(steps: Any, row: int) -> tuple[Any, Any]:
    observation = tuple(
        np.rint(255 * x[row].clip(0, 1)).astype(np.uint8) if _is_camera(x.shape[1:]) else x[row]
        for x in steps.obs
    )
    forbidden = getattr(steps, "action_mask", None)
    return observation, forbidden and [~branch[row] for branch in forbidden]


def _legal(action: Any, mask: Any, spec: Any) -> Any:
    """The action to repeat, with a legal choice wherever it is missing or now masked."""
    if not spec.action_spec.discrete_size:
        return np.zeros(spec.action_spec.continuous_size) if action is None else action
    chosen = np.zeros(len(mask), int) if action is None else np.ravel(action)
    return [x if mask[i][x] else mask[i].argmax() for i, x in enumerate(chosen)]
