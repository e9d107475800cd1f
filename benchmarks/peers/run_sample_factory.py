"""One race of Sample Factory."""

import gymnasium
import numpy as np
import torch
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner
from stopwatch import Stopwatch


class WholeGames(gymnasium.Wrapper):
    """Sample Factory's own score on Atari is the clipped reward of one life."""

    _scores = 0.0

    def step(self, actions):
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        scores, is_over = self._scores + info["reward"], (info["terminated"] > 0) | truncated
        # It collects the tensors of an info whenever a life ends.
        info["game"] = torch.from_numpy(np.where(is_over, scores, np.nan))
        self._scores = np.where(is_over, 0.0, scores)
        return observations, rewards, terminated, truncated, info


def make_games(*arguments, **options):
    from sf_examples.envpool.atari.envpool_atari_utils import make_atari_env

    return WholeGames(make_atari_env(*arguments, **options))


class Marker(AlgoObserver):
    def __init__(self, stopwatch):
        self._stopwatch = stopwatch

    def on_training_step(self, runner, training_iteration_since_resume):
        statistics = runner.policy_avg_stats
        scores = np.array(statistics.get("game", statistics.get("reward", [[]]))[0])
        scores = scores[~np.isnan(scores)]
        if not self._stopwatch.mark(runner.env_steps.get(0, 0), scores):
            runner.cfg.train_for_env_steps = 0


def configure(job):
    flags = f"--seed {job['seed']} --device cpu --train_dir . {job['flags']} {job['processes']}"
    words = flags.split()
    if job["env"].endswith("-v1"):
        from sf_examples import train_gym_env

        train_gym_env.register_custom_components()
        return train_gym_env.parse_custom_args([*words, "--env", job["env"]])
    from sf_examples.envpool.atari.train_envpool_atari import parse_atari_args

    register_env(name := f"atari_{job['env'].lower()}", make_games)
    return parse_atari_args([*words, "--env", name, "--stats_avg", "1000"])  # Lives, not games.


def main():
    stopwatch = Stopwatch()
    _, runner = make_runner(configure(stopwatch.job))
    runner.register_observer(Marker(stopwatch))
    runner.init()
    runner.run()
    stopwatch.hand_in()


if __name__ == "__main__":
    main()
