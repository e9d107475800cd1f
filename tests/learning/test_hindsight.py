import re
from contextlib import closing

import numpy as np
import pytest

import asyncrl
from asyncrl.config import auto
from asyncrl.envs.batch import Monitor
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE
from asyncrl.errors import InputError
from asyncrl.learning.hindsight import HindsightRecorder
from asyncrl.learning.loop import EnvironmentLoop, Policy
from asyncrl.learning.timings import Timings
from asyncrl.master.display import Progress
from asyncrl.replay.hindsight import HindsightStorage
from asyncrl.rl.exploration import Behaviour
from tests.support.goal_envs import GOALS
from tests.support.in_process import Rig, settle

HINDSIGHT = "algo=dqn replay.hindsight=true algo.rollout_length=3"


def replayed(env, rollouts=60):
    """Each kind of transition: its place, its goal, its reward, and whether it is the last."""
    settings, rng = settle(f"{HINDSIGHT} env={GOALS}:{env}")[0], np.random.default_rng(0)
    (monitor := Monitor()).recovers = True
    policy = Policy(lambda *_: {"preferences": np.zeros((2, 2))}, {}, rng)
    policy.behaviour = Behaviour("softmax")
    storage = HindsightStorage(1000, 0.5, settings.env.frame_stack, 1, rng)
    with closing(make_batch(settings.env, 2, monitor=monitor)) as envs:
        loop = EnvironmentLoop(envs, [0, 1], {SOLE: policy}, Timings())
        recorder = HindsightRecorder(loop, settings, rng)
        for _ in range(rollouts):
            trajectory = recorder.unroll()[0][SOLE]
            if not recorder.continues:
                storage.interrupt(0)
            storage.add(trajectory)
    slots = storage.starts.nonzero()[0].repeat(20)
    batch = storage.read(slots, np.ones(len(slots)))
    (places, goals), (later, same) = (
        [x.reshape(len(slots), -1)[:, -1] for x in seen.values()]
        for seen in (batch.observations, batch.next_observations)
    )
    assert (later == places + 1).all() and (goals == same).all()
    starts = places // 100 * 100
    columns = (later - starts, goals - starts, batch.returns, batch.discounts == 0)
    return list(zip(*(x.tolist() for x in columns), strict=True))


def futures(last, real, is_last, pay=1):
    pairs = [(t, g) for t in range(1, last + 1) for g in (*range(t, last + 1), real)]
    return {(t, g, pay * ((t == g) - t / 8), is_last(t, g)) for t, g in pairs}


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ("Road", futures(4, 99, lambda t, g: False)),
        ("Road env.kwargs.length=8 env.frame_stack=3", futures(8, 99, lambda t, g: False)),
        ("Road env.kwargs.goal=3", futures(3, 3, lambda t, g: t == g)),
        ("Road env.kwargs.goal=3 env.kwargs.stops=false", futures(4, 3, lambda t, g: False)),
        ("Road env.kwargs.crash=3 env.reward_scale=2", futures(3, 99, lambda t, g: t == 3, 2)),
        ("StatedRoad env.isolate=true", futures(4, 99, lambda t, g: t == g)),
        ("StatedRoad env.kwargs.crash=2", futures(2, 99, lambda t, g: t in (g, 2))),
        ("Flaky", futures(4, 99, lambda t, g: False)),
    ],
)
def test_each_goal_is_real_or_lies_ahead_in_its_episode_and_has_its_own_outcome(env, wanted):
    found = set(replayed(env))
    if env == "Road env.kwargs.goal=3":  # Only its first success shows that it ends at a goal.
        found -= {(1, 1, 0.875, False), (2, 2, 0.75, False)}
    assert found == wanted


def test_one_step_in_five_keeps_its_real_goal():
    assert np.mean([goal == 99 for _, goal, *_ in replayed("Road")]) == pytest.approx(0.2, abs=0.02)


def test_an_episode_without_an_end_is_not_waited_for():
    found = replayed("Road env.kwargs.length=0 env.kwargs.goal=0 env.kwargs.crash=0", rollouts=2)
    assert 400 < max(goal - place for place, goal, *_ in found) < 510


def test_the_normalizers_see_the_goals_and_rewards_of_hindsight():
    rig = Rig(f"{HINDSIGHT} env={GOALS}:Summit topology=workers steps=100")
    rig.train()
    moments = rig.checkpoint().normalizers
    assert moments["default/observation1"][0, 2] > 0 and moments["default/returns"][1] == 1000


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("env=CartPole", "not a Dict with the keys achieved_goal and desired_goal"),
        (f"env={GOALS}:Unpaid", "no method compute_reward"),
        (f"env={GOALS}:Clumsy", "compute_reward fails (KeyError: 'nothing')"),
        (f"env={GOALS}:roads", "a vector environment"),
        ("env.wrappers=[gymnasium.wrappers:NormalizeReward]", "its compute_reward gives -0.125"),
        ("env.action_repeat=2", "env.action_repeat"),
        ("algo=ppo", "takes no replay.hindsight. That setting works with: dqn, apex"),
        ("replay=none", "needs a replay"),
        ("network.lstm=true", "no --lstm"),
        ("algo.n_step=3", "algo.n_step=1"),
    ],
)
def test_what_cannot_work_is_refused(assignments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        settle(f"{HINDSIGHT} env={GOALS}:Road {assignments}")


@pytest.mark.parametrize(
    ("env", "given", "name"),
    [
        (f"{GOALS}:Road", {}, "dqn"),
        ("examples.arm:GoalArm", {}, "sac"),
        (f"{GOALS}:Road", {"replay": {"hindsight": False}}, "ppo"),
        (f"{GOALS}:Road", {"network": {"lstm": True}}, "ppo"),
        (f"{GOALS}:Clumsy", {}, "ppo"),
    ],
)
def test_auto_uses_hindsight_where_it_can(env, given, name):
    choice = auto.choose({"env": {"name": env}, **given}, settle(f"env={env}")[1].traits, 1e-6)
    assert choice.name == name
    assert choice.defaults.get("replay", {}).get("hindsight", False) == (name != "ppo")


@pytest.mark.parametrize(
    "algo", ["apex", "ddpg topology=workers", "td3 replay=prioritized", "sac topology=workers"]
)
def test_each_algorithm_trains_with_it(tmp_path, algo):
    env = f"{GOALS}:Road" if algo == "apex" else "examples.arm:GoalArm env.max_episode_steps=5"
    brief = "steps=90 replay.warmup=0 replay.ratio=2 replay.batch_size=8 network.hidden=[4]"
    Rig(f"{HINDSIGHT} env={env} algo={algo} envs_per_worker=2 {brief}").check_training(
        tmp_path / "x"
    )


def test_the_success_rate_is_shown(tmp_path):
    path = Rig("env=examples.bits:Bits env.kwargs.count=2").save(tmp_path / "x.h5")
    result = asyncrl.evaluate(path, episodes=20, trust=True)
    assert 0 < result.success_rate == np.mean(np.array(result.returns) > -2) < 1
    assert "score 1.00  success 37%" in str(Progress(1, 1, 1, 1, 1, 1, None, success=0.37))
