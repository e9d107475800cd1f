"""PPO's Atari preset on games that it was not tuned on, beside its settings for other images."""

import argparse
import sys

from contenders import race_ours
from harness import verdict

GAMES = ["Qbert", "SpaceInvaders"]
UNTUNED = (
    "--network small-cnn --envs-per-worker 8 --set env.frame_size=84 "
    "--set algo.rollout_length=32 --set algo.minibatches=2 --set algo.normalize_advantages=false "
    "--set algo.gae_lambda=0.95 --set algo.clip=0.2 --set network.motion_gain=null "
    "--set optimizer.final_fraction=0.3 --set optimizer.beta1=0"
)


def score(game, flags, minutes):
    """The raw mean of the last 100 games."""
    race = race_ours(f"--env {game} --algo ppo --workers 2 {flags}", 60 * minutes)
    _, steps, mean = race.marks[-1]
    if mean is None:
        sys.exit("too few games ended to give a score; raise --minutes")
    print(
        f"{game}, {'untuned' if flags else 'tuned'}: {mean:.0f} after {steps:,} steps", flush=True
    )
    return mean


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES)
    parser.add_argument("--minutes", type=float, default=10)
    options, all_met = parser.parse_args(), True
    for game in options.games:
        tuned, untuned = (score(game, flags, options.minutes) for flags in ("", UNTUNED))
        all_met &= (met := tuned >= untuned)
        print(f"  at least as good: {verdict(met)}", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
