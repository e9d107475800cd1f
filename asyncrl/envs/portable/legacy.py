"""Environments with any of gym's interfaces, behind Gymnasium's."""

from __future__ import annotations

from typing import Any

import numpy as np

from asyncrl import imports
from asyncrl.envs.portable import space_codec

_REMOVED_FROM_NUMPY = {"float_": np.float64, "bool8": np.bool_, "alltrue": np.all, "Inf": np.inf}


def restore_numpy_names() -> None:
    """gym, and environments of its time, use names that NumPy 2 no longer has."""
    for name, value in _REMOVED_FROM_NUMPY.items():
        if int(np.__version__.partition(".")[0]) >= 2:
            vars(np).setdefault(name, value)


class _GivesFloats(np.ndarray):
    """An action for gym's Box2D environments, which compute forces from its items.

    Under NumPy 2 such a force would stay a float32, which Box2D refuses.
    """

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return float(found) if isinstance(found, np.floating) else found


def descends_from(kind: type, library: str, name: str) -> bool:
    """Like `issubclass`, but without importing the library."""
    return any(
        parent.__name__ == name and parent.__module__.partition(".")[0] == library
        for parent in kind.__mro__
    )


def is_modern(env: Any) -> bool:
    return descends_from(type(env), "gymnasium", "Env") and imports.takes(env.reset, "seed")


class Legacy:
    """gym changed `seed`, `reset`, `step` and `render` one by one, so each may be old or new."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata = getattr(env, "metadata", None) or {}
        # A wrapper takes any keyword, so ask what it wraps.
        self._bare = getattr(env, "unwrapped", env)
        self._resets_with_seed = "seed" in imports.signature_of(self._bare.reset).parameters
        self._needs_floats = any(
            descends_from(type(self._bare), "gym", name) for name in ("LunarLander", "CarRacing")
        )

    def __getattr__(self, name: str) -> Any:
        """To a Gymnasium wrapper, this is the `unwrapped` environment."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._bare, name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        given = {} if options is None else {"options": options}
        if self._resets_with_seed:
            result = self.env.reset(seed=seed, **given)
        else:
            if seed is not None and callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            elif seed is not None and hasattr(self._bare, "np_random"):
                self._bare.np_random = np.random.default_rng(seed)
            result = self.env.reset(**given)
        return result if self._has_info(result) else (result, {})

    def step(self, action: Any) -> Any:
        if self._needs_floats and isinstance(action, np.ndarray):
            action = action.view(_GivesFloats)
        result = self.env.step(action)
        if not isinstance(result, (tuple, list)) or len(result) != 4:
            return result
        observation, reward, done, info = result
        truncated = bool(done and isinstance(info, dict) and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        if not hasattr(self.env, "render"):
            return None
        if "mode" in imports.signature_of(self._bare.render).parameters:
            return self.env.render(mode="rgb_array")
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        # The observation itself may be a pair that ends in a dictionary.
        items = getattr(self.observation_space, "spaces", ())
        keys = getattr(items[1], "spaces", None) if isinstance(items, tuple) and items[1:] else None
        return not (isinstance(keys, dict) and keys.keys() == result[1].keys())


def with_time_limit(env: Any, gym: Any, limit: int) -> Any:
    """gym's own wrapper takes only the `step` of its own version."""

    class TimeLimit(gym.Wrapper):
        def reset(self, **kwargs: Any) -> Any:
            self._steps = 0
            return self.env.reset(**kwargs)

        def step(self, action: Any) -> Any:
            result = self.env.step(action)
            self._steps += 1
            if self._steps < limit:
                return result
            if len(result) == 4:
                return (*result[:2], True, {"TimeLimit.truncated": not result[2], **result[3]})
            return (*result[:3], True, *result[4:])

    limited = TimeLimit(env)
    limited._max_episode_steps = limit
    return limited


def as_gymnasium(env: Any) -> Any:
    """Adapt an environment for Gymnasium's wrappers, which need Gymnasium's class and spaces."""
    import gymnasium

    adapted = type("Legacy", (Legacy, gymnasium.Env), {})(env)
    encoded = space_codec.encode_both(env.observation_space, env.action_space)
    adapted.observation_space, adapted.action_space = map(space_codec.decode, encoded)
    adapted.render_mode = getattr(env, "render_mode", "rgb_array")
    return adapted
