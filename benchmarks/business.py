"""Two problems in their natural units, each with a simple rule. Run this to score the rules."""

import gymnasium
import numpy as np
from gymnasium import spaces


def amounts(low, high, count=1):
    return spaces.Box(low, high, (count,), np.float32)


class Battery(gymnasium.Env):
    """Trade electricity by the hour for a week. In kWh, dollars for each MWh, and dollars."""

    CAPACITY, POWER = 4000.0, 1000.0
    DAILY_BUMPS = ((3, -40, 8), (8, 45, 5), (13, -50, 8), (19, 110, 6))  # Hour, height and width.
    observation_space = spaces.Dict(
        charge=amounts(0, CAPACITY), price=amounts(-np.inf, np.inf), hour=spaces.Discrete(24)
    )
    action_space = amounts(-POWER, POWER)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.noise, self.charge = 0, 0.0, 0.0
        return self._observe(), {}

    def step(self, action):
        stored = float(np.clip(action[0], -self.charge, self.CAPACITY - self.charge))
        bought = stored / 0.95 if stored > 0 else stored * 0.95
        profit = -bought * self.price / 1000 - 0.005 * abs(stored)
        self.charge, self.time = self.charge + stored, self.time + 1
        return self._observe(), profit, False, self.time >= 168, {}

    def rule(self, observation):
        """Charge at night and at noon, and sell at the two peaks."""
        hour = observation["hour"]
        cheap, dear = hour in (1, 2, 3, 4, 12, 13, 14, 15), hour in (7, 8, 9, 18, 19, 20, 21)
        return np.float32([self.POWER * (cheap - dear)])

    def _observe(self):
        hour = self.time % 24
        self.noise = 0.8 * self.noise + self.np_random.normal(0, 12)
        bumps = (top * np.exp(-((hour - at) ** 2) / width) for at, top, width in self.DAILY_BUMPS)
        self.price = 90 + sum(bumps) + self.noise
        return {
            "charge": np.float32([self.charge]),
            "price": np.float32([self.price]),
            "hour": hour,
        }


class Inventory(gymnasium.Env):
    """Order stock each day for 90 days. An order takes three days to come. In units and dollars."""

    DEMAND = (70, 80, 80, 90, 120, 160, 100)  # By weekday.
    observation_space = spaces.Dict(
        on_hand=amounts(0, np.inf), ordered=amounts(0, np.inf, 3), weekday=spaces.Discrete(7)
    )
    action_space = amounts(0, 400)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.stock, self.ordered = 0, 200.0, [100.0] * 3
        return self._observe(), {}

    def step(self, action):
        order = float(action[0])
        self.stock += self.ordered.pop(0)
        self.ordered.append(order)
        demand = self.np_random.poisson(self.DEMAND[self.day % 7])
        sold = min(demand, self.stock)
        self.stock, self.day = self.stock - sold, self.day + 1
        profit = 25 * sold - 15 * order - self.stock - 5 * (demand - sold)
        return self._observe(), profit, False, self.day >= 90, {}

    def rule(self, observation):
        """Order up to 480 units, which is the best fixed level."""
        return np.clip(480 - observation["on_hand"] - observation["ordered"].sum(), 0, 400)

    def _observe(self):
        stock, ordered = np.float32([self.stock]), np.float32(self.ordered)
        return {"on_hand": stock, "ordered": ordered, "weekday": self.day % 7}


def score_of_rule(env, episodes=100):
    total = 0.0
    for seed in range(episodes):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(env.rule(observation))
            total, is_over = total + reward, terminated or truncated
    return total / episodes


if __name__ == "__main__":
    for problem in (Battery, Inventory):
        print(f"{problem.__name__}: {score_of_rule(problem()):,.0f}")
