"""Whole runs in this process, and the callbacks that steer them."""

import os
import threading
import traceback

import gymnasium
import numpy as np
import pytest

import asyncrl
from asyncrl.launch.registered import spelt_out
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.metrics import read_rows
from tests.support.habit_envs import HABITS, Echo, SharesItsCoin, Unreliable
from tests.support.own_networks import WATCHED

SMALL = {"network.hidden": [8], "algo.rollout_length": 5}


@pytest.fixture
def train(tmp_path):
    def run(env, set=(), **keywords):
        return asyncrl.train(
            env, debug=True, out=tmp_path / "run", set=SMALL | dict(set), **keywords
        )

    return run


def test_it_learns_in_the_calling_thread_and_evaluates_on_other_data(train):
    places = set()

    class Watched(Echo):
        def named(self, action):
            places.add((os.getpid(), threading.get_ident()))
            return action

    other = {"evaluation.env.kwargs.pay": 100, "optimizer.learning_rate": 0.02}
    run = train(Watched, other, steps="20k", workers=4, eval_every="1h", eval_episodes=20)
    assert places == {(os.getpid(), threading.get_ident())}
    assert run.return_mean > 4.7 and run.eval_return_mean > 470
    changes = {"env.kwargs.pay": 0, "env.reset_options.bonus": 2}
    assert asyncrl.evaluate(run.checkpoint, episodes=2, set=changes).returns == [10, 10]
    with pytest.raises(asyncrl.InputError, match=r"only set the keys of env.* not algo.gamma"):
        asyncrl.evaluate(run.checkpoint, set="algo.gamma=0.5")


def test_an_exception_arrives_as_it_is_and_the_run_is_saved(train, tmp_path):
    with pytest.raises(KeyError, match="price") as caught:
        train(Unreliable, {"env.kwargs": {"fault": "raise", "at": 302}}, envs_per_worker=1)
    assert traceback.extract_tb(caught.tb)[-1].filename.endswith("habit_envs.py")
    assert read_checkpoint(tmp_path / "run/saved_model.h5").history.steps == 300


@pytest.mark.parametrize("algo", ["ppo", "apex"])
def test_a_network_sees_numbers_in_acting_and_in_learning(train, algo):
    own = {"algo.batch_size": 20, "algo.epochs": 1} if algo == "ppo" else {"replay.warmup": 0}
    WATCHED.clear()
    run = train(
        Echo,
        own,
        algo=algo,
        network="tests.support.own_networks:watched",
        steps=40,
        envs_per_worker=4,
    )
    assert len({x.shape[0] for x in WATCHED}) > 1 and all(np.isfinite(x).all() for x in WATCHED)
    assert read_checkpoint(run.checkpoint).history.updates["main"] > 0


def test_a_callback_steers_the_run(train, tmp_path):
    pays = []

    def steer(episode, control):
        pays.append(episode["info"]["pay"])
        if len(pays) == 1:
            control.call_envs("set_pay", np.int64(3), times=2)
            control.set({"optimizer.learning_rate": 0, "algo.entropy_weight": np.float32(0.5)})
            with pytest.raises(asyncrl.InputError, match=r"algo.gamma cannot change"):
                control.set({"algo.gamma": 0.5})
        elif pays.count(6) == 1:
            control.save(tmp_path / "new/early.h5")
        elif pays.count(6) == 3000:
            control.stop()

    rows = []
    run = train(Echo, on_episode=steer, on_metrics=lambda row, log=rows: log.append(row))
    assert run.stopped_by == "callback" and (pays[0], pays[-1]) == (1, 6)
    assert rows == list(read_rows(run.directory / "metrics.jsonl"))
    early, last = read_checkpoint(tmp_path / "new/early.h5"), read_checkpoint(run.checkpoint)
    assert early.history.steps < last.history.steps and rows[-1]["learning_rate"] == 0
    np.testing.assert_equal(early.named("main", "weights"), last.named("main", "weights"))


def test_copies_that_share_their_state_become_one(train):
    run = train(SharesItsCoin, steps=10)
    assert read_checkpoint(run.checkpoint).settings.envs_per_worker == 1


def test_an_id_of_the_script_is_stored_as_what_it_stands_for(train, monkeypatch):
    def register(name, **spec):
        spec = gymnasium.envs.registration.EnvSpec(name, **spec)
        monkeypatch.setitem(gymnasium.registry, name, spec)

    register("Mine-v0", entry_point=Echo, kwargs={"pay": 0}, max_episode_steps=3)
    run = train("Mine-v0", {"env.reset_options.bonus": 1}, steps=10)
    assert read_checkpoint(run.checkpoint).settings.env.name == f"{HABITS}:Echo"
    assert asyncrl.evaluate(run.checkpoint, episodes=1).returns == [3]
    pole = gymnasium.spec("CartPole-v1").entry_point
    register("Short-v0", entry_point=pole, max_episode_steps=9)
    assert spelt_out({"name": "Short"}) == {"name": pole, "kwargs": {}, "max_episode_steps": 9}
    for name in ("CartPole-v1", "Pendulum", "Breakout", "Ant-v2", "tabular/Blackjack-v0"):
        assert spelt_out({"name": name}) == {"name": name}
