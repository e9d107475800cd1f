import numpy as np
import pytest

from asyncrl.distributed.cluster import LEARNER, Task
from asyncrl.envs.batch import Step
from asyncrl.envs.policies import SOLE
from asyncrl.envs.simulated import SoloBatch
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.noise import OrnsteinUhlenbeck
from asyncrl.tasks.main import task_rng
from tests.support.acting import make_actor
from tests.support.in_process import TOYS


def test_a_trajectory_holds_what_follows_each_cut():
    actor = make_actor(f"env={TOYS}:Counter env.max_episode_steps=2", size=1, length=3)
    for seen, truncated, bootstrap_outputs in [
        ([100, 5, 100], [0, 1, 0], [10, 5]),
        ([5, 100, 5], [1, 0, 1], [10, 10]),
    ]:
        steps, _ = actor.unroll(Behaviour("softmax"))
        assert steps.observations["observation"].ravel().tolist() == seen
        assert steps.truncated.ravel().tolist() == truncated
        assert steps.bootstrap_observations["observation"].ravel().tolist() == bootstrap_outputs


@pytest.mark.parametrize(
    ("env", "length", "rollouts"),
    [
        (f"{TOYS}:Counter", 15, 1),
        (f"{TOYS}:Counter", 3, 5),
        ("CartPole", 17, 1),
        ("CartPole", 1, 17),
    ],
)
def test_six_episodes_of_five_steps_are_thirty_transitions(env, length, rollouts):
    """CartPole's batch spends a step on each reset."""
    actor = make_actor(f"env={env} env.max_episode_steps=5", 2, length)
    episodes, transitions = [], 0
    for _ in range(rollouts):
        steps, ended = actor.unroll(Behaviour("softmax"))
        episodes, transitions = episodes + ended, transitions + steps.valid.sum()
    assert (episodes, transitions) == ([(5.0, 5, SOLE, {})] * 6, 30)


@pytest.mark.parametrize(
    ("shaping", "rewards", "terminated", "bootstrap_outputs"),
    [
        ("env.clip_rewards=true", [1, 1, 1, 1], [1, 1, 1, 1], [0]),
        ("env.end_on_life_loss=false env.reward_scale=0.5", [2.5, 5, 15, 1], [0, 0, 1, 0], [9]),
    ],
)
def test_three_lives_are_three_endings_for_the_learner_and_one_game_for_people(
    monkeypatch, shaping, rewards, terminated, bootstrap_outputs
):
    """The second game loses a life in the step that truncates it."""
    yes, no = np.array([True]), np.array([False])
    seen, final = ({"observation": np.array([[x]], np.float32)} for x in (0, 9))
    games = iter([(5, no, no, yes), (10, no, no, yes), (30, yes, no, no), (2, no, yes, yes)])

    def step(*_):
        reward, is_over, is_cut, life_lost = next(games)
        return {SOLE: Step(seen, np.array([reward]), is_over, is_cut, final, yes, life_lost)}

    monkeypatch.setattr(SoloBatch, "step", step)
    steps, episodes = make_actor(f"env={TOYS}:Counter {shaping}", 1, 4).unroll(Behaviour("greedy"))
    assert episodes == [(45, 3, SOLE, {}), (2, 1, SOLE, {})]
    assert steps.rewards.ravel().tolist() == rewards
    assert steps.terminated.ravel().tolist() == terminated
    assert not (steps.terminated & steps.truncated).any()
    assert steps.bootstrap_observations["observation"].ravel().tolist() == bootstrap_outputs


def test_continuous_actions_are_kept_as_sampled_and_clipped_only_for_the_environment():
    outputs = {"mean": np.full((1, 3), 9, np.float32)}
    actor = make_actor(f"env={TOYS}:Aim", 1, 1, lambda *_: outputs)
    steps, [episode] = actor.unroll(Behaviour("greedy"))
    assert steps.actions.tolist() == [[[9, 9, 9]]]
    assert episode.score == -(8 / 5 + 1 + 6 / 4)


def test_recurrent_state_is_carried_and_restarts_with_each_episode():
    ages = []

    def policy(observations, state):
        ages.append(state["age"][0])
        return {"preferences": np.zeros((1, 2)), "age": state["age"] + 1}

    actor = make_actor(f"env={TOYS}:Counter", 1, 4, policy, {"age": np.zeros(1)})
    starts = [actor.unroll(Behaviour("greedy"))[0].start_state["age"][0] for _ in range(2)]
    assert (ages, starts) == ([0, 1, 2, 3, 4, 0, 1, 2], [0, 4])


def test_ornstein_uhlenbeck_noise_starts_anew_with_each_episode():
    outputs = {"mean": np.zeros((4000, 1), np.float32)}
    noise = OrnsteinUhlenbeck((4000, 1), np.random.default_rng(0), pull=0.2)
    env = f"env={TOYS}:SmoothCounter env.kwargs.length=3"
    actor = make_actor(env, 4000, 4, lambda *_: outputs, noise=noise)
    actions = actor.unroll(Behaviour("gaussian", noise=2.0))[0].actions[..., 0]
    # Variances of 1, 1 + 0.64 and 1 + 0.64 + 0.64², times 2².
    assert actions.var(axis=1) == pytest.approx([4, 6.56, 8.2, 4], rel=0.06)


def test_no_two_tasks_seeds_or_stretches_share_a_stream():
    tasks = [LEARNER, Task("worker", 0), Task("worker", 1)]
    keys = [(seed, task, step) for seed in range(3) for task in tasks for step in range(3)]
    draws = [draw for key in keys for draw in task_rng(*key).integers(2**31, size=16)]
    assert len(set(draws)) == 27 * 16
    assert task_rng(1, LEARNER, 3).random() == task_rng(1, LEARNER, 3).random()
