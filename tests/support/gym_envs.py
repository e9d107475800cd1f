"""An environment for the real gym, as it was written before 0.26."""

import gym


class Dice(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    sides = 6

    def reset(self):
        return [self.np_random.random()]

    def step(self, action):
        return [0.5], 1, False, {}


gym.register("Dice-v0", Dice, max_episode_steps=2, order_enforce=False)
