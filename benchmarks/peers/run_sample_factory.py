"""One race of Sample Factory."""

from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.train import make_runner
from stopwatch import Stopwatch


class Marker(AlgoObserver):
    def __init__(self, stopwatch):
        self._stopwatch = stopwatch

    def on_training_step(self, runner, training_iteration_since_resume):
        scores = runner.policy_avg_stats.get("reward", [[]])[0]
        if not self._stopwatch.mark(runner.env_steps.get(0, 0), scores):
            runner.cfg.train_for_env_steps = 0


def configure(job):
    flags = f"--seed {job['seed']} --device cpu --train_dir . {job['flags']} {job['processes']}"
    words = flags.split()
    if job["env"].endswith("-v1"):
        from sf_examples import train_gym_env

        train_gym_env.register_custom_components()
        return train_gym_env.parse_custom_args([*words, "--env", job["env"]])
    from sf_examples.envpool.atari import train_envpool_atari

    train_envpool_atari.register_atari_components()
    return train_envpool_atari.parse_atari_args([*words, "--env", f"atari_{job['env'].lower()}"])


def main():
    stopwatch = Stopwatch()
    _, runner = make_runner(configure(stopwatch.job))
    runner.register_observer(Marker(stopwatch))
    runner.init()
    runner.run()
    stopwatch.hand_in()


if __name__ == "__main__":
    main()
