"""One running copy of an environment, whatever library made it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from asyncrl.encoding import decode
from asyncrl.envs.portable.seeding import globals_preserved, seed_globals
from asyncrl.envs.portable.wrapper_state import WrapperState, layers_of, method_of
from asyncrl.errors import InputError, did_you_mean

MASK = "action_mask"
"""The key of an observation or an `info` that says which actions are legal."""
_PASSES_ON = re.compile(r"(gym|gymnasium|pettingzoo)\.(core|wrappers|utils)\b|asyncrl\.")
"""The modules of base classes and wrappers, whose `render` draws nothing of its own."""


class Recipe(NamedTuple):
    """All that it takes to build one copy of an environment, as plain values."""

    name: str
    kwargs: dict[str, Any]
    wrappers: list[dict[str, Any]]
    """Each has a `name` and `kwargs`. The innermost comes first."""
    action_repeat: int
    step_limit: int | None
    render: bool
    context: dict[str, Any]
    """What a factory or a wrapper may ask for, by naming a parameter after it."""
    seed: int
    """The seed for a simulator that takes one only when it starts."""
    reset_options: dict[str, Any] = {}  # noqa: RUF012
    masks: bool = True
    """Whether to ask for an action mask, if the environment has a method that gives one."""
    vectorize: bool = False
    """Whether to use a registered id's vector form, if it has one."""

    def reset_arguments(self, seed: int | None) -> dict[str, Any]:
        """They are new each time, because an environment may change its options."""
        if not self.reset_options:
            return {"seed": seed}
        return {"seed": seed, "options": decode(self.reset_options, "env.reset_options")}

    @property
    def autoresets(self) -> bool:
        """False in evaluation, which resets by itself. A second reset would skip a level."""
        return self.context["run_mode"] != "eval"


class About(NamedTuple):
    name: str
    """A name that resolves to the same environment again."""
    origin: str
    """Where the environment comes from, in words for the user."""
    spaces: dict[str, list[Any]]
    """Each agent's encoded observation and action spaces. A single agent's name is empty."""
    teams: dict[str, str]
    """Each agent's policy unless the settings say otherwise; empty if they all share one."""
    step_limit: int | None
    frames_per_second: float | None
    renders: bool | None = None
    """Whether it seems able to draw itself. None if it can only show an agent's camera."""
    may_wait: bool = False
    """Whether an agent's action may last for several steps of the scene."""
    copies: int | None = None
    """If it is a vector environment, the number of copies within it."""


class Simulation(ABC):
    """With one agent, `reset` and `step` are Gymnasium's. See also `Scene` and `Vector`."""

    wrappers = WrapperState(None)

    def wrapper_state(self) -> dict[str, Any]:
        return self.wrappers.read()

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self.wrappers.restore(state)

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """Call a method of the outermost layer that has it. The arguments are encoded."""
        found = method_of(self.wrappers.env, method)
        if found is None:
            kinds = map(type, layers_of(self.wrappers.env))
            names = [x for kind in kinds for x in dir(kind) if callable(getattr(kind, x, None))]
            hint = did_you_mean(method, names)
            raise InputError(f"{self.about().name} has no method {method!r}.{hint}")
        found(*decode(arguments, method), **decode(keywords, method))

    def judge_goals(self, steps: list[Any]) -> Any:  # noqa: B027
        """As a `Judge` does, if there is one agent."""

    def seed_globals(self, seed: int) -> None:
        """Seed the global generators of the process in which the environment runs."""
        seed_globals(seed)

    def start(self, method: str, argument: Any) -> None:  # noqa: B027
        """Let a `step` or `reset` start now, if it can run beside the caller. That call follows."""

    def is_ready(self, seconds: float = 0.0) -> bool:
        """Whether the call that has started would return at once. It waits this long for that."""
        return True

    def discard(self) -> None:
        """Close this copy while the others go on."""
        self.close()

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
    """Render a frame, and undo any use of random numbers so that the episode stays the same."""
    generator = getattr(getattr(bare, "np_random", None), "bit_generator", None)
    state = generator and generator.state
    try:
        with globals_preserved():
            return env.render()
    except NotImplementedError:
        return None
    except Exception as error:
        if type(error).__module__ != "mujoco" or "OpenGL" not in str(error):
            raise
        raise InputError(
            "MuJoCo found no OpenGL to draw with. Install OSMesa (libosmesa6 on Debian and "
            "Ubuntu), and run: export MUJOCO_GL=osmesa"
        ) from None
    finally:
        if generator is not None:
            generator.state = state


def renders(env: Any) -> bool:
    """Judged without drawing, which may be slow, open a window or crash."""
    modes = (getattr(env, "metadata", None) or {}).get("render_modes")
    if modes and "rgb_array" not in modes:
        return False
    methods = (getattr(type(layer), "render", None) for layer in layers_of(env))
    return any(x and not _PASSES_ON.match(getattr(x, "__module__", None) or "") for x in methods)


def frame_rate(env: Any, action_repeat: int) -> float | None:
    metadata = getattr(env, "metadata", None) or {}
    rate = metadata.get("render_fps") or metadata.get("video.frames_per_second")
    return rate / action_repeat if rate else None
