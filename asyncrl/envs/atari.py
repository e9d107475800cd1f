"""Atari games, through ale-py's native vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv
from gymnasium.spaces import Box, Discrete

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.names import AtariGame
from asyncrl.envs.policies import SOLE
from asyncrl.envs.spaces import Observations, Spaces
from asyncrl.errors import InputError

FRAME_STACK = 4
_FRAMES_PER_SECOND = 60
_FRAMES_IN_A_GAME = 30 * 60 * _FRAMES_PER_SECOND
_SCREEN = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}
_NOT_FOR_ATARI = ("kwargs", "wrappers", "frame_stack", "action_repeat", "policies", "action_mask")


def completed(game: AtariGame, settings: EnvSettings) -> EnvSettings:
    """The settings, with the game's default protocol wherever they leave it open."""
    for key in _NOT_FOR_ATARI:
        if getattr(settings, key) != EnvSettings.model_fields[key].default:
            raise InputError(
                f"Atari games take no env.{key}. They take env.frame_skip, env.sticky_actions, "
                "env.full_action_space and env.noop_max. To use this setting, name the emulator "
                "without preprocessing, as in gymnasium:ALE/Pong-v5."
            )
    given = settings.model_dump(exclude_none=True)
    keys = ("sticky_actions", "full_action_space")
    protocol = {key: given.get(key, getattr(game, key)) for key in keys}
    return settings.model_copy(update={"name": game.name, "images": "pictures", **protocol})


def describe_protocol(settings: EnvSettings) -> str:
    actions = "full" if settings.full_action_space else "minimal"
    return (
        f"Atari protocol: sticky actions {settings.sticky_actions:g}, "
        f"frame skip {settings.frame_skip}, {actions} action set, "
        f"up to {settings.noop_max} no-op frames at the start"
    )


class AtariBatch(EnvBatch):
    """Stacks of four grey frames, oldest first. A new game's stack starts with blank frames."""

    def __init__(self, rom: str, settings: EnvSettings, size: int, render: bool) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.size = size
        self.step_limit = settings.max_episode_steps or _FRAMES_IN_A_GAME // settings.frame_skip
        self.frames_per_second = _FRAMES_PER_SECOND / settings.frame_skip
        protocol: dict[str, Any] = {
            "num_threads": 1,
            "autoreset_mode": "SameStep",
            "frameskip": settings.frame_skip,
            "maxpool": settings.frame_skip > 1,
            "repeat_action_probability": settings.sticky_actions,
            "full_action_space": settings.full_action_space,
            "noop_max": settings.noop_max,
            "max_num_frames_per_episode": min(self.step_limit * settings.frame_skip, 2**31 - 1),
            "reward_clipping": False,
        }
        side = settings.frame_size
        self._games = AtariVectorEnv(
            rom, size, img_height=side, img_width=side, stack_num=FRAME_STACK, **protocol
        )
        # The vector environment cannot render. The emulator is deterministic, so a twin with the
        # same seed and actions plays the same game, and its observations are the screen.
        self._twin = AtariVectorEnv(rom, 1, **_SCREEN, **protocol) if render else None
        self._screen = np.zeros((210, 160, 3), np.uint8)
        self._lives = np.zeros(size, np.int32)
        self._action_count = int(self._games.single_action_space.n)
        stack = Box(0, 255, (FRAME_STACK, side, side), np.uint8)
        self.policies = {SOLE: Spaces(stack, Discrete(self._action_count)).read_as(settings)}

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        emulator_seeds = np.array(seeds, np.int64) % 2**31
        frames, info = self._games.reset(seed=emulator_seeds)
        self._lives = info["lives"]
        if self._twin is not None:
            self._screen = self._twin.reset(seed=emulator_seeds[:1])[0][0, 0]
        return {SOLE: {"observation": frames}}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        chosen = actions[SOLE]
        # The emulator's thread dies on an unknown action, and its caller waits for ever.
        if chosen.min() < 0 or chosen.max() >= self._action_count:
            raise ValueError(f"actions {chosen} are outside {self.policies[SOLE].action}")
        frames, rewards, terminated, truncated, info = self._games.step(chosen)
        if self._twin is not None:
            self._screen = self._twin.step(chosen[:1])[0][0, 0]
        # After an ending, `lives` already belongs to the next game.
        life_lost = (info["lives"] < self._lives) & ~(terminated | truncated)
        self._lives = info["lives"]
        step = Step(
            {"observation": frames},
            rewards.astype(np.float64),
            terminated,
            truncated & ~terminated,
            {"observation": info.get("final_obs", frames)},
            np.ones(self.size, bool),
            life_lost,
        )
        return {SOLE: step}

    def render(self) -> np.ndarray:
        return self._screen

    def close(self) -> None:
        self._games.close()
        if self._twin is not None:
            self._twin.close()
