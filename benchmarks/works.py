"""What is raced: each work's settings for asyncrl, and the same work in each peer's own terms."""

from typing import NamedTuple


class Rival(NamedTuple):
    name: str
    peer: str
    job: dict
    setups: list
    """Ways to use the cores. Each is tried once, and the fastest is raced."""
    target: float | None
    """How many times faster asyncrl should be."""


class Work(NamedTuple):
    title: str
    env: str
    more_flags: str
    rivals: list
    envs_per_worker: int | None = 16
    """None leaves it to the preset."""
    warm_up: float = 3
    seconds: float = 10
    goal: float | None = None
    """With one, the race is for the time to this score, and else for steps a second."""

    @property
    def flags(self):
        envs = f"--envs-per-worker {self.envs_per_worker}" if self.envs_per_worker else ""
        return f"--env {self.env} --workers 2 {envs} {self.more_flags}"


THREADS = [{"threads": 1}, {"threads": 2}]
THREADS_OR_PROCESSES = [*THREADS, {"threads": 2, "subprocesses": True}]
COMPILING = 9
"""A warm-up in which asyncrl and SBX compile their updates."""
AS_IN_THE_PAPERS = (
    "--set env.frame_size=84 --set network.motion_gain=null --set network.layer_norm=false"
)
"""Atari's frames and networks as the peers have them."""
SMALL = {"policy_kwargs": {"net_arch": [64, 64]}}


def sb3(algo, env, envs, settings, target, setups=THREADS, note="", **more):
    job = {"algo": algo, "env": env, "envs": envs, "settings": settings, **more}
    return Rival(f"Stable-Baselines3 {algo}{note}", "sb3", job, setups, target)


def sb3_and_sbx(algo, env, envs, settings, targets, setups):
    first = sb3(algo, env, envs, settings, targets[0], setups)
    own = [setup for setup in setups if setup["threads"] == 2]  # JAX takes every core by itself.
    return [first, Rival(f"SBX {algo}", "sbx", first.job, own, targets[1])]


def ppo_on(title, env):
    """The same work as the peers do, whose default networks are those of our preset."""
    settings = {"n_steps": 64, "n_epochs": 10, "batch_size": 128}
    rivals = sb3_and_sbx("PPO", env, 32, settings, (3.5, 3.5), THREADS_OR_PROCESSES)
    flags = "--algo ppo --set algo.advantage_estimates=1"  # The peers estimate once.
    return Work(f"PPO, {title}", env, flags, rivals, warm_up=COMPILING, seconds=12)


def sample_factory(env, flags, processes, target):
    setups = [{"processes": each} for each in processes]
    return Rival("Sample Factory", "sample_factory", {"env": env, "flags": flags}, setups, target)


def rllib(algo, envs, settings, model, runners, target, **more):
    job = {"algo": algo, "env": "CartPole-v1", "envs": envs, "settings": settings, "model": model}
    return Rival(f"RLlib {algo}", "rllib", job | more, [{"runners": n} for n in runners], target)


# An update of A3C takes one worker's rollout. A2C makes as many with 16 environments, and half as
# many with all 32.
HALF = ", half the updates"
ONE_PASS = "--num_epochs 1 --num_batches_per_epoch 1 --use_rnn False --normalize_input False"
ONE_PASS += " --normalize_returns False --summaries_use_frameskip False"
PLAIN_DQN = (
    "--algo dqn --set algo.dueling=false --set algo.double=false "
    "--set algo.n_step=1 --set env.normalize_observations=false --set replay.batch_size=128 "
    "--set replay.ratio=8 --set network.layer_norm=false"
)
SB3_DQN = sb3(
    "DQN",
    "CartPole-v1",
    32,
    {"train_freq": 16, "gradient_steps": 32, "batch_size": 128, **SMALL},
    3,
)
IMPALA = "--algo impala --set algo.rollout_length=16"
SAMPLE_FACTORY_IMPALA = sample_factory(
    "CartPole-v1",
    # With V-trace, which is more work, its summaries crash.
    f"{ONE_PASS} --with_vtrace False --rollout 16 --recurrence 1 --batch_size 256 "
    "--encoder_mlp_layers 64 64 --nonlinearity tanh --actor_critic_share_weights False",
    [
        "--num_workers 2 --num_envs_per_worker 16",
        "--num_workers 1 --num_envs_per_worker 32",
        "--num_workers 1 --num_envs_per_worker 32 --worker_num_splits 1 --serial_mode True",
    ],
    5,
)

WORKS = {
    "a3c-cartpole": Work(
        "A3C, CartPole",
        "CartPole",
        "--set algo.rollout_length=16",
        [
            sb3("A2C", "CartPole-v1", 16, {"n_steps": 16}, 5),
            sb3("A2C", "CartPole-v1", 32, {"n_steps": 16}, None, note=HALF),
        ],
    ),
    "impala-cartpole": Work(
        "IMPALA, CartPole, central learner",
        "CartPole",
        f"{IMPALA} --topology central",
        [
            rllib(
                "IMPALA",
                32,
                {"train_batch_size_per_learner": 256},
                {"fcnet_hiddens": [64, 64], "vf_share_layers": False},
                [1, 2],
                5,
                rollout=16,
            ),
            SAMPLE_FACTORY_IMPALA,
        ],
    ),
    "impala-workers-cartpole": Work(
        "IMPALA, CartPole, workers learn",
        "CartPole",
        IMPALA,
        [SAMPLE_FACTORY_IMPALA],
    ),
    "a3c-breakout": Work(
        "A3C, Breakout",
        "Breakout",
        f"{AS_IN_THE_PAPERS} --network nature-cnn --set algo.rollout_length=20",
        [
            sb3("A2C", "Breakout", 16, {"n_steps": 20}, 2.2, THREADS_OR_PROCESSES),
            sample_factory(
                "Breakout",
                f"{ONE_PASS} --rollout 20 --batch_size 320",
                ["--num_workers 2 --env_agents 16", "--num_workers 1 --env_agents 32"],
                1.4,
            ),
        ],
        seconds=20,
    ),
    "ppo-cartpole": Work(
        "PPO, CartPole",
        "CartPole",
        "--algo ppo --set algo.rollout_length=64 --set algo.batch_size=1024 --set algo.epochs=4 "
        "--set algo.minibatches=4",
        [sb3("PPO", "CartPole-v1", 32, {"n_steps": 64, "n_epochs": 4, "batch_size": 256}, 2)],
    ),
    "ppo-inventory": ppo_on("Inventory", "business:Inventory"),
    "ppo-halfcheetah": ppo_on("HalfCheetah", "HalfCheetah-v5"),
    "dqn-cartpole": Work(
        "DQN, CartPole, central learner", "CartPole", PLAIN_DQN, [SB3_DQN], warm_up=COMPILING
    ),
    "dqn-workers-cartpole": Work(
        "DQN, CartPole, workers learn",
        "CartPole",
        f"{PLAIN_DQN} --topology workers",
        [SB3_DQN._replace(target=None)],
    ),
    "sac-halfcheetah": Work(
        "SAC, HalfCheetah",
        "HalfCheetah-v5",
        "--algo sac --set replay.warmup=200 --set replay.batch_size=256 --set replay.ratio=256",
        sb3_and_sbx(
            "SAC",
            "HalfCheetah-v5",
            8,
            {"train_freq": 8, "gradient_steps": 64, "batch_size": 256, "learning_starts": 200},
            (2, 1.4),
            THREADS,
        ),
        envs_per_worker=4,
        warm_up=COMPILING,
        seconds=12,
    ),
    "sac-pendulum": Work(
        "SAC, Pendulum",
        "Pendulum",
        "--algo sac --set network.hidden=[64,64] --set algo.n_step=3 --set replay.warmup=2000 "
        "--set replay.batch_size=128 --set replay.ratio=64",
        [
            sb3(
                "SAC",
                "Pendulum-v1",
                8,
                {"train_freq": 8, "gradient_steps": 32, "batch_size": 128, **SMALL},
                2,
            )
        ],
        envs_per_worker=4,
    ),
    # The peers' settings are those of RL Baselines3 Zoo and of their own CartPole examples.
    "cartpole-475": Work(
        "CartPole to 475",
        "CartPole",
        "--steps 1M",
        [
            sb3(
                "PPO",
                "CartPole-v1",
                8,
                {
                    "n_steps": 32,
                    "batch_size": 256,
                    "gae_lambda": 0.8,
                    "gamma": 0.98,
                    "n_epochs": 20,
                },
                2,
                falling={"learning_rate": 1e-3, "clip_range": 0.2},
                steps=100_000,
            ),
            rllib(
                "PPO",
                2,
                {"lr": 3e-4, "num_epochs": 6, "vf_loss_coeff": 0.01},
                {"fcnet_hiddens": [32], "fcnet_activation": "linear", "vf_share_layers": True},
                [2],
                2,
            ),
            sample_factory(
                "CartPole-v1",
                "--use_rnn False --recurrence 1 --with_vtrace False --batch_size 512 "
                "--reward_scale 0.1 --num_envs_per_worker 20 --policy_workers_per_policy 2",
                ["--num_workers 2"],
                2,
            ),
        ],
        envs_per_worker=None,
        seconds=40,
        goal=475,
    ),
}
