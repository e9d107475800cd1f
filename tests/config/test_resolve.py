import pytest

from asyncrl.config import resolve
from asyncrl.config.layers import merge, parse_assignment, to_layer
from asyncrl.config.presets import presets
from asyncrl.errors import InputError

VECTOR = ["vector", "discrete"]


def settings(assignments="", traits=VECTOR):
    return resolve.resolve(merge(*map(parse_assignment, f"env=E {assignments}".split())), traits)


def test_later_layers_win_key_by_key():
    file = to_layer({"algo": {"gamma": 0.5, "gae_lambda": 0.1}, "env": "E", "replay": None})
    result = resolve.resolve(merge(file, parse_assignment("algo.gamma=0.25")), VECTOR)
    assert (result.algo.gamma, result.algo.gae_lambda) == (0.25, 0.1)
    assert result.env.normalize_rewards  # The preset's, in a section that the file also has.


@pytest.mark.parametrize(
    ("assignments", "observations", "rewards"),
    [
        ("", True, True),
        ("env.reward_scale=1", True, False),
        ("env.reward_scale=2 env.normalize_rewards=true", True, True),
        ("network.scale_observations=false", False, True),
    ],
)
def test_a_scale_that_is_given_is_not_undone_by_a_normalizer(assignments, observations, rewards):
    env = settings(assignments).env
    assert (env.normalize_observations, env.normalize_rewards) == (observations, rewards)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-4", 0.0001),
        ("[64,64]", [64, 64]),
        ("false", False),
        ("'7'", "7"),
        ("a=b #c: d", "a=b #c: d"),
        ("*.txt", "*.txt"),
        ("-", "-"),
    ],
)
def test_values_of_set(text, value):
    assert parse_assignment(f"env.kwargs.x={text}") == {"env": {"kwargs": {"x": value}}}


def test_the_presets_budget_applies_only_without_steps_and_time():
    assert settings().steps == settings("max_episodes=5").steps == 1_000_000
    assert settings("max_time=2h").steps is None
    assert settings("steps=5k max_time=1m").steps == 5000


def test_presets_follow_the_observations():
    assert (settings().network.name, settings().network.hidden) == ("mlp", [64, 64])
    pixels = ["pixels", "discrete", "atari"]
    assert settings("", pixels).network.name == "small-cnn"
    assert settings("network=nature-cnn", pixels).network.hidden == [512]
    assert settings("", pixels).env.clip_rewards


def test_dqn_looks_further_ahead_without_a_replay():
    assert [settings(f"algo=dqn {r}").algo.n_step for r in ("", "replay=none")] == [12, 16]


def test_environments_are_spread_over_the_workers():
    assert [settings(f"workers={n}").envs_per_worker for n in (1, 8, 100)] == [16, 8, 1]


@pytest.mark.parametrize("algo", presets())
def test_complete_settings_resolve_to_themselves(algo):
    traits = ["vector", presets()[algo].actions[0]]
    first = settings(f"algo={algo} max_time=1m", traits)
    assert resolve.resolve(first.model_dump(), traits) == first


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("algo=a3d", "unknown algorithm 'a3d'.*Did you mean 'a3c'"),
        ("optimizer.learning_rat=1", "Did you mean 'optimizer.learning_rate'"),
        ("optimiser.learning_rate=1", "Did you mean 'optimizer.learning_rate'"),
        ("gamma=0.9", "Did you mean 'algo.gamma'"),
        ("zzz=1", "unknown setting 'zzz'. Run asyncrl-train --list-settings"),
        ("algo.n_step=2", "setting of dqn, apex, ddpg, td3, sac, not of a3c"),
        ("replay=uniform", "a3c cannot learn from a replay.*dqn"),
        ("algo=dqn replay=prioritised", "Did you mean 'prioritized'"),
        ("algo.gamma=1.5", "algo.gamma is 1.5: should be less than or equal to 1"),
        ("algo.gamma=.nan", "algo.gamma is nan"),
        ("workers=0", "workers is 0"),
        ("workers=true", "should be a number"),
        ("steps=-5", "steps is -5"),
        ("max_time=0s", "max_time"),
        ("network.hidden=[64,0]", "network.hidden.1 is 0"),
        ("network=nature-cnn", "needs images"),
        ("network.motion_gain=6 env.frame_stack=4", "motion_gain needs Atari, or images"),
        ("topology=central", "a3c does not run in the central topology: unlike impala"),
        ("algo=apex topology=workers", "apex does not run in the workers topology: its replay"),
        ("algo=apex replay=uniform", "apex needs a prioritized replay.*dqn"),
        ("algo=sac", "sac needs continuous actions.*a3c, dqn, acer, impala, ppo, apex.$"),
        ("algo=dqn replay.actor_priorities=true", "needs --replay prioritized"),
        ("algo=acer replay.prefill=random", "acer learns from each new rollout"),
        ("optimizer.schedule=exponential optimizer.final_fraction=0", "^optimizer: an exponential"),
        ("algo=dqn algo.exploration_schedule=exponential algo.epsilon_end=0", "^algo: .* ε to or"),
        ("resources.learner_device=cuda", "should be cpu, gpu or"),
        ("algo=acer resources.learner_device=gpu", "need --topology central"),
        ("algo=dqn replay=none replay.prefill=random", "needs a replay"),
        (
            "algo=dqn algo.exploration_schedule=exponential network.noisy=factorised "
            "algo.epsilon_spread=0.1",
            "ε to or from 0",
        ),
        ("seed", "KEY=VALUE"),
    ],
)
def test_bad_settings(assignments, message):
    with pytest.raises(InputError, match=message) as caught:
        settings(assignments)
    assert "\n" not in str(caught.value)


def test_dqn_refuses_continuous_actions():
    with pytest.raises(InputError, match=r"needs discrete actions.*a3c"):
        settings("algo=dqn", ["vector", "continuous"])


@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac"])
def test_actions_that_cannot_be_scaled_are_refused(algo):
    with pytest.raises(InputError, match=r"of E lacks a bound.*a3c, impala, ppo\.$"):
        settings(f"algo={algo}", ["vector", "continuous", "unbounded"])


def test_ddpg_is_td3_with_three_things_off():
    ddpg, td3 = (settings(f"algo={a}", ["vector", "continuous"]).algo for a in ("ddpg", "td3"))
    assert [(a.critics, a.policy_delay, a.smoothing) for a in (ddpg, td3)] == [
        (1, 1, 0),
        (2, 2, 0.2),
    ]


def test_an_environment_is_required():
    with pytest.raises(InputError, match="--env"):
        resolve.check({})


@pytest.mark.parametrize(
    ("given", "length", "queue"),
    [
        ("workers=2", 64, 2),
        ("workers=32", 64, 32),
        ("workers=8 envs_per_worker=16", 32, 4),
        ("workers=64 envs_per_worker=16", 16, 8),
        ("workers=64 envs_per_worker=16 algo.rollout_length=50 queue_size=1", 50, 1),
    ],
)
def test_ppos_rollouts_and_queue_follow_its_batch(given, length, queue):
    found = settings(f"algo=ppo {given}")
    assert (found.algo.rollout_length, found.queue_size) == (length, queue)


@pytest.mark.parametrize(
    ("traits", "estimates", "gamma"),
    [("vector discrete", 1, 0.99), ("vector continuous", 5, 0.995), ("pixels continuous", 1, 0.99)],
)
def test_ppo_has_its_own_returns_for_continuous_actions_on_vectors(traits, estimates, gamma):
    algo = settings("algo=ppo", traits.split()).algo
    assert (algo.advantage_estimates, algo.gamma) == (estimates, gamma)


@pytest.mark.parametrize("algo", ["dqn", "apex"])
def test_q_learning_on_vectors_keeps_its_early_failures(algo):
    found = settings(f"algo={algo}", ["vector", "discrete"])
    assert found.replay.capacity == 1_000_000
    assert (found.network.layer_norm, found.optimizer.beta1) == (True, 0.9)


def test_q_learning_without_a_replay_has_stale_gradients_and_so_no_momentum():
    found = settings("algo=dqn replay=none", ["vector", "discrete"])
    assert (found.network.layer_norm, found.optimizer.beta1) == (False, 0)


@pytest.mark.parametrize(
    ("given", "kind", "topology"),
    [
        ("algo=dqn", "vector", "central"),
        ("algo=dqn replay=none", "vector", "workers"),
        ("algo=impala", "vector", "workers"),
        ("algo=impala", "pixels", "central"),
    ],
)
def test_the_default_topology_is_the_faster_one(given, kind, topology):
    assert settings(given, [kind, "discrete"]).topology == topology
