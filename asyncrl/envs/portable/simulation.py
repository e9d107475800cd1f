"""One running copy of an environment, whatever library made it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.envs.portable.wrapper_state import WrapperState

MASK = "action_mask"
"""The key of an observation or an `info` that says which actions are legal."""


class About(NamedTuple):
    name: str
    """One that resolves to the same environment again."""
    origin: str
    """In words."""
    spaces: dict[str, list[Any]]
    """Each agent's observations and actions, encoded. A lone agent has no name."""
    teams: dict[str, str]
    """Each agent's policy unless the settings say otherwise; empty if they all share one."""
    step_limit: int | None
    frames_per_second: float | None


class Simulation(ABC):
    """With one agent, `reset` and `step` are Gymnasium's. With several, see `Scene`."""

    wrappers = WrapperState(None)

    def wrapper_state(self) -> dict[str, Any]:
        return self.wrappers.read()

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self.wrappers.restore(state)

    @abstractmethod
    def about(self) -> About: ...

    @abstractmethod
    def reset(self, seed: int | None) -> Any: ...

    @abstractmethod
    def step(self, action: Any) -> Any: ...

    @abstractmethod
    def render(self) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...


def draw(env: Any, bare: Any) -> Any:
    """A picture that draws random numbers must not change the episode."""
    generator = getattr(getattr(bare, "np_random", None), "bit_generator", None)
    state = generator and generator.state
    try:
        with globals_preserved():
            return env.render()
    except NotImplementedError:
        return None
    finally:
        if generator is not None:
            generator.state = state


def frame_rate(env: Any, action_repeat: int) -> float | None:
    metadata = getattr(env, "metadata", None) or {}
    rate = metadata.get("render_fps") or metadata.get("video.frames_per_second")
    return rate / action_repeat if rate else None
