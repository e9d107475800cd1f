import numpy as np
import pytest

import asyncrl
from asyncrl.backend.framework import tf
from asyncrl.distributed.messages import Report
from asyncrl.master.metrics import LearningMetrics
from asyncrl.rl.weighting import explained_variance
from tests.support.acting import OWN, TOYS
from tests.support.in_process import Rig


def test_a_row_is_of_the_reports_since_the_last_row():
    learning = LearningMetrics(lost := set())
    learning.add(
        [
            Report(
                "worker:0",
                seconds={"act": 1, "push": 2},
                replay_size=10,
                counts={"added": 4, "replayed": 40},
                staleness=[1, 2],
            ),
            Report(
                "worker:1",
                seconds={"act": 1, "push": 4},
                replay_size=7,
                counts={"added": 6, "replayed": 10},
            ),
            Report(
                "worker:0",
                replay_size=12,
                counts={"added": 0, "replayed": 0},
                statistics={"entropy": 3.0},
            ),
            Report("learner:0", seconds={"wait": 9}, statistics={"entropy": np.nan}),
        ]
    )
    assert learning.take_row() == {
        **{"staleness": 1.5, "staleness_max": 2, "entropy": 3, "replay_size": 19},
        **{"replay_ratio": 5, "worker_time/act": 0.25, "worker_time/push": 0.75},
        "learner_time/wait": 1,
    }
    empty = dict.fromkeys(["staleness", "staleness_max", "replay_ratio"])
    lost.add("worker:1")
    assert learning.take_row() == {**empty, "replay_size": 12}


@pytest.mark.parametrize(
    ("predictions", "targets", "share"),
    [
        ([1, 2, 3, 99], [11, 12, 13, 0], 1),
        ([5, 5, 5, 99], [1, 2, 3, 0], 0),
        ([1, 2, 3, 99], [0, 2, 4, 0], 0.75),
        ([9, 0, -9, 99], [1, 2, 3, 0], -1),
        ([1, 2, 3, 99], [7, 7, 7, 0], np.nan),
    ],
)
def test_explained_variance(predictions, targets, share):
    predictions, targets, weights = map(np.float32, (predictions, targets, [1, 0.5, 2, 0]))
    found = explained_variance(tf.constant(predictions), targets - predictions, weights)
    assert float(found) == pytest.approx(share, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("algo", "worker", "learner"),
    [
        ("dqn topology=workers", "act environment replay gradient push", ""),
        ("apex", "act environment push", "wait replay gradient push"),
    ],
)
def test_a_real_loop_reports_its_time_and_its_replay(algo, worker, learner):
    learning = LearningMetrics()
    rig = Rig(
        f"env={TOYS}:Informative algo={algo} network.hidden=[] envs_per_worker=2 steps=320 "
        "replay.capacity=200 replay.warmup=0 replay.batch_size=16 replay.ratio=2"
    )
    learning.add(rig.train())
    row = learning.take_row()
    assert (row["replay_size"], row["replay_ratio"]) == (200, 2)
    assert {"explained_variance", "q_loss", "gradient_norm"} <= row.keys()
    for role, activities in (("worker", worker), ("learner", learner)):
        shares = {k.split("/")[1]: x for k, x in row.items() if k.startswith(f"{role}_time")}
        assert shares.keys() >= set(activities.split())
        assert sum(shares.values()) == pytest.approx(1 if activities else 0, abs=1e-3)


def test_an_episode_has_the_numbers_of_its_last_info(tmp_path, monkeypatch):
    rig = Rig(f"env={TOYS}:Informative network.hidden=[] steps=1")
    infos = [episode[-1] for report in rig.train() for episode in report.episodes]
    assert infos == [{"is_success": 1, "cost/fuel": 5}] * 48
    result = asyncrl.evaluate(rig.save(tmp_path / "model.h5"), max_episode_steps=2, trust=True)
    assert result.info_means == {"is_success": 0, "cost/fuel": 2}
    endless = Rig(f"env={TOYS}:Informative network.hidden=[] env.kwargs.terminate=false")
    monkeypatch.setattr("asyncrl.evaluation.episodes.ENDLESS_STEPS", 7)
    with pytest.warns(UserWarning):
        result = asyncrl.evaluate(endless.save(tmp_path / "model.h5"), trust=True)
    assert result.info_means["cost/fuel"] == 7


def test_so_has_each_agents_also_at_a_step_limit():
    rig = Rig(
        f"env={OWN}:InformativeCrowd env.policies=each env.max_episode_steps=6 steps=1 "
        "envs_per_worker=1 algo.rollout_length=6 network.hidden=[]"
    )
    fuel = {x[3]: x[4]["cost/fuel"] for report in rig.train() for x in report.episodes}
    assert fuel == {"early_0": 1, "early_1": 3, "late_0": 4}
