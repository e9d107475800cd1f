"""Steps a second of Stable-Baselines3's A2C. speed.py runs this in the peer's own environment."""

import argparse
import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

gymnasium.register_envs(ale_py)


class Stopwatch(BaseCallback):
    """Times whole rollouts with their updates, after a warm-up."""

    def __init__(self, warm_up, seconds):
        super().__init__()
        self.warm_up, self.seconds = warm_up, seconds
        self.marks = []

    def _on_rollout_start(self):
        self.marks.append((time.monotonic(), self.num_timesteps))

    def _on_step(self):
        return self.marks[-1][0] - self.marks[0][0] < self.warm_up + self.seconds

    def speed(self):
        start, first = next(m for m in self.marks if m[0] >= self.marks[0][0] + self.warm_up)
        end, last = self.marks[-1]
        return (last - first) / (end - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=["CartPole", "Breakout"])
    for name in ("envs", "rollout", "threads", "warm-up", "seconds"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--subprocesses", action="store_true")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    vector = {"vec_env_cls": DummyVecEnv}
    if options.subprocesses:
        vector = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    if options.game == "CartPole":  # MlpPolicy is two separate 64×64 tanh networks.
        policy, envs = "MlpPolicy", make_vec_env("CartPole-v1", options.envs, **vector)
    else:  # CnnPolicy is the Nature network, shared by policy and value.
        games = make_atari_env("BreakoutNoFrameskip-v4", options.envs, **vector)
        policy, envs = "CnnPolicy", VecFrameStack(games, 4)
    stopwatch = Stopwatch(options.warm_up, options.seconds)
    A2C(policy, envs, n_steps=options.rollout, device="cpu").learn(10**12, stopwatch)
    envs.close()
    print(stopwatch.speed())


if __name__ == "__main__":
    main()
