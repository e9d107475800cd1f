"""Each example trains briefly and plays. benchmarks/own_problems.py scores them."""

import sys

import pytest

import asyncrl
from tests.support.commands import ROOT
from tests.support.in_process import Rig


@pytest.mark.parametrize(
    ("name", "assignments", "lowest", "highest"),
    [
        ("hidden_velocity", "network.lstm=true", 8, 500),
        ("arm", "replay.warmup=0 replay.batch_size=8", -90, 1),
        ("knapsack", "", 0, 8),
        ("spread", "", -99, 0),
        ("spread", "env.policies=each", -99, 0),
        ("door_key", "", 0, 1),
        ("repeat_previous", "", -1, 1),
    ],
)
def test_examples(tmp_path, monkeypatch, name, assignments, lowest, highest):
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    brief = "steps=24 envs_per_worker=2 algo.rollout_length=4"
    brief += "" if name == "arm" else " algo.batch_size=8"
    rig = Rig(f"{brief} {assignments}", ROOT / f"examples/{name}.yaml")
    rig.train()
    assert rig.store.count(0, 0).updates > 0
    result = asyncrl.evaluate(rig.save(tmp_path / "model.h5"), episodes=2, trust=True)
    assert lowest <= result.mean <= highest
