"""What a run says when it does not learn, and that a healthy one says nothing."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from asyncrl.config import resolve
from asyncrl.envs.policies import SOLE
from asyncrl.envs.spaces import Spaces
from asyncrl.master.diagnosis import Diagnosis

SETTINGS = resolve.check({"env": {"name": "any"}})


def followed(curve, spread=5.0, random=20.0, action=None, agents=(), is_new=True, **figures):
    """A run of 100 rows with 10 episodes each. Returns its early warnings and its diagnosis."""
    rng, scores, warnings = np.random.default_rng(0), [], []
    policies = {SOLE: Spaces(Discrete(1), action or Discrete(2), agents=agents)}
    baseline = [] if random is None else rng.normal(random, spread, 30).tolist()
    diagnosis = Diagnosis(SETTINGS, policies, baseline, is_new)
    for tick in range(1, 101):
        if (mean := curve(tick / 100)) is not None:
            scores += rng.normal(mean, spread, 10).tolist()
        row = {"step": 1000 * tick, "time": tick, "episodes": len(scores), "updates": tick}
        diagnosis.add({"entropy": 0.6, "explained_variance": 0.8, **row, **figures}, scores[-100:])
        warnings += filter(None, [diagnosis.early_warning(tick / 100)])
    return warnings, diagnosis


@pytest.mark.parametrize(
    ("curve", "options", "words"),
    [
        (lambda t: 0, {"spread": 0, "random": 0}, "No reward was ever seen"),
        (lambda t: -200, {"spread": 0, "random": -200}, "Every episode scored the same"),
        (lambda t: -15 + (t == 0.02), {"spread": 0, "random": -15}, "Nearly every episode"),
        (lambda t: None, {}, "no episode has ended"),
        (lambda t: 9, {"entropy": 0.01}, "entropy has collapsed"),
        (lambda t: 9, {"entropy": -5.0, "action": Box(-1, 1, (2,))}, "entropy has collapsed"),
        (lambda t: 20, {"explained_variance": 0.01}, "explains nothing"),
        (lambda t: 20, {"explained_variance": 0.01, "updates": 2}, "only 2 update(s)"),
        (lambda t: 20, {}, "better than random play (19.4). Check that actions"),
        (lambda t: 20, {"random": None}, "its first, nearly random episodes"),
    ],
)
def test_a_run_that_does_not_learn_is_told_once_as_it_runs_and_at_its_end(curve, options, words):
    [early], diagnosis = followed(curve, **options)
    assert words in early and words in diagnosis.final_warning()


def test_a_score_that_is_low_but_rising_is_only_mentioned_at_the_end():
    warnings, diagnosis = followed(lambda t: 100 * t - 100)
    assert not warnings and "still rising" in diagnosis.final_warning()


def test_a_run_that_fell_back_points_to_its_best_checkpoint():
    _, diagnosis = followed(lambda t: 100 if 0.1 < t < 0.6 else 20, spread=1)
    assert "It had reached 100." in diagnosis.final_warning()


@pytest.mark.parametrize("unit", [1e-4, 1e6])
@pytest.mark.parametrize("random", [20, None])
@pytest.mark.parametrize(("levels_off", "is_rising"), [(0.3, False), (1, True)])
def test_a_healthy_run_gets_no_warning(unit, random, levels_off, is_rising):
    warnings, diagnosis = followed(
        lambda t: unit * (20 + 200 * min(t, levels_off)), 5 * unit, random and random * unit
    )
    assert not warnings and diagnosis.final_warning() is None
    assert bool(diagnosis.final_note()) == is_rising


@pytest.mark.parametrize("options", [{"agents": ("a", "b")}, {"random": None, "is_new": False}])
def test_without_a_fair_baseline_there_is_no_verdict(options):
    warnings, diagnosis = followed(lambda t: 20, **options)
    assert not warnings and diagnosis.final_warning() is None


def test_the_first_episodes_of_the_one_worker_that_counts_are_not_held_against_it():
    policies = {SOLE: Spaces(Discrete(1), Discrete(2))}
    diagnosis = Diagnosis(SETTINGS, policies, [15.0, 20, 25, 30, 22, 18], is_new=True)
    scores = [12.0, 20, 15, 30, 22, 18, 16, 19, 25, 14, 60, 500, 70, 190]
    diagnosis.add({"step": 30_000, "time": 15, "episodes": 250, "updates": 900}, scores)
    assert diagnosis.early_warning(0.9) is None and diagnosis.final_warning() is None


@pytest.mark.parametrize(("step", "warns"), [(5100, False), (16_000, True)])
def test_the_random_episodes_of_a_replays_warm_up_are_not_held_against_it(step, warns):
    replay = {"name": "uniform", "warmup": 5000}
    settings = resolve.check({"env": {"name": "any"}, "algo": {"name": "dqn"}, "replay": replay})
    scores = [15.0, 20, 25, 30] * 25
    diagnosis = Diagnosis(settings, {SOLE: Spaces(Discrete(1), Discrete(2))}, scores, is_new=True)
    diagnosis.add({"step": step, "time": 15, "episodes": 100, "updates": 50}, scores)
    assert (diagnosis.early_warning(0.51) is not None) == warns
