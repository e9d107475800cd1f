"""A robot arm must touch a goal that only its camera shows. Run these commands in this folder:

asyncrl-train --config arm.yaml
asyncrl-eval best_model.h5 --trust --render

`GoalArm` is told the goal's position, but is paid only when it arrives. It needs hindsight:

asyncrl-train --env arm:GoalArm --algo auto --set env.max_episode_steps=50 --max-time 3m
"""

import gymnasium
import numpy as np

LINKS = np.array([0.5, 0.4])
REACH = 0.1


class Arm(gymnasium.Env):
    """An action turns the two joints. Each step costs the distance from the hand to the goal."""

    def __init__(self, pixels=16):
        self.pixels = pixels
        self.action_space = gymnasium.spaces.Box(-0.3, 0.3, (2,))
        self.observation_space = gymnasium.spaces.Dict(
            camera=gymnasium.spaces.Box(0, 255, (pixels, pixels, 3), np.uint8),
            joints=gymnasium.spaces.Box(-1, 1, (4,)),
        )
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angles = self.np_random.uniform(-np.pi, np.pi, 2)
        self.goal = joints_at(self.np_random.uniform([-np.pi, 0.5], [np.pi, 2.4]))[-1]
        return self._observe(), {}

    def step(self, action):
        self.angles = self.angles + action
        distance = np.linalg.norm(joints_at(self.angles)[-1] - self.goal)
        arrived = bool(distance < REACH)
        return self._observe(), arrived - distance, arrived, False, {"is_success": arrived}

    def render(self):
        return self._draw(256)

    def _observe(self):
        return {"camera": self._draw(self.pixels), "joints": self._joints()}

    def _joints(self):
        bearings = np.cumsum(self.angles)
        return np.concatenate([np.cos(bearings), np.sin(bearings)], dtype=np.float32)

    def _draw(self, side):
        """Draw the goal in red, the elbow in blue and the hand in green."""
        elbow, hand = joints_at(self.angles)
        offsets = np.linspace(-1, 1, side)[:, None, None] - np.transpose([self.goal, hand, elbow])
        across, down = np.exp(-((offsets / 0.15) ** 2)).swapaxes(0, 1)
        return (255 * down[:, None] * across).astype(np.uint8)


class GoalArm(Arm):
    """Each step costs 1, however near the hand is, until the hand touches the goal."""

    def __init__(self, reach=0.05):
        super().__init__()
        self.reach, point = reach, gymnasium.spaces.Box(-1, 1, (2,))
        self.observation_space = gymnasium.spaces.Dict(
            observation=self.observation_space["joints"], achieved_goal=point, desired_goal=point
        )

    def step(self, action):
        self.angles = self.angles + action
        observation = self._observe()
        reward = self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {})
        return observation, reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if np.linalg.norm(achieved_goal - desired_goal) < self.reach else -1.0

    def _observe(self):
        return {
            "observation": self._joints(),
            "achieved_goal": np.float32(joints_at(self.angles)[-1]),
            "desired_goal": np.float32(self.goal),
        }


def joints_at(angles):
    """Return the positions of the elbow and the hand."""
    bearings = np.cumsum(angles)
    return np.cumsum(LINKS[:, None] * np.stack([np.cos(bearings), np.sin(bearings)], 1), axis=0)
