"""This wrapper hides CartPole's velocities, so the agent needs a memory.

Run this command in this folder:

asyncrl-train --config hidden_velocity.yaml --lstm
"""

import gymnasium


class PositionsOnly(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        whole = env.observation_space
        self.observation_space = gymnasium.spaces.Box(whole.low[::2], whole.high[::2])

    def observation(self, observation):
        return observation[::2]
