"""A shop chooses a supplier and an amount each day. Run these commands in this folder:

asyncrl-train --env suppliers:Shop --algo auto
asyncrl-eval best_model.h5 --trust --episodes 100
python suppliers.py
"""

import gymnasium
import numpy as np
from gymnasium import spaces

DEMAND = (70, 80, 80, 90, 120, 160, 100)  # By weekday.
FACTORY, MARKET = range(2)
DAYS_TO_ARRIVE = {FACTORY: 3, MARKET: 1}


class Shop(gymnasium.Env):
    """An episode has 90 days. The factory's price is 15, and the market's changes every day."""

    action_space = spaces.Dict(supplier=spaces.Discrete(2), amount=spaces.Box(0, 400, (1,)))
    observation_space = spaces.Dict(
        on_hand=spaces.Box(0, np.inf, (1,)),
        arriving=spaces.Box(0, np.inf, (3,)),
        market_price=spaces.Box(10, 20, (1,)),
        weekday=spaces.Discrete(7),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.stock, self.arriving = 0, 200.0, [100.0] * 3
        return self._observe(), {}

    def step(self, action):
        supplier, amount = action["supplier"], float(action["amount"][0])
        price = self.market_price if supplier == MARKET else 15
        self.stock += self.arriving.pop(0)
        self.arriving.append(0.0)
        self.arriving[DAYS_TO_ARRIVE[supplier] - 1] += amount
        demand = self.np_random.poisson(DEMAND[self.day % 7])
        sold = min(demand, self.stock)
        self.stock, self.day = self.stock - sold, self.day + 1
        profit = 25 * sold - price * amount - self.stock - 5 * (demand - sold)
        return self._observe(), profit, False, self.day >= 90, {}

    def _observe(self):
        self.market_price = self.np_random.uniform(10, 20)
        return {
            "on_hand": np.float32([self.stock]),
            "arriving": np.float32(self.arriving),
            "market_price": np.float32([self.market_price]),
            "weekday": self.day % 7,
        }


def rule(observation, highest_price=13.5, levels=(440, 480)):
    """Order up to a level, from the market if it is cheap. A grid search found these numbers."""
    supplier = MARKET if observation["market_price"][0] < highest_price else FACTORY
    missing = levels[supplier] - observation["on_hand"] - observation["arriving"].sum()
    return {"supplier": supplier, "amount": missing.clip(0, 400)}


def score(policy, episodes=100):
    env, total = Shop(), 0.0
    for seed in range(episodes):
        observation, truncated = env.reset(seed=seed)[0], False
        while not truncated:
            observation, profit, _, truncated, _ = env.step(policy(observation))
            total += profit
    return total / episodes


if __name__ == "__main__":
    print(f"The rule scores {score(rule):,.0f}.")
