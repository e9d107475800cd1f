import random
import sys

import imageio_ffmpeg
import numpy as np
import pytest

import asyncrl
from asyncrl import variables
from tests.support.in_process import TOYS, Rig


@pytest.fixture
def saved(tmp_path):
    def save(assignments, weights=None):
        rig = Rig(f"network.hidden=[] {assignments}")
        if weights is not None:
            rig.set_weights(weights)
        return rig.save(tmp_path / "model.h5")

    return save


def test_returns_are_raw_and_episodes_whole(saved):
    path = saved(f"env={TOYS}:Counter env.kwargs.reward=3 env.clip_rewards=true")
    result = asyncrl.evaluate(path, episodes=2, trust=True)
    assert (result.returns, result.lengths, result.mean, result.std) == ([15, 15], [5, 5], 15, 0)


def test_the_seed_decides_the_returns_and_rendering_does_not(saved, tmp_path):
    path, video = saved(f"env={TOYS}:Dice"), tmp_path / "new" / "-odd: name's.mp4"
    state = random.getstate()
    first, filmed, other = (
        asyncrl.evaluate(path, episodes=4, trust=True, **options)
        for options in ({"seed": 1}, {"seed": 1, "video": video}, {"seed": 2})
    )
    assert first.returns == filmed.returns
    assert len({*first.returns, *other.returns}) == 8
    assert imageio_ffmpeg.count_frames_and_secs(str(video))[0] == sum(first.lengths)
    assert list(video.parent.iterdir()) == [video]
    assert random.getstate() == state


def test_an_environment_that_cannot_render_leaves_no_file(saved, tmp_path):
    path = saved(f"env={TOYS}:Counter")
    with pytest.raises(asyncrl.InputError, match="cannot be shown"):
        asyncrl.evaluate(path, trust=True, video=tmp_path / "film.mp4")
    assert list(tmp_path.iterdir()) == [path]


def test_a_year_of_quarter_hours_is_played_to_its_end(saved):
    result = asyncrl.evaluate(
        saved(f"env={TOYS}:Counter env.kwargs.length=35040"), episodes=1, trust=True
    )
    assert (result.returns, result.unfinished) == ([35_040], [False])


def test_an_episode_that_has_to_be_stopped_says_so(saved, monkeypatch):
    path = saved(f"env={TOYS}:Counter env.kwargs.terminate=false env.kwargs.truncate=true")
    for limit in (4, 5):
        result = asyncrl.evaluate(path, episodes=2, trust=True, max_episode_steps=limit)
        assert (result.lengths, result.unfinished) == ([limit] * 2, [limit < 5] * 2)
    monkeypatch.setattr("asyncrl.evaluation.episodes.ENDLESS_STEPS", 9)
    path = saved(f"env={TOYS}:Counter env.kwargs.terminate=false")
    with pytest.warns(UserWarning, match=r"1 of 1 episode\(s\) had not ended after 9 steps"):
        assert asyncrl.evaluate(path, trust=True).unfinished == [True]
    path = saved(f"env={TOYS}:Counter env.kwargs.terminate=false env.max_episode_steps=3")
    assert asyncrl.evaluate(path, episodes=1, trust=True, max_episode_steps=7).lengths == [7]


@pytest.mark.parametrize(
    ("algo", "options", "share"),
    [
        ("a3c", {}, 0.75),
        ("a3c", {"policy": "greedy"}, 1),
        ("a3c", {"policy": "greedy", "epsilon": 0.2}, 0.9),
        ("dqn", {}, 1),
        ("dqn algo.evaluation_epsilon=0.4", {}, 0.8),
        ("dqn algo.evaluation_epsilon=0.4", {"epsilon": 0}, 1),
    ],
)
def test_discrete_policies(saved, algo, options, share):
    head = "logits" if algo == "a3c" else "advantage"
    path = saved(f"env=CartPole algo={algo}", {f"{head}/bias": np.log([1, 3])})
    agent = asyncrl.load(path, seed=0, **options)
    actions = [agent.act(np.zeros(4)) for _ in range(2000)]
    assert np.mean(actions) == pytest.approx(share, abs=0.03 if share < 1 else 0)


def test_continuous_policies(saved):
    path = saved(
        f"env={TOYS}:Aim", {"mean/bias": [np.arctanh(0.5), 0, -20], "spread/log_std": np.log(0.1)}
    )
    assert asyncrl.load(path, epsilon=0).act(7) == pytest.approx([17.5, 0.5, -4])
    agent = asyncrl.load(path, policy="gaussian", seed=0)
    assert np.std([agent.act(7)[0] for _ in range(1000)]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("assignments", "options", "message"),
    [
        ("env=CartPole algo=dqn", {"policy": "softmax"}, "can be greedy, not 'softmax'"),
        ("env=Pendulum", {"policy": "softmax"}, "can be greedy or gaussian"),
        ("env=CartPole", {"policy": "gredy"}, "Did you mean 'greedy'"),
        ("env=CartPole", {"epsilon": 2}, "epsilon is 2"),
        ("env=CartPole", {"episodes": 0}, "episodes is 0"),
        ("env=CartPole", {"video": "film.gif"}, "name that ends in .mp4"),
        ("env=CartPole", {"env": "Acrobot"}, r"learned observations Box\(4,\).*Box\(6,\)"),
    ],
)
def test_bad_options(saved, assignments, options, message):
    with pytest.raises(asyncrl.InputError, match=message):
        asyncrl.evaluate(saved(assignments), **options)


@pytest.mark.parametrize("observation", [[1, 2], 0.0, [np.nan] * 4, "text"])
def test_the_agent_refuses_bad_observations(saved, observation):
    with pytest.raises(asyncrl.InputError, match="observation"):
        asyncrl.load(saved("env=CartPole")).act(observation)


def test_nothing_is_imported_without_trust(saved, monkeypatch):
    path = saved(f"env={TOYS}:Treadmill")
    monkeypatch.delitem(sys.modules, TOYS)
    with pytest.raises(asyncrl.InputError, match=f"import or start '{TOYS}:Treadmill'.*--trust"):
        asyncrl.evaluate(path)
    asyncrl.load(path).act([1.0])
    assert TOYS not in sys.modules


def test_another_environment_does_not_get_the_first_ones_arguments(saved):
    path = saved(f"env={TOYS}:Faulty env.kwargs.fault=raise env.kwargs.after=1")
    assert asyncrl.evaluate(path, env=f"{TOYS}:Counter", episodes=1).returns == [5]


def test_another_atari_id_keeps_the_preprocessing(saved):
    path = saved("env=Breakout env.frame_size=40")
    result = asyncrl.evaluate(path, env="ALE/Breakout-v5", episodes=1, max_episode_steps=9)
    assert result.lengths == [9]


def test_an_environment_that_exits_is_an_error(saved, shell):
    faulty = f"env={TOYS}:Faulty env.kwargs.after=8 env.kwargs.fault"
    with pytest.raises(asyncrl.RunError, match=r"Faulty: it called sys.exit\(0\)"):
        asyncrl.evaluate(saved(f"{faulty}=sys-exit"), trust=True)
    ended = shell.run(f"asyncrl-eval {saved(f'{faulty}=exit')} --trust --json", 1)
    assert ended.out == "" and "ended with status 0 before it had a result" in ended.err


def test_a_strangers_checkpoint_reads_no_variable_without_trust(saved, monkeypatch):
    monkeypatch.setenv("GRAVITY", "9")
    with variables.holding({}):
        path = saved("env=Pendulum env.kwargs.g=${env:GRAVITY:int}")
    with pytest.raises(asyncrl.InputError, match=r"would read \$GRAVITY from the environment"):
        asyncrl.evaluate(path)
    assert asyncrl.evaluate(path, episodes=1, trust=True).lengths == [200]
