"""Every algorithm, in each of its topologies, through the real acting and learning loops."""

import math

import pytest

from asyncrl.config.presets import presets
from tests.support.in_process import TOYS, Rig

ONE_UPDATE = (
    "network.hidden=[] env.reward_scale=1 algo.gamma=0.9 env.kwargs.length=1 envs_per_worker=2 "
    "algo.rollout_length=3 steps=6 optimizer.learning_rate=0 env.normalize_observations=false"
)
REPLAY = "replay.warmup=0 replay.ratio=1 replay.batch_size=6"
VALUE = {"value/kernel": 1}
CRITICS = {f"critic{number}_q/kernel": [[1], [0]] for number in range(2)}
CASES = {  # The settings, and weights that make the value equal to the observation.
    "a3c": ("", VALUE),
    "impala": ("", VALUE),
    "impala replay=prioritized": (f"{REPLAY} replay.ratio=20", VALUE),
    "ppo": ("algo.batch_size=6", VALUE),
    "acer": (f"{REPLAY} replay.ratio=20", {"q/kernel": 1}),
    "dqn": (f"{REPLAY} algo.dueling=false", {"q/kernel": 1}),
    "dqn replay=none": ("algo.dueling=false", {"q/kernel": 1}),
    "apex": (f"{REPLAY} algo.dueling=false", {"q/kernel": 1}),
    "ddpg": (REPLAY, {"critic0_q/kernel": [[1], [0]]}),
    "td3": (REPLAY, CRITICS),
    "sac": (f"{REPLAY} algo.learn_temperature=false algo.temperature=1e-9", CRITICS),
}
ENDINGS = [
    ("env.kwargs.terminate=false env.kwargs.truncate=true", 5.5),
    ("env.kwargs.terminate=false env.max_episode_steps=1", 5.5),
    ("env.kwargs.terminate=true", 1),
    ("env.kwargs.terminate=true env.kwargs.truncate=true", 1),
]
RUNS = [
    (case, topology, *ending)
    for case in CASES
    for topology in presets()[case.split()[0]].topologies
    for ending in (ENDINGS if case == "a3c" else ENDINGS[::3])
]


def test_no_algorithm_is_left_out():
    assert presets().keys() <= CASES.keys()


@pytest.mark.parametrize(("case", "topology", "ending", "target"), RUNS)
def test_the_bootstrap_is_from_the_final_observation(case, topology, ending, target):
    """The value is 100 at the reset and 5 at the end, so a target of 91 would mix episodes."""
    settings, weights = CASES[case]
    name = case.split()[0]
    env = "Counter" if "discrete" in presets()[name].actions else "SmoothCounter"
    rig = Rig(f"env={TOYS}:{env} {ONE_UPDATE} {ending} algo={case} {settings} topology={topology}")
    rig.set_weights(weights)
    statistics = rig.statistics()
    loss = statistics.get("value_loss") or statistics["q_loss"]
    error = loss + 0.5 if name in ("dqn", "apex") else math.sqrt(loss)  # Huber's, or the square.
    assert 100 - error == pytest.approx(target, abs=1e-3)
