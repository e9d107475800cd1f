"""PettingZoo's parallel environments."""

from __future__ import annotations

from typing import Any

from asyncrl.envs.portable.scene import Scene, SceneStep
from asyncrl.envs.portable.simulation import MASK, About, Recipe, draw, frame_rate, renders
from asyncrl.envs.portable.space_codec import encode_both
from asyncrl.envs.portable.wrapper_state import WrapperState
from asyncrl.errors import InputError, broken


class ParallelScene(Scene):
    def __init__(self, env: Any, recipe: Recipe, origin: str) -> None:
        super().__init__(recipe)
        self._env = env
        self._origin = origin
        self.wrappers = WrapperState(env)
        agents = list(getattr(env, "possible_agents", ()))
        self._agents = {str(agent): agent for agent in agents}
        if not agents or "" in self._agents or len(self._agents) < len(agents):
            raise InputError(f"{recipe.name} should list each of its possible_agents once.")

    def about(self) -> About:
        spaces = {
            name: encode_both(
                self._env.observation_space(agent), self._env.action_space(agent), f"{name}'s "
            )
            for name, agent in self._agents.items()
        }
        rate = frame_rate(self._env, self.recipe.action_repeat)
        name, limit = self.recipe.name, self.recipe.step_limit
        return About(name, self._origin, spaces, {}, limit, rate, renders(self._env))

    def begin(self, seed: int | None) -> dict[str, Any]:
        first = self._env.reset(**self.recipe.reset_arguments(seed))
        observations, infos = self._unpack(first, "reset()", 2)
        if not self._env.agents:
            raise broken(self.recipe.name, "it has no agents after reset()")
        return {str(agent): self._observe(agent, observations, infos) for agent in self._env.agents}

    def advance(self, actions: dict[str, Any]) -> SceneStep:
        acting = {self._agents[name]: action for name, action in actions.items()}
        result = self._unpack(self._env.step(acting), "step()", 5)
        observations, rewards, terminated, truncated, infos = result
        staying = [a for a in self._env.agents if not (terminated.get(a) or truncated.get(a))]
        seen = {str(agent): self._observe(agent, observations, infos) for agent in staying}
        agent_rewards, endings = {}, {}
        for name in actions:
            agent = self._agents[name]
            agent_rewards[name] = rewards.get(agent, 0.0)
            if name not in seen:
                is_truncated = not terminated.get(agent) and (
                    truncated.get(agent) or agent in observations
                )
                endings[name] = self._observe(agent, observations, infos) if is_truncated else None
        agent_infos = {name: infos.get(self._agents[name]) for name in actions}
        return SceneStep(seen, agent_rewards, endings, not seen, agent_infos)

    def render(self) -> Any:
        return draw(self._env, getattr(self._env, "unwrapped", None))

    def close(self) -> None:
        self._env.close()

    def _unpack(self, result: Any, call: str, size: int) -> Any:
        fits = isinstance(result, tuple) and len(result) == size
        if not (fits and all(hasattr(item, "keys") for item in result)):
            raise broken(self.recipe.name, f"{call} should return {size} dictionaries")
        return result

    def _observe(self, agent: Any, observations: Any, infos: Any) -> tuple[Any, Any]:
        if str(agent) not in self._agents:
            raise broken(self.recipe.name, f"{agent} is not one of its possible_agents")
        if agent not in observations:
            raise broken(self.recipe.name, f"{agent} has not terminated, but has no observation")
        return observations[agent], (infos.get(agent) or {}).get(MASK)
