"""A whole project on a business problem: how much bread should a bakery bake each morning?

It trains with a curriculum on the sales of three years, compares the agent with a rule on a
year that it has never seen, and draws its policy in bakery.png. The sales are simulated.

    python bakery.py [STEPS] [--debug]
"""

import sys

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import asyncrl

PRICE, COST, OLD_PRICE, TRAY = 3.0, 1.0, 1.5, 10
USUAL_SALES = np.array([40, 35, 40, 50, 70, 110, 25])
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
TRAINING_YEARS, HELD_OUT_YEAR, HARDEST = [2021, 2022, 2023], 2024, 2


class Bakery(gym.Env):
    """Four weeks. Yesterday's loaves are sold first, for less, and are thrown away after that.

    The observation is the weekday and the loaves left over. The action is the number of trays.
    """

    observation_space = gym.spaces.Dict(
        weekday=gym.spaces.Discrete(7), left=gym.spaces.Box(0, 200, (1,), np.float32)
    )
    action_space = gym.spaces.Discrete(16)

    def __init__(self, years, level=HARDEST):
        self.surprises = [np.random.default_rng(year).normal(0, 0.25, 364) for year in years]
        self.level = level

    def set_level(self, level):
        """At level 0 every week is the same. At the hardest, sales vary by the full amount."""
        self.level = level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.year = self.surprises[self.np_random.integers(len(self.surprises))]
        self.day = 7 * int(self.np_random.integers(49))
        self.last_day, self.left = self.day + 28, 0.0
        return self.observe(), {}

    def step(self, action):
        surprise = self.year[self.day] * self.level / HARDEST
        demand, baked = USUAL_SALES[self.day % 7] * np.exp(surprise), TRAY * action
        old = min(self.left, demand)
        fresh = min(baked, demand - old)
        self.day, self.left = self.day + 1, baked - fresh
        profit = OLD_PRICE * old + PRICE * fresh - COST * baked
        return self.observe(), profit, False, self.day == self.last_day, {"level": self.level}

    def observe(self):
        return {"weekday": self.day % 7, "left": np.float32([self.left])}


def rule(observation):
    """The baker's rule is to have the weekday's usual sales on the shelf."""
    return max(0, round((USUAL_SALES[observation["weekday"]] - observation["left"][0]) / TRAY))


class Curriculum:
    """Makes the sales less regular whenever the mean profit is high enough."""

    level = 0

    def __call__(self, row, control):
        if (
            self.level < HARDEST
            and row.get("info/level") == self.level
            and row["return_mean"] > 2300
        ):
            self.level += 1
            print(f"Level {self.level}, from step {row['step']:,}")
            control.save(f"runs/bakery-before-level-{self.level}.h5")
            control.call_envs("set_level", self.level)
            control.set({"algo.entropy_weight": 0.003 / (1 + self.level)})


def mean_profit(choose, episodes=200):
    """Every caller gets the same weeks of the held-out year."""
    env, total = Bakery([HELD_OUT_YEAR]), 0.0
    for seed in range(episodes):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            observation, profit, _, is_over, _ = env.step(choose(observation))
            total += profit
    return total / episodes


def draw(agent, path):
    left, weekday = np.meshgrid(np.arange(0, 41, 5), np.arange(7))
    states = {"weekday": weekday.ravel(), "left": left.reshape(-1, 1)}
    maps = {
        "Loaves to bake": TRAY * agent.act_batch(states),
        "Expected profit, discounted": agent.values(states),
    }
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 2), maps.items(), strict=True):
        figure.colorbar(axes.pcolormesh(left, weekday, values.reshape(left.shape)))
        axes.set(title=title, xlabel="loaves left from yesterday", ylim=(6.5, -0.5))
        axes.set_yticks(range(7), DAYS)
    figure.savefig(path)


if __name__ == "__main__":
    gym.register("Bakery-v0", Bakery, kwargs={"years": TRAINING_YEARS, "level": 0})
    held_out = {"env.kwargs.years": [HELD_OUT_YEAR], "env.kwargs.level": HARDEST}
    run = asyncrl.train(
        "Bakery-v0",
        algo="ppo",
        steps=next((word for word in sys.argv[1:] if word != "--debug"), "500k"),
        debug="--debug" in sys.argv,
        on_metrics=Curriculum(),
        set={"algo.gamma": 0.9},
    )
    result = asyncrl.evaluate(run.checkpoint, episodes=50, policy="greedy", set=held_out)
    print(f"On 50 stretches of {HELD_OUT_YEAR}: {result.mean:.0f} ± {result.std:.0f}")
    agent = asyncrl.load(run.checkpoint, policy="greedy")
    print(f"The rule earns {mean_profit(rule):.0f} in four weeks.")
    print(f"The agent earns {mean_profit(agent.act):.0f} in the same weeks.")
    draw(agent, "bakery.png")
