"""Environments of the kinds that users bring: nested, masked, crowded, old."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.support.toy_envs import Counter, Informative

ACTIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "several": spaces.MultiDiscrete([[2], [3]], start=[[1], [0]]),
    "flags": spaces.MultiBinary(2),
    "bounded": spaces.Box(2, 4, (2, 1)),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "choices": spaces.Tuple([spaces.Discrete(2), spaces.Dict(die=spaces.Discrete(3, start=1))]),
    "amounts": spaces.Dict(left=spaces.Box(2, 4, ()), right=spaces.Box(0, 90, (2,), np.int32)),
    "mixed": spaces.Dict(
        tool=spaces.Tuple([spaces.Box(2, 4, (2, 1)), spaces.Discrete(3, start=1, dtype=np.int8)]),
        speed=spaces.Box(0, np.inf, (1,)),
        lamp=spaces.MultiBinary(1),
    ),
}
BRANCHES = {"discrete": [3], "several": [2, 3], "flags": [2, 2], "choices": [2, 3], "mixed": [2, 3]}


def choices_in(space, action):
    """The options that an action takes, counted from 0, with the keys in alphabetical order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(action) if isinstance(action, dict) else range(len(action))
        return [x for key in keys for x in choices_in(space[key], action[key])]
    return [] if isinstance(space, spaces.Box) else [*np.ravel(action - getattr(space, "start", 0))]


def mask_of(space, legal):
    """From one array for each choice to what the environment gives."""
    is_mixed = space == ACTIONS["mixed"]
    return {"tool": (None, legal[1]), "lamp": legal[0]} if is_mixed else legal


class Bazaar(gymnasium.Env):
    """Every kind of observation. It raises at an action that is outside its space, or masked."""

    def __init__(self, actions="discrete", mask=None, image=False):
        self.action_space, self.mask = ACTIONS[actions], mask
        self.branches = BRANCHES[actions] if mask else []
        parts = {
            "pair": spaces.Tuple([spaces.Discrete(3, start=2), spaces.Box(-9, 9, (2, 2))]),
            "more": spaces.Dict(bits=spaces.MultiBinary(3), dice=spaces.MultiDiscrete([2, 4])),
        }
        if image:
            parts["eye"] = spaces.Box(0, 255, (3, 8, 9), np.uint8)
        if mask == "observation":
            parts["action_mask"] = spaces.MultiBinary(sum(self.branches))
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(99)))
        self.left = int(self.np_random.integers(2, 6))
        return self.show()

    def step(self, action):
        assert self.action_space.contains(action), action
        chosen = choices_in(self.action_space, action)
        assert all(flags[chosen[i]] for i, flags in enumerate(self.legal)), "an illegal action"
        self.left -= 1
        observation, info = self.show()
        is_cut = self.np_random.random() < 0.5
        return observation, 1.0, not (self.left or is_cut), not self.left and is_cut, info

    def show(self):
        self.legal = [np.arange(n) != self.np_random.integers(n) for n in self.branches]
        observation = self.observation_space.sample()
        if self.mask == "observation":
            observation["action_mask"] = np.concatenate(self.legal).astype(np.int8)
        in_info = self.mask == "info"
        return observation, {
            "action_mask": mask_of(self.action_space, self.legal)
        } if in_info else {}


class Dose(gymnasium.Env):
    """For ten steps, it pays for the shown option and for an amount that depends on it."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.shown = 10, int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        choice, amount = action
        reward = float(choice == self.shown) * (1 - abs(float(amount[0]) - 0.8 * self.shown))
        self.left, self.shown = self.left - 1, int(self.np_random.integers(2))
        return self.shown, reward, False, not self.left, {}


def masked_bazaars(num_envs):
    return gymnasium.vector.SyncVectorEnv([lambda: Bazaar("mixed", "info")] * num_envs)


class Crowd:
    """PettingZoo's parallel interface. `late_0` joins after two steps; each leaves by itself."""

    possible_agents = ("early_0", "early_1", "late_0")

    def __init__(self, **kwargs):
        self.envs = {agent: self.make(agent, **kwargs) for agent in self.possible_agents}

    def make(self, agent, **kwargs):
        return Bazaar(**kwargs)

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["early_0", "early_1"], 0
        self.firsts = {agent: env.reset(seed=seed) for agent, env in self.envs.items()}
        return tuple({agent: self.firsts[agent][i] for agent in self.agents} for i in range(2))

    def step(self, actions):
        assert list(actions) == self.agents
        results = {agent: self.envs[agent].step(action) for agent, action in actions.items()}
        self.time += 1
        if self.time == 2:
            observation, info = self.firsts["late_0"]
            results["late_0"] = (observation, 0.0, False, False, info)
        self.agents = [agent for agent, result in results.items() if not any(result[2:4])]
        return tuple({agent: result[i] for agent, result in results.items()} for i in range(5))

    def close(self):
        pass


class Relay(Crowd):
    """Over four steps: one ends after the first, one is cut off after the third, one comes late."""

    def make(self, agent):
        return {
            "early_0": Counter(1, reward=1.0),
            "early_1": Counter(3, terminate=False, truncate=True, reward=10.0),
            "late_0": Counter(2, reward=100.0),
        }[agent]


class InformativeCrowd(Crowd):
    def make(self, agent):
        return Informative({"early_0": 1, "early_1": 3, "late_0": 9}[agent])


class Mixed(Crowd):
    def make(self, agent):
        return Bazaar("bounded" if agent == "late_0" else "discrete")


class Uneven(Crowd):
    def make(self, agent):
        return Bazaar(mask={"early_0": "observation", "early_1": "info", "late_0": "info"}[agent])


class Forgetful(Relay):
    """It gives no last observations."""

    def step(self, actions):
        observations, *rest = super().step(actions)
        return {agent: observations[agent] for agent in self.agents}, *rest


class Watts(Counter):
    action_space = spaces.Box(-(10**6), 10**6, (8,), np.int32)


class Levels(Counter):
    """One step, which pays the number of resets so far."""

    def __init__(self):
        super().__init__(1, reward=0.0)

    def reset(self, **options):
        self.reward += 1
        return super().reset(**options)


class CrowdedLevels(Crowd):
    def make(self, agent):
        return Levels()


class Cue(gymnasium.Env):
    """Shows a cue once, and pays for repeating it at the end. Without a memory that is 0.5."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = int(self.np_random.integers(2)), int(self.np_random.integers(2, 4))
        return self.cue, {}

    def step(self, action):
        self.left -= 1
        return 2, float(not self.left and action == self.cue), not self.left, False, {}


class Cues(Crowd):
    def make(self, agent):
        return Cue()


class Ancient:
    """gym's first interface, and no base class. Its observation is its seed."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)
    given = 0

    def __init__(self, cut=False):
        self.cut = cut

    def seed(self, seed):
        self.given = seed

    def reset(self):
        return [self.given]

    def step(self, action):
        return [9], 2, True, {"TimeLimit.truncated": self.cut}

    def render(self, mode="human"):
        return np.full((4, 4, 3), 7, np.uint8) if mode == "rgb_array" else None


class Slotted:
    """As compiled classes are."""

    __slots__ = ()
    observation_space = action_space = spaces.Discrete(2)

    def reset(self):
        return 0

    def step(self, action):
        return 1, 3, False, {}


def asking(worker_index, worker_count, run_mode):
    return Counter(reward=100.0 * worker_index + 10 * worker_count + (run_mode == "eval"))


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, env_index, times=1, plus=0):
        super().__init__(env)
        self.times, self.plus = times, plus + env_index

    def reward(self, reward):
        return self.times * reward + self.plus


class Twice(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class Masked(Counter):
    """Its mask is as it is told after the first step."""

    def __init__(self, later, first=(1, 1)):
        super().__init__()
        self.later, self.first = later, first

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": self.first}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.later}
