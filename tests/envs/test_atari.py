import numpy as np
import pytest

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE


def play(name, seed=3, render=False, steps=3000, **settings):
    """Random play to the end of a game: each step, and the screen after it."""
    game = make_batch(EnvSettings(name=name, **settings), 1, render)
    game.reset([seed])
    rng = np.random.default_rng(0)
    for _ in range(steps):
        step = game.step({SOLE: rng.integers(game.policies[SOLE].actions.size, size=1)})[SOLE]
        yield step, game.render()
        if step.terminated[0] or step.truncated[0]:
            return


def test_scores_are_raw_and_a_game_spans_its_lives():
    steps = [step for step, _ in play("SpaceInvaders")]
    assert max(step.rewards[0] for step in steps) >= 5
    assert sum(step.life_lost[0] for step in steps) == 2
    assert steps[-1].terminated[0]


def test_the_screen_shows_the_game_that_the_agent_plays():
    shown = list(play("ALE/Breakout-v5", render=True, frame_size=64))
    hidden = [step for step, _ in play("ALE/Breakout-v5", frame_size=64)]
    for (step, screen), twin in zip(shown[:-1], hidden[:-1], strict=True):
        frames = step.observations["observation"]
        assert np.array_equal(frames, twin.observations["observation"])
        assert (frames.shape, screen.shape) == ((1, 4, 64, 64), (210, 160, 3))
        # The paddle is in the same place in both.
        in_colour = np.median(screen[191, 8:152, 0].nonzero()[0]) + 8
        in_grey = np.median((frames[0, -1, 58, 4:60] > 50).nonzero()[0]) + 4
        assert abs(in_colour - in_grey * 160 / 64) < 8
    assert screen[..., 0].sum() != screen[..., 2].sum()


@pytest.mark.parametrize("settings", [{}, {"frame_skip": 1}, {"frame_skip": 3, "noop_max": 0}])
def test_a_step_limit_truncates(settings):
    steps = [step for step, _ in play("Pong", max_episode_steps=20, **settings)]
    assert (len(steps), steps[-1].truncated[0], steps[-1].terminated[0]) == (20, True, False)
    final, before = steps[-1].final_observations, steps[-2].observations
    assert np.array_equal(final["observation"][0, :3], before["observation"][0, 1:])


def test_an_unknown_action_is_refused_before_it_hangs_the_emulator():
    game = make_batch(EnvSettings(name="Breakout"), 1)
    game.reset([0])
    with pytest.raises(ValueError, match="outside Discrete"):
        game.step({SOLE: np.array([4])})
