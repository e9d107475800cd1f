"""Each example trains briefly. benchmarks/scores.py scores them."""

import sys

import pytest

from tests.support.commands import ROOT
from tests.support.in_process import Rig


@pytest.mark.parametrize(
    ("name", "assignments"),
    [
        ("hidden_velocity", "network.lstm=true"),
        ("arm", "replay.warmup=0 replay.batch_size=8"),
        ("knapsack", ""),
        ("spread", ""),
        ("spread", "env.policies=each"),
        ("door_key", ""),
        ("repeat_previous", ""),
    ],
)
def test_examples(tmp_path, monkeypatch, name, assignments):
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    brief = "steps=24 envs_per_worker=2 algo.rollout_length=4"
    brief += "" if name == "arm" else " algo.batch_size=8"
    rig = Rig(f"{brief} {assignments}", ROOT / f"examples/{name}.yaml")
    rig.check_training(tmp_path / "model.h5")
