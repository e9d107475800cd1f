"""Every table of scores in the manual, and the runs behind each row."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import capabilities
import score_runs
from harness import ROOT
from score_runs import TOYS

SCORES = {"steps": "steps", "score": "score of each seed"}
SUMMARY = SCORES | {"median": "median", "worst": "worst"}


class Case(NamedTuple):
    problem: str
    method: str
    limit: str
    """A time such as 3m, or a number of steps such as 300k or 1M."""
    measure: Callable
    target: float | None = None
    """For the median of the seeds."""
    seeds: int = 3
    in_every_seed: bool = False
    judged: str = "score"
    """The part of a result that the target is for."""


class Table(NamedTuple):
    name: str
    """The page has the line <!-- scores: NAME --> above the table."""
    page: str
    cases: list[Case]
    columns: dict[str, str] = SCORES
    """The heading for each part of a result."""
    curves_over: str | None = None
    """If it is steps or minutes, the curves are drawn in docs/images/NAME.png."""

    @property
    def named_cases(self):
        return {f"{self.name}/{x.problem}/{x.method}".replace(" ", "-"): x for x in self.cases}


def case(problem, method, limit, flags, target=None, run=score_runs.scored, **more):
    flags += f" {'--max-time' if limit.endswith('m') else '--steps'} {limit}" * bool(limit)
    return Case(problem, method, limit, partial(run, flags), target, **more)


def plain(env, algo, limit, target=None, flags="", **more):
    problem = env.rpartition(":")[2].partition("-")[0]
    return case(problem, algo, limit, f"--env {env} --algo {algo} {flags}", target, **more)


def episodes(count, **options):
    return partial(score_runs.scored, episodes=count, **options)


def untuned_in_minutes():
    for env, target, is_continuous in [
        ("CartPole-v1", 475, False),
        ("Pendulum-v1", -170, True),
        ("MountainCar-v0", -120, False),
        ("LunarLander-v3", 230, False),
        ("Acrobot-v1", -85, False),
        ("MountainCarContinuous-v0", 90, True),
        ("LunarLanderContinuous-v3", 240, True),
        ("business:Inventory", 83_828, True),
        ("business:Battery", 4038, True),
    ]:
        yield (auto := plain(env, "auto", "3m", target))
        if env.startswith("business:"):
            yield plain(env, "a3c", "5m", round(0.9 * target))
        for algo in ["PPO", "SAC"][: 1 + is_continuous]:
            measure = partial(score_runs.untuned_peer, env, algo, "3m")
            yield Case(auto.problem, f"SB3 {algo}", "3m", measure)


def untuned_in_other_units():
    for base, steps, algos in [
        ("CartPole", "300k", "a3c ppo impala acer dqn apex"),
        ("Pendulum", "300k", "ppo"),
        ("Pendulum", "15k", "ddpg td3 sac"),
    ]:
        for algo in algos.split():
            run = partial(score_runs.in_all_units, base)
            yield case(base, algo, steps, f"--algo {algo}", run=run)


def with_eight_workers():
    options = {"run": score_runs.best_and_last, "seeds": 5, "in_every_seed": True}
    for env, target, steps, algos in [
        ("CartPole", 475, "500k", "a3c ppo impala acer dqn apex"),
        ("Pendulum", -200, "30k", "ddpg td3 sac"),
    ]:
        for algo in algos.split():
            yield plain(env, algo, steps, target, "--workers 8", **options)


def variants():
    for method, flags in [
        ("dqn without replay", "--replay none"),
        ("dqn prioritized", "--replay prioritized"),
        ("dqn with NoisyNet", "--set network.noisy=factorised"),
    ]:
        flags = f"--env CartPole --algo dqn --workers 2 {flags}"
        yield case("CartPole", method, "300k", flags, 475, episodes(20))
    for algo in ("a3c", "acer", "impala", "ppo", "dqn"):
        flags = "--workers 2 --stop-at-return -88"
        yield plain("Acrobot", algo, "500k", -100, flags, run=episodes(20))
    for algo, steps in (("a3c", "2M"), ("impala", "1M")):
        yield plain("Pendulum", algo, steps, -250, "--workers 2", run=episodes(20))


def examples():
    for name, method, flags, target in [
        ("hidden_velocity", "ppo with an LSTM", "--lstm", 400),
        ("hidden_velocity", "ppo", "", None),
        ("arm", "td3", "", 0.9),
        ("treasure", "dqn", "", 0),
        ("knapsack", "ppo", "", 2.2),
        ("spread", "ppo with one policy", "", -23),
        ("spread", "ppo with a policy each", "--set env.policies=each", -23),
        ("door_key", "ppo", "", 0.8),
        ("repeat_previous", "ppo", "", 0.8),
        ("awr", "a custom algorithm", "", 400),
    ]:
        flags = f"--config {ROOT / 'examples' / name}.yaml --workers 2 {flags}"
        yield case(name, method, "", flags, target, score_runs.beside_random_play)


LAST = episodes(100, checkpoint="saved_model.h5")
MAZE = "gymnasium_robotics:PointMaze_UMaze-v3"
SUCCEEDS = {"run": LAST, "judged": "success"}
GOALS = [
    plain("bits:Bits", "auto", "3m", 0.95, "--steps 200k", **SUCCEEDS),
    case("Bits", "dqn without hindsight", "3m", "--env bits:Bits --algo dqn", **SUCCEEDS),
    plain("arm:GoalArm", "auto", "10k", 0.9, "--set env.max_episode_steps=50", **SUCCEEDS),
    plain(MAZE, "auto", "30k", 0.9, **SUCCEEDS),
]
MIXED = [
    *(
        plain("tests.support.own_envs:Dose", algo, "200k", 9.5, run=LAST)
        for algo in ("a3c", "ppo", "impala")
    ),
    plain("suppliers:Shop", "auto", "600k", 89_670, run=LAST),
]
NETWORKS = [
    Case("Signs", "ppo with a frozen trunk", "6k", capabilities.frozen_trunk, 8),
    *(
        Case("CartPole", f"{algo} with batch normalization", "400k", measure, 475)
        for algo in ("ppo", "a3c")
        for measure in [partial(capabilities.batch_normalization, algo)]
    ),
]
RESUMING = [
    case("Pendulum", "sac", "14k", "--env Pendulum --algo sac", -200, LAST),
    Case("Pendulum", "sac stopped halfway", "14k", capabilities.stopped_halfway, -200),
]
SAVING = [Case("Breakout", "dqn", "220k", capabilities.cost_of_saving, 0.95, judged="ratio")]

ZOO_PPO = {  # The settings of RL Baselines3 Zoo.
    "algo": "PPO",
    "envs": 8,
    "steps": 10**7,
    "settings": {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "ent_coef": 0.01},
    "falling": {"learning_rate": 2.5e-4, "clip_range": 0.1},
    "threads": 2,
    "subprocesses": True,
}
APPO = {
    "flags": "--algo APPO --summaries_use_frameskip False",  # It counts steps, not frames.
    "processes": "--num_workers 1 --env_agents 8 --serial_mode True --async_rl False",
}
"""Its script for Atari has its published settings as defaults. On two cores, one process is faster
than two workers beside a learner."""


def atari():
    once = {"run": score_runs.atari, "seeds": 1}
    yield plain("Breakout", "auto", "60m", 300, run=score_runs.atari)
    yield plain("Breakout", "a3c", "30m", 60, "--workers 8", **once)
    for algo in ("acer", "impala", "dqn", "apex"):
        yield plain("Breakout", algo, "20m", **once)
    yield plain("Pong", "auto", "15m", 18, run=score_runs.atari)
    for game in ("Seaquest", "BeamRider"):
        yield plain(game, "auto", "20m", **once)
        flags = f"--env {game} --algo auto --set network.motion_gain=null"
        yield case(game, "auto without motion gain", "20m", flags, **once)
        for name, peer, job in (("SB3 PPO", "sb3", ZOO_PPO), ("SF APPO", "sample_factory", APPO)):
            measure = partial(score_runs.peer_on_atari, peer, job | {"env": game}, "20m")
            yield Case(game, name, "20m", measure, seeds=1)


MUJOCO = [
    plain(f"{name}-v5", algo, steps, target, run=episodes(20))
    for name, algo, steps, target in [
        ("HalfCheetah", "ppo", "1M", 4000),
        ("Hopper", "ppo", "1M", 2400),
        ("Walker2d", "ppo", "1M", 3000),
        ("Ant", "ppo", "1M", 2500),
        ("HalfCheetah", "sac", "100k", 5500),
        ("Hopper", "sac", "100k", 1100),
    ]
]
SPACES = [
    plain(f"{TOYS}:{name}", algo, "500k", 9.5, run=episodes(1))
    for name in ("PriceTable", "ColourAndDepth", "MinimumOrder", "normalized_gauge")
    for algo in ("a3c", "auto")
]
TABLES = [
    Table("untuned-minutes", "untuned.md", [*untuned_in_minutes()], SUMMARY),
    Table("untuned-mujoco", "untuned.md", MUJOCO, SUMMARY),
    Table("untuned-spaces", "untuned.md", SPACES, SUMMARY),
    Table(
        "untuned-units",
        "untuned.md",
        [*untuned_in_other_units()],
        {
            "score": "plain",
            "LargeRewards": "rewards × 1000",
            "SmallRewards": "rewards × 0.001",
            "OtherObservations": "observations scaled and shifted",
            "ConstantFeatures": "8 constant features",
            "LargeActions": "actions × 500",
        },
    ),
    Table(
        "algorithms",
        "benchmarks.md",
        [*with_eight_workers()],
        {"score": "best checkpoint of each seed", "last": "last checkpoint"},
        curves_over="steps",
    ),
    Table("variants", "benchmarks.md", [*variants()]),
    Table("examples", "benchmarks.md", [*examples()], SCORES | {"random": "random play"}),
    Table("mixed", "benchmarks.md", MIXED),
    Table("networks", "benchmarks.md", NETWORKS),
    Table(
        "goals",
        "benchmarks.md",
        GOALS,
        {"steps": "steps", "seconds": "seconds", "success": "success rate of each seed"},
    ),
    Table("resuming", "benchmarks.md", RESUMING),
    Table(
        "saving",
        "benchmarks.md",
        SAVING,
        {
            "ratio": "speed with saving over speed without",
            "share": "share of the learner's time",
            "more_memory": "more memory, MB",
            "disk": "disk, MB",
        },
    ),
    Table(
        "atari",
        "benchmarks.md",
        [*atari()],
        {
            **SCORES,
            "early": "score within 2.5M steps",
            "training": "last 100 training games",
            "random": "random play",
        },
        curves_over="minutes",
    ),
]
