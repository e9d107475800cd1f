"""The settings that every algorithm has: each one's type, range, default and help line."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SerializeAsAny,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from asyncrl.config.units import parse_count, parse_duration
from asyncrl.imports import is_path

WAIT_TIMEOUT = 600.0
PS_THREADS = 2
POLICY_NAME = r"[\w-]+"
CNNS = ("small-cnn", "nature-cnn", "impala-cnn")


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _device(name: str) -> str:
    if not re.fullmatch(r"[cg]pu(:\d\d?)?", name.lower(), re.ASCII):
        raise ValueError("should be cpu, gpu or a numbered one such as gpu:1")
    return name.lower()


def _storable(kwargs: dict[str, JsonValue]) -> dict[str, JsonValue]:
    json.dumps(kwargs, allow_nan=False)
    return kwargs


def one_of(*names: str) -> AfterValidator:
    """These built-in names, or the import path of the user's own."""

    def check(name: str) -> str:
        if name in names or is_path(name):
            return name
        listed = ", ".join(map(repr, names)) + " or " * bool(names)
        raise PydanticKnownError("literal_error", {"expected": f"{listed}a module:name"})

    return AfterValidator(check)


_Number = BeforeValidator(_not_boolean)
# Counters on the parameter server are float64, which is exact up to 2**53.
Integer = Annotated[int, Field(le=10**15), BeforeValidator(parse_count), _Number]
Real = Annotated[float, _Number]
Fraction = Annotated[float, Field(ge=0, le=1), _Number]
Seconds = Annotated[float, Field(gt=0, le=1e9), BeforeValidator(parse_duration), _Number]
Shape = Literal["linear", "exponential", "stepwise", "constant"]
Images = Literal["auto", "pictures", "grids", "none"]
UnboundedActions = Literal["exponential", "linear"]
PolicyKind = Literal["softmax", "gaussian", "greedy"]
Device = Annotated[str, AfterValidator(_device)]
Kwargs = Annotated[dict[str, JsonValue], AfterValidator(_storable)]
ImportPath = Annotated[str, one_of()]


def check_ends(shape: Shape, start: float, end: float, what: str) -> None:
    if shape == "exponential" and start != end and not (start and end):
        raise ValueError(f"an exponential schedule cannot take {what} to or from 0")


def setting(default: Any, help: str, **limits: Any) -> Any:
    """A field with its default, its help line and its range."""
    return Field(default, description=help, **limits)


class Section(BaseModel):
    """A group of settings. It is immutable and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Wrapper(Section):
    name: ImportPath
    kwargs: Kwargs = {}

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, given: object) -> object:
        return {"name": given} if isinstance(given, str) else given


class EnvSettings(Section):
    name: str = setting(..., "as for --env")
    kwargs: Kwargs = setting({}, "kwargs.NAME is passed to the environment")
    wrappers: list[Wrapper] = setting(
        [], "innermost first: each a module:name, or a {name, kwargs}", max_length=64
    )
    python: str | None = setting(None, "as for --env-python", min_length=1)
    frame_stack: Integer = setting(1, "observations that the network sees at once", ge=1, le=256)
    action_repeat: Integer = setting(1, "environment steps for each action", ge=1, le=10_000)
    action_mask: Literal["auto", "observation", "info", "none"] = setting(
        "auto", "where the key action_mask says which actions are legal"
    )
    policies: Any = setting(None, "several agents: shared, each, or {agent or pattern: policy}")
    images: Images = setting(
        "auto", "How to read arrays that are shaped like images: auto, pictures, grids or none."
    )
    unbounded_actions: UnboundedActions = setting(
        "exponential", "How an action that lacks a bound grows: exponential or linear."
    )
    normalize_observations: bool = setting(
        False, "Standardize each observed number by its running mean and deviation."
    )
    clip_observations: bool = setting(
        False, "Clip standardized numbers at 10 deviations, instead of compressing them."
    )
    normalize_rewards: bool = setting(
        False, "Divide the rewards by the running deviation of the discounted return."
    )
    max_episode_steps: Integer | None = setting(
        None, "cut episodes off here, in place of the registered limit", ge=1, le=10**8
    )
    reward_scale: Real = setting(
        1.0, "A fixed factor on the learner's rewards. Giving it turns normalize_rewards off.", gt=0
    )
    clip_rewards: bool = setting(False, "the learner sees rewards clipped to [-1, 1]")
    frame_size: Integer = setting(84, "side of Atari frames; larger pictures shrink", ge=8, le=512)
    frame_skip: Integer = setting(4, "Atari: frames for each action", ge=1, le=64)
    sticky_actions: Fraction | None = setting(
        None, "Atari: chance that a frame repeats the last action; by default the id's, or 0"
    )
    full_action_space: bool | None = setting(
        None, "Atari: all 18 actions; by default the id's choice, or the game's own set"
    )
    noop_max: Integer = setting(30, "Atari: most no-op frames before a game", ge=0, le=1000)
    end_on_life_loss: bool = setting(True, "Atari: the learner sees a lost life as an ending")

    @field_validator("policies")
    @classmethod
    def _is_rule(cls, rule: Any) -> Any:
        if isinstance(rule, dict):
            if not all(isinstance(x, str) and re.fullmatch(POLICY_NAME, x) for x in rule.values()):
                raise ValueError("a policy's name should be letters, digits, - and _")
            return {str(agent): policy for agent, policy in rule.items()}
        if rule not in (None, "shared", "each"):
            raise ValueError("should be shared, each, or a mapping from agents to policies")
        return rule

    def imports(self) -> list[str]:
        """The import paths and programs that building it follows."""
        named = [self.name] if is_path(self.name) else []
        return named + [wrapper.name for wrapper in self.wrappers] + [*filter(None, [self.python])]


class AlgoSettings(Section):
    """The part that all algorithms share. Each adds its own in `presets`."""

    name: str = setting(..., "the algorithm")
    like: str | None = setting(None, "for your own: the one whose preset it takes; its class says")
    kwargs: Kwargs = setting({}, "for your own: kwargs.NAME is passed to its configure()")
    gamma: Fraction = setting(0.99, "discount factor")
    rollout_length: Integer = setting(16, "steps of each environment in a rollout", ge=1, le=10**5)
    correlated_noise: bool = setting(
        False, "In some episodes, keep to a random direction for many steps, while that helps."
    )

    @property
    def family(self) -> str:
        """The name of its preset."""
        return self.like or self.name


class NetworkSettings(Section):
    name: Annotated[str, one_of("mlp", *CNNS)] = setting("mlp", "the torso")
    kwargs: Kwargs = setting({}, "kwargs.NAME is passed to your own builder")
    critic: ImportPath | None = setting(None, "a builder for the critic's torso alone")
    critic_kwargs: Kwargs = setting({}, "critic_kwargs.NAME is passed to that one")
    lstm: bool = setting(False, "as for --lstm")
    lstm_units: Integer = setting(64, "the width of that LSTM", ge=1, le=4096)
    hidden: list[Annotated[Integer, Field(ge=1, le=16384)]] | None = setting(
        None, "widths of the dense layers; by default the torso's own", max_length=32
    )
    activation: Literal["tanh", "relu", "elu"] = setting("tanh", "of the dense layers")
    shared: bool = setting(False, "policy and value use one torso")
    noisy: Literal["none", "independent", "factorised"] = setting(
        "none", "explore by learned noise on the dense layers' weights (NoisyNet)"
    )
    scale_observations: bool = setting(True, "map bounded vector observations to [-1, 1]")
    motion_gain: Real | None = setting(
        None, "show a built-in torso the changes between frames, this much amplified", gt=0, le=100
    )

    def imports(self) -> list[str]:
        return [name for name in (self.name, self.critic) if name and is_path(name)]


class OptimizerSettings(Section):
    name: Annotated[str, one_of("adam", "rmsprop")] = setting("adam", "or rmsprop, or your own")
    kwargs: Kwargs = setting({}, "kwargs.NAME is passed to your own")
    learning_rate: Real = setting(1e-3, "step size at the start", ge=0, le=10)
    schedule: Shape = setting("linear", "of the step size over the budget")
    final_fraction: Fraction = setting(0.05, "share of the step size left when the budget ends")
    beta1: Real = setting(0.0, "momentum; it makes stale gradients more harmful", ge=0, le=0.9999)
    beta2: Real = setting(0.999, "decay of the mean squared gradient", ge=0, le=0.999999)
    epsilon: Real = setting(1e-5, "added to the root mean square", ge=1e-16, le=1e3)
    max_grad_norm: Real | None = setting(0.5, "clip each gradient to this norm", gt=0)
    staleness_tolerance: Real | None = setting(
        8.0, "a gradient more updates old than this takes a step that much smaller", ge=1
    )

    @model_validator(mode="after")
    def _schedule_fits(self) -> "OptimizerSettings":
        check_ends(self.schedule, 1, self.final_fraction, "the step size")
        return self


class ReplaySettings(Section):
    name: Annotated[str, one_of("none", "uniform", "prioritized")] = setting(
        "none", "each worker's, or the learner's"
    )
    kwargs: Kwargs = setting({}, "kwargs.NAME is passed to your own")
    capacity: Integer = setting(100_000, "transitions in the run, split over the workers", ge=1)
    warmup: Integer = setting(2000, "transitions before replaying, split over the workers", ge=0)
    batch_size: Integer = setting(128, "transitions in an update", ge=1, le=10**6)
    ratio: Real = setting(8.0, "transitions replayed for each new one", gt=0, le=10**4)
    alpha: Fraction = setting(0.6, "prioritized: exponent on the priorities")
    beta: Fraction = setting(0.4, "prioritized: exponent on the weights; it rises to 1")
    beta_schedule: Shape = setting("linear", "prioritized: of that exponent over the budget")
    actor_priorities: bool = setting(False, "prioritized: new transitions get their own errors")
    prefill: Literal["policy", "random"] = setting("policy", "the actions of the first warm-up")

    @model_validator(mode="after")
    def _schedule_fits(self) -> "ReplaySettings":
        check_ends(self.beta_schedule, self.beta, 1, "beta")
        return self


class ResourceSettings(Section):
    worker_device: Device = setting("cpu", "cpu, gpu:N, or gpu to spread the workers over them")
    learner_device: Device = setting("cpu", "cpu, gpu or gpu:N")
    worker_threads: Integer = setting(1, "compute threads of each worker", ge=1, le=1024)
    learner_threads: Integer | None = setting(
        None, "by default 1, and for convolutions up to 4 of its cores", ge=1, le=1024
    )
    convolutions: bool | None = setting(
        None, "use the kernels that suit convolutions; by default where there are images"
    )
    bfloat16: bool = setting(False, "train convolutions in it, on a processor that has it")
    ps_threads: Integer = setting(PS_THREADS, "pushes that a ps applies at once", ge=1, le=1024)


class EvaluationSettings(Section):
    every: Seconds | None = setting(None, "play the current weights after this much training")
    episodes: Integer = setting(10, "in each evaluation", ge=1)
    seed: Integer | None = setting(None, "of those episodes; by default from the run's", ge=0)
    max_episode_steps: Integer | None = setting(None, "cut them off here", ge=1, le=10**8)
    policy: PolicyKind | None = setting(None, "as for asyncrl-eval")
    epsilon: Fraction | None = setting(None, "as for asyncrl-eval")
    render: bool = setting(False, "show the first episode in a window, or else film it")
    video: bool = setting(False, "film the first episode into the run directory")


class Settings(Section):
    """Everything that defines a run."""

    env: EnvSettings
    algo: SerializeAsAny[AlgoSettings]
    network: NetworkSettings = NetworkSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    replay: ReplaySettings = ReplaySettings()
    resources: ResourceSettings = ResourceSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    topology: Literal["workers", "central"] = setting(
        "workers", "each worker learns, or one learner"
    )
    queue_size: Integer = setting(
        2, "central: actors wait while this many rollouts do", ge=1, le=1024
    )
    workers: Integer = setting(1, "worker processes", ge=1, le=1024)
    envs_per_worker: Integer = setting(1, "environments that a worker steps", ge=1, le=4096)
    steps: Integer | None = setting(None, "stop after this many steps over all workers", ge=1)
    max_time: Seconds | None = setting(None, "stop after this much training time")
    max_episodes: Integer | None = setting(None, "stop after this many episodes", ge=1)
    stop_at_return: Real | None = setting(None, "stop at this mean score")
    seed: Integer = setting(0, "every worker and environment derives its stream from it", ge=0)
    env_seed: Integer | None = setting(None, "the environments' own; by default the seed", ge=0)
    repeatable: bool = setting(False, "as for --repeatable")
    schedule_stages: Integer = setting(4, "levels of a stepwise schedule", ge=2)
    save_every: Seconds = setting(60.0, "time between checkpoints")
    keep_checkpoints: Integer = setting(0, "how many of the latest stay, under their steps", ge=0)
    best_episodes: Integer = setting(100, "episodes whose mean picks the best model", ge=1, le=100)
    stall_timeout: Seconds = setting(600.0, "fail when no worker has made progress for this long")
    hang_timeout: Seconds = setting(20.0, "restart a worker whose environment takes this long")
    wait_timeout: Seconds = setting(WAIT_TIMEOUT, "how long a task waits for a missing one")

    @property
    def central(self) -> bool:
        return self.topology == "central"

    @property
    def seed_of_envs(self) -> int:
        return self.seed if self.env_seed is None else self.env_seed

    @property
    def convolutions(self) -> bool:
        chosen = self.resources.convolutions
        return self.network.name in CNNS if chosen is None else chosen

    @property
    def burn_in(self) -> int:
        """How many steps of a replayed sequence come before those that are learned from."""
        replayed = self.network.lstm and self.replay.name != "none"
        return getattr(self.algo, "burn_in", 0) if replayed else 0

    def agent_imports(self) -> list[str]:
        """The import paths that building its networks follows."""
        return [self.algo.name] * is_path(self.algo.name) + self.network.imports()

    def training_imports(self) -> list[str]:
        """Those that only training follows."""
        names = (self.optimizer.name, self.replay.name, getattr(self.algo, "noise", ""))
        return [name for name in names if is_path(name)]
