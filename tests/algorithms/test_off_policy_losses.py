"""ACER, IMPALA and PPO against values worked out by hand, for rollouts of another policy."""

import math

import numpy as np
import pytest

from tests.support.in_process import RAW, TOYS, Rig
from tests.support.trajectories import column, trajectory

LINEAR = (
    f"env={TOYS}:Counter network.hidden=[] optimizer.max_grad_norm=null algo.entropy_weight=0 "
    f"replay=none {RAW}"
)


def steps(*rewards):
    """Actions 0, 1, ..., each ending an episode, by a policy of 0.1 and 0.9. Ours is uniform."""
    zeros = np.zeros((len(rewards), 1, 1), np.float32)
    logits = np.log(zeros + np.float32([0.1, 0.9]))
    batch = trajectory(zeros, zeros, column(*rewards), terminated=True)
    return batch._replace(policy={"preferences": logits})


@pytest.mark.parametrize(
    ("settings", "reward", "pull"),
    [
        # With ρ = 5 and V = 2: min(c, ρ) * 4 * 0.5, and 0.5 * (1 - c / ρ) * (1 - 2) * 0.5.
        ("algo.truncation=2 algo.trust_region=null", 6, 4 - 0.15),
        ("algo.truncation=10 algo.trust_region=null", 6, 10),
        ("algo.truncation=2 algo.trust_region=null", -2, -4 - 0.15),
        # k = (-1.5, -0.5). A step toward the average policy stays; g = (-16.6, 0) loses 9.56 k.
        ("algo.truncation=2 algo.trust_region=1", 6, 3.85),
        ("algo.truncation=2 algo.trust_region=1", -2, -1.76),
        ("algo.truncation=2 algo.trust_region=25", -2, -4.15),
    ],
)
def test_acer_truncates_corrects_the_bias_and_keeps_to_its_trust_region(settings, reward, pull):
    rig = Rig(f"{LINEAR} algo=acer algo.rollout_length=1 {settings}")
    rig.set_weights({"q/bias": [1, 3]}, target={"logits/bias": [math.log(3), 0]})
    gradient, _ = rig.differentiate(steps(reward))
    assert gradient["logits/bias"] == pytest.approx([-pull, pull], abs=1e-4)
    assert gradient["q/bias"] == pytest.approx([1 - reward, 0])


def test_acer_stays_finite_where_a_policy_is_certain():
    rig = Rig(f"{LINEAR} algo=acer algo.rollout_length=2")
    rig.set_weights({"logits/bias": [100, -100]}, target={"logits/bias": [-100, 100]})
    gradient, _ = rig.differentiate(steps(1, 1))
    assert np.abs(gradient["logits/bias"]).max() < 10


@pytest.mark.parametrize(("clip", "weight", "rho"), [(1, 1, 1), (3, 1, 3), (1, 0.5, 1)])
def test_impala_weights_its_errors_by_the_clipped_ratio_and_the_replays_weight(clip, weight, rho):
    rig = Rig(f"{LINEAR} algo=impala algo.rollout_length=2 algo.rho_clip={clip}")
    rig.set_weights({"value/bias": 1})
    gradient, _ = rig.differentiate(steps(4, 10)._replace(weights=np.float32([weight])))
    first, second = 3 * rho, 5  # The second error is 9, and its ratio 5 / 9.
    assert gradient["logits/bias"][0] == pytest.approx(weight * (second - first) / 4)
    assert gradient["value/bias"] == pytest.approx([-weight * (first + second) / 2])


def test_a_sequences_priority_is_mostly_its_largest_error():
    rig = Rig(f"{LINEAR} algo=acer algo.rollout_length=2")
    rig.set_weights({})
    networks = rig.networks

    def priorities(batch):
        return {"": rig.algorithm.loss("main", networks.online, networks.targets, batch).priorities}

    assert networks.trace(priorities)(steps(2, -10))[""] == pytest.approx([9.6])


def test_ppo_corrects_for_lag_once_for_each_rollout():
    rig = Rig(f"{LINEAR} algo=ppo algo.rollout_length=2 algo.normalize_advantages=false")
    rig.set_weights({"value/bias": 1})
    annotate = rig.networks.trace(lambda batch: rig.algorithm.annotate(rig.networks.online, batch))
    notes = {name: x.ravel() for name, x in annotate(steps(4, 10)).items()}
    assert notes["advantages"] == pytest.approx([3, 9])
    assert notes["lag_weights"] == pytest.approx([2, 5 / 9])
    assert notes["value_targets"] == pytest.approx([4, 10])
    assert np.exp(notes["log_probabilities"]) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("clip", "before", "advantage", "gain", "pull"),
    [
        (0.2, 0.25, 1, 1.2, 0),
        (0.2, 0.25, -1, -2, -1),
        (0.2, 1.0, -1, -0.8, 0),
        (0.2, 1.0, 1, 0.5, 0.25),
        (1.5, 0.25, 1, 2, 1),
    ],
)
def test_ppo_clips_only_what_would_pay(clip, before, advantage, gain, pull):
    rig = Rig(f"{LINEAR} algo=ppo algo.clip={clip}")
    rig.set_weights({})
    notes = {"advantages": advantage, "log_probabilities": math.log(before), "value_targets": 0}
    notes |= {"weights": 1, "lag_weights": 2}
    notes = {name: np.float32([value]) for name, value in notes.items()}
    minibatch = (rig.spaces.allocate(1), np.array([0]), notes, {}, np.zeros(0, bool))
    rig.algorithm.annotate = lambda *_: notes
    rig.algorithm.updates = lambda *_: [("main", minibatch)]
    gradient, statistics = rig.differentiate(steps(0))
    assert statistics["policy_loss"] == pytest.approx(-2 * gain)
    assert gradient["logits/bias"] == pytest.approx([-2 * pull, 2 * pull])


def test_each_of_ppos_epochs_visits_every_transition_once():
    rig = Rig(f"{LINEAR} algo=ppo algo.epochs=2 algo.minibatches=3")
    batch = steps(*range(10))._replace(valid=column(*[True] * 7, *[False] * 3))
    updates = rig.algorithm.updates(
        batch, {"value_targets": batch.rewards}, np.random.default_rng(0), 0
    )
    visits = [notes["value_targets"].tolist() for _, (_, _, notes, *_) in updates]
    first, second = (np.concatenate(part).tolist() for part in (visits[:3], visits[3:]))
    assert [len(visit) for visit in visits] == [3, 2, 2] * 2
    assert sorted(first) == sorted(second) == list(range(7)) and first != second


@pytest.mark.parametrize(("estimates", "epochs"), [(1, [5]), (2, [3, 2]), (9, [1] * 5)])
def test_ppo_estimates_advantages_anew_but_clips_around_the_first_policy(estimates, epochs):
    rig = Rig(
        f"{LINEAR} algo=ppo algo.epochs=5 algo.minibatches=1 algo.advantage_estimates={estimates} "
        "algo.normalize_advantages=false algo.rollout_length=1"
    )
    rig.set_weights({})
    updates, seen = rig.algorithm.updates, []

    def improving_updates(batch, notes, *rest):
        made = list(updates(batch, notes, *rest))
        seen.append({name: x.item() for name, x in notes.items()} | {"epochs": len(made)})
        rig.set_weights({"value/bias": len(seen), "logits/bias": [len(seen), 0]})
        return made

    rig.algorithm.updates = improving_updates
    rig.differentiate(steps(10))
    assert [notes["epochs"] for notes in seen] == epochs
    assert [notes["advantages"] for notes in seen] == [10, 9, 8, 7, 6][: len(epochs)]
    assert [notes["lag_weights"] for notes in seen] == [2] * len(epochs)
    assert np.exp([notes["log_probabilities"] for notes in seen]) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("divergences", "share"), [([0.01], 1), ([0.03, 0.03], 1 / 1.44), ([0.03, 0.03, 0.01], 1 / 1.2)]
)
def test_ppo_lowers_its_learning_rate_while_batches_move_it_too_far(divergences, share):
    algorithm = Rig(f"{LINEAR} algo=ppo algo.target_kl=0.02 optimizer.learning_rate=1").algorithm
    for divergence in divergences:
        algorithm.adapt({"kl_divergence": divergence})
    assert algorithm.learning_rate("main", 0.0) == pytest.approx(share)


@pytest.mark.parametrize(
    ("rewards", "returns", "share"),
    [
        pytest.param([1, 1, 1], [100, 100.5, 99.5], 0.01, id="a mastered task"),
        pytest.param([-1, -1, -1], [-100, -100.5, -99.5], 0.01, id="a goal that was never seen"),
        pytest.param([1, 1, 1], [100, 100, 90], 1, id="the critic sees danger"),
        pytest.param([0, 0, 0], [0.001, 0.002, 0.004], 1, id="a reward that is still far off"),
        pytest.param([1000, 1001, 1000], [1e5, 1e5 + 1, 1e5], 1, id="a large constant in rewards"),
    ],
)
def test_ppo_hardly_moves_on_a_batch_in_which_no_step_was_better(rewards, returns, share):
    algorithm = Rig(f"{LINEAR} algo=ppo optimizer.learning_rate=1").algorithm
    notes = {"value_targets": column(*returns)}
    next(algorithm.updates(steps(*rewards), notes, np.random.default_rng(0), 0))
    assert algorithm.learning_rate("main", 0.0) == pytest.approx(share)
