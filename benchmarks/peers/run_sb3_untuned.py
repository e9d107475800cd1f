"""Stable-Baselines3 on its defaults with VecNormalize: train for a time, and print the score."""

import importlib
import json
import sys
import time

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


class Deadline(BaseCallback):
    def __init__(self, seconds):
        super().__init__()
        self._end = time.monotonic() + seconds

    def _on_step(self):
        return time.monotonic() < self._end


def make(name):
    module, _, member = name.rpartition(":")
    env = getattr(importlib.import_module(module), member)() if module else gymnasium.make(name)
    # VecNormalize takes no Discrete part.
    is_nested = isinstance(env.observation_space, gymnasium.spaces.Dict)
    return gymnasium.wrappers.FlattenObservation(env) if is_nested else env


def main():
    job = json.loads(sys.argv[1])
    torch.set_num_threads(1)  # Its small networks are slower on two.
    envs = VecNormalize(make_vec_env(lambda: make(job["env"]), seed=job["seed"]))
    model = getattr(stable_baselines3, job["algo"])(
        "MlpPolicy", envs, device="cpu", seed=job["seed"]
    )
    model.learn(10**12, Deadline(job["seconds"]))
    envs.training = envs.norm_reward = False
    score, _ = evaluate_policy(model, envs, job["episodes"])
    print(json.dumps({"score": float(score), "steps": model.num_timesteps}))


if __name__ == "__main__":
    main()
