"""Agents that decide at different times, in a scene that needs no Unity client."""

import itertools

import numpy as np
import pytest

from asyncrl.config import resolve
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.envs import copies
from asyncrl.envs.batch import Monitor
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable import space_codec
from asyncrl.envs.portable.scene import Scene, SceneStep
from asyncrl.envs.portable.simulation import About
from asyncrl.errors import InputError
from asyncrl.learning.loop import EnvironmentLoop, Policy
from asyncrl.learning.rollouts import RolloutRecorder
from asyncrl.learning.staggered import StaggeredRecorder
from asyncrl.learning.timings import Timings
from asyncrl.replay.storage import TransitionStorage
from asyncrl.rl.exploration import Behaviour
from tests.support.in_process import Rig


class Clocks(Scene):
    """Each agent sees the tick when it asks, and earns its action in every tick until the next."""

    def __init__(self, recipe):
        super().__init__(recipe)
        self.periods = dict(zip("ab", recipe.kwargs.get("periods", (5, 3)), strict=True))

    def about(self):
        spaces = [
            space_codec.box(0, 999, [1], np.float32),
            {"type": "Discrete", "n": 9, "start": 0},
        ]
        return About("unity:clocks", "", dict.fromkeys("ab", spaces), {}, None, None, may_wait=True)

    def begin(self, seed):
        self.tick, self.held = 0, {}
        return dict.fromkeys("ab", self.observe())

    def advance(self, actions):
        assert not actions.keys() & self.held.keys()
        self.held |= actions
        self.tick = min((self.tick // x + 1) * x for x in self.periods.values())
        if self.tick == self.recipe.kwargs.get("fault"):
            raise OSError("the player has gone")
        asking = [k for k, period in self.periods.items() if self.tick % period == 0]
        rewards = {k: self.held.pop(k) * self.periods[k] for k in asking}
        seen = dict.fromkeys(asking, self.observe())
        return SceneStep(seen, rewards, {}, False, {}, list(self.held))

    def observe(self):
        mask = np.arange(9) % 2 == self.tick % 2
        return [self.tick], mask if self.recipe.kwargs.get("masks") else None

    def render(self): ...

    def close(self): ...


class Recovering(Monitor):
    recovers = True


@pytest.fixture(autouse=True)
def clocks(monkeypatch):
    monkeypatch.setattr(copies, "build", Clocks)


def recorder(assignments="", kind=StaggeredRecorder):
    """The policy's action is the number of its call, and its state counts its steps."""
    words = f"env.name=unity:clocks algo.rollout_length=4 {assignments}".split()
    settings, calls = resolve.check(merge(*map(parse_assignment, words))), itertools.count(1)

    def forward(observations, state):
        return {"preferences": 99 * np.eye(9)[[next(calls) % 9] * 2], "count": state["count"] + 1}

    policy = Policy(forward, {"count": np.zeros((2, 1))}, np.random.default_rng(0))
    policy.behaviour = Behaviour("greedy")
    envs = make_batch(settings.env, 1, monitor=Recovering())
    return kind(EnvironmentLoop(envs, [0], {SOLE: policy}, Timings()), settings, True)


def columns(trajectory, values):
    """The valid steps of each agent."""
    return [
        x[valid].tolist()
        for x, valid in zip(values.swapaxes(0, 1), trajectory.valid.T, strict=True)
    ]


def test_each_agent_has_its_own_transitions_frames_and_state():
    recording = recorder("env.frame_stack=2")
    first = recording.unroll()[0][SOLE]  # The policy is called at the ticks 0, 3, 5, 6, 9 and 10.
    assert columns(first, first.observations["observation"][..., 0]) == [
        [[0, 0], [0, 5]],
        [[0, 0], [0, 3], [3, 6], [6, 9]],
    ]
    assert columns(first, first.actions) == [[1, 3], [1, 2, 4, 5]]
    assert columns(first, first.rewards) == [[5, 15], [3, 6, 12, 15]]
    assert columns(first, first.restarts) == [[1, 0], [1, 0, 0, 0]]
    assert first.truncated.T.tolist() == [[0, 1, 0, 0], [0, 0, 0, 0]]
    finals = first.bootstrap_observations["observation"][..., 0]
    assert finals[[0, 2]].tolist() == [[5, 10], [9, 12]]

    second, episodes = recording.unroll()  # At the ticks 12, 15, 18, 20 and 21.
    second = second[SOLE]
    assert columns(second, second.observations["observation"][..., 1, 0]) == [
        [10, 15],
        [12, 15, 18, 21],
    ]
    assert columns(second, second.actions) == [[6, 8], [7, 8, 0, 2]]
    assert columns(second, second.policy["preferences"].argmax(axis=2)) == [[6, 8], [7, 8, 0, 2]]
    assert columns(second, second.rewards) == [[30, 40], [21, 24, 0, 6]]
    assert second.start_state["count"].tolist() == [[2], [4]]
    assert not (recording.continues or episodes or second.restarts[0].any())


def test_a_replay_gives_back_only_real_transitions():
    recording, storage = recorder("env.frame_stack=2"), TransitionStorage(99, 1, 1.0, 2)
    for _ in range(3):
        trajectory = recording.unroll()[0][SOLE]
        if not recording.continues:
            storage.interrupt(0)
        storage.add(trajectory)
    slots = storage.starts.nonzero()[0]
    for row, period, count in ((0, 5, 7), (1, 3, 12)):
        batch = storage.read(slots[slots % 2 == row], np.ones(count))
        stacks = [[max(0, period * (n - 1)), period * n] for n in range(count + 1)]
        assert batch.observations["observation"][..., 0].tolist() == stacks[:-1]
        assert batch.next_observations["observation"][..., 0].tolist() == stacks[1:]
        assert batch.returns.tolist() == (period * batch.actions).tolist()


@pytest.mark.parametrize(
    ("ending", "scores"),
    [("env.max_episode_steps=3", [(5, 1), (9, 2), (20, 1), (27, 2)]), ("env.kwargs.fault=6", [])],
)
def test_an_action_without_an_outcome_is_no_transition(ending, scores):
    """At tick 6, the first agent is waiting for the outcome of its action at tick 5."""
    trajectories, episodes = recorder(ending).unroll()
    steps = trajectories[SOLE]
    assert steps.valid[:2, 0].tolist() == steps.truncated[:2, 0].tolist() == [1, 0]
    assert steps.bootstrap_observations["observation"][0].tolist() == [5]
    assert [(x.score, x.length) for x in episodes] == scores
    assert steps.observations["observation"][2, 0] == 0 and steps.restarts[2, 0]


@pytest.mark.parametrize("ending", ["env.max_episode_steps=3", "env.kwargs.fault=6"])
def test_agents_in_step_are_recorded_as_usual(ending):
    kinds = (StaggeredRecorder, RolloutRecorder)
    ours, usual = (recorder(f"env.kwargs.periods=[2,2] {ending}", kind) for kind in kinds)
    for _ in range(3):
        np.testing.assert_equal(ours.unroll(), usual.unroll())
        assert ours.continues == usual.continues


@pytest.mark.parametrize(
    "algo", ["ppo network.lstm=true algo.batch_size=32", "dqn replay.warmup=16", "impala"]
)
def test_each_kind_of_learner_takes_the_short_columns(algo, tmp_path):
    scene = "env.name=unity:clocks env.kwargs.masks=true"
    rig = Rig(f"{scene} algo.name={algo} algo.rollout_length=8 steps=60")
    rig.check_training(tmp_path / "agent.ckpt")


def test_settings_that_need_agents_in_step_are_refused():
    with pytest.raises(InputError, match=r"env\.action_repeat must be 1"):
        recorder("env.action_repeat=2").unroll()
    with pytest.raises(InputError, match=r"Set algo\.burn_in=0"):
        Rig("env.name=unity:clocks algo.name=dqn network.lstm=true steps=60").train()
