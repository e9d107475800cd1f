"""Exploration noise that is correlated in time, and when it is used."""

import numpy as np
import pytest

from asyncrl.rl.noise import Held, Pink


def drift_of(noise, steps=4000):
    """Each row's deviation, and its correlation with itself ten steps later."""
    samples = np.array([noise.sample()[:, 0] for _ in range(steps)])
    centred = samples - samples.mean()
    return samples.std(axis=0), (centred[10:] * centred[:-10]).mean(axis=0) / centred.var()


def pink(rewards_of):
    rng = np.random.default_rng(0)
    noise, actions = Pink((64, 2), rng), rng.normal(size=(256, 2))
    noise.note_rewards(actions, rewards_of(actions.clip(-1, 1), rng))
    return noise


@pytest.mark.parametrize(
    "rewards_of",
    [
        lambda actions, rng: np.full(len(actions), -0.1),
        lambda actions, rng: -1e6 * np.square(actions).sum(axis=1),
        lambda actions, rng: -1e-4 * np.linalg.norm(actions, axis=1) - 1,
    ],
)
def test_where_rewards_are_only_costs_half_the_rows_drift(rewards_of):
    deviations, correlations = drift_of(pink(rewards_of))
    assert deviations.mean() == pytest.approx(1, abs=0.03)
    # The mean of (1 - 1/τ)¹⁰ over the five time scales.
    assert correlations[:32].mean() == pytest.approx(0.479, abs=0.05)
    assert correlations[32:].mean() == pytest.approx(0, abs=0.02)


def test_rewards_that_depend_on_the_state_need_no_drift():
    noise = pink(lambda actions, rng: rng.normal(size=len(actions)))
    assert drift_of(noise)[1][:32].mean() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(("lead", "correlation"), [(-5, 0.479), (0, 0.479), (5, 0)])
def test_drift_ends_once_the_other_rows_score_better(lead, correlation):
    noise = pink(lambda actions, rng: np.zeros(len(actions)))
    for score in (1, 2, 3) * 3:
        noise.note_score(0, score)
        noise.note_score(63, score + lead)
    assert drift_of(noise)[1][:32].mean() == pytest.approx(correlation, abs=0.05)


@pytest.mark.parametrize(
    ("scores", "share"), [([-200] * 30, 0.5), (range(30), 0), ([0, 0] + [1] * 20, 0)]
)
def test_choices_are_held_while_episodes_tie_at_the_worst_score(scores, share):
    noise = Held((2000, 3), np.random.default_rng(0))
    for score in scores:
        noise.note_score(0, score)
    noise.reset(np.ones(2000, bool))
    samples = np.array([noise.sample()[:, 0] for _ in range(200)])
    assert (samples[1:] == samples[:-1]).any(axis=0).mean() == pytest.approx(share, abs=0.04)
    assert samples.mean() == pytest.approx(0.5, abs=0.01)
