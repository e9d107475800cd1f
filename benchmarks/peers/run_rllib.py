"""One race of RLlib."""

import os
from pathlib import Path

import ray
import torch
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from stopwatch import WINDOW, Stopwatch


def configure(job):
    runners = job["runners"]
    return (
        {"IMPALA": IMPALAConfig, "PPO": PPOConfig}[job["algo"]]()
        .environment(job["env"])
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=job["envs"] // max(runners, 1),
            rollout_fragment_length=job.get("rollout", "auto"),
        )
        .training(**job["settings"])
        .rl_module(model_config=job["model"])
        .reporting(min_time_s_per_iteration=1, metrics_num_episodes_for_smoothing=WINDOW)
        .debugging(seed=job["seed"])
    )


def main():
    stopwatch = Stopwatch()
    torch.set_num_threads(1)
    # Ray starts no more processes than it believes there are cores, and its driver takes one.
    ray.init(num_cpus=os.cpu_count() + 1, include_dashboard=False, _temp_dir=str(Path.cwd()))
    algorithm = configure(stopwatch.job).build_algo()
    steps, scores = 0, []
    while stopwatch.mark(steps, scores):
        seen = algorithm.train().get("env_runners", {})
        steps = seen.get("num_env_steps_sampled_lifetime", steps)
        if seen.get("num_episodes_lifetime", 0) >= WINDOW:
            scores = [seen["episode_return_mean"]] * WINDOW
    stopwatch.hand_in()
    ray.shutdown()


if __name__ == "__main__":
    main()
