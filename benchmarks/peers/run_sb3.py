"""One race of Stable-Baselines3, or of SBX, which has the same interface."""

import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import gymnasium
import torch
from gymnasium.wrappers import FlattenObservation
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack
from stopwatch import Stopwatch


class Marker(BaseCallback):
    def __init__(self, stopwatch):
        super().__init__()
        self._stopwatch = stopwatch
        self._goes_on = True

    def _on_rollout_start(self):
        scores = [episode["r"] for episode in self.model.ep_info_buffer]
        self._goes_on = self._stopwatch.mark(self.model.num_timesteps, scores)

    def _on_step(self):
        return self._goes_on


def make_envs(job):
    options = {"seed": job["seed"], "vec_env_cls": DummyVecEnv}
    if job.get("subprocesses"):
        options |= {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    if ":" in job["env"]:
        sys.path.append(str(Path(__file__).parents[1]))
        made = resolve_name(job["env"])
        envs = make_vec_env(lambda: FlattenObservation(made()), job["envs"], **options)
        return "MlpPolicy", envs
    if "-v" in job["env"]:
        return "MlpPolicy", make_vec_env(job["env"], job["envs"], **options)
    gymnasium.register_envs(import_module("ale_py"))
    games = make_atari_env(f"{job['env']}NoFrameskip-v4", job["envs"], **options)
    return "CnnPolicy", VecFrameStack(games, 4)


def main(library):
    stopwatch = Stopwatch()
    job = stopwatch.job
    torch.set_num_threads(job["threads"])
    policy, envs = make_envs(job)
    falling = {k: lambda left, x=x: left * x for k, x in job.get("falling", {}).items()}
    if job.get("tf_like_rmsprop"):
        optimizer = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
        job["settings"]["policy_kwargs"] = optimizer
    algorithm = getattr(import_module(library), job["algo"])
    model = algorithm(policy, envs, device="cpu", seed=job["seed"], **job["settings"], **falling)
    model.learn(job.get("steps", 10**12), Marker(stopwatch))
    envs.close()
    stopwatch.hand_in()


if __name__ == "__main__":
    main("stable_baselines3")
