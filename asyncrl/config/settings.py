"""The settings that every algorithm has: each one's type, range, default and help line."""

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

from asyncrl import timeouts
from asyncrl.config.units import parse_count, parse_duration
from asyncrl.imports import is_path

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


def one_of(*names: str) -> AfterValidator:
    """Allows these built-in names, and the import path of a custom part."""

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
Shape = Literal["linear", "late", "exponential", "stepwise", "constant"]
Images = Literal["auto", "pictures", "grids", "none"]
UnboundedActions = Literal["exponential", "linear"]
PolicyKind = Literal["softmax", "gaussian", "greedy"]
Device = Annotated[str, AfterValidator(_device)]
Kwargs = dict[str, JsonValue]
ImportPath = Annotated[str, one_of()]


def check_ends(shape: Shape, start: float, end: float, what: str) -> None:
    if shape == "exponential" and start != end and not (start and end):
        raise ValueError(f"an exponential schedule cannot take {what} to or from 0")


def setting(default: Any, **limits: Any) -> Any:
    """A field with its default and its range. The docstring below it is its help line."""
    return Field(default, **limits)


class Section(BaseModel):
    """A group of settings. It is immutable and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Wrapper(Section):
    name: ImportPath
    kwargs: Kwargs = {}

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, given: object) -> object:
        return {"name": given} if isinstance(given, str) else given


class EnvSettings(Section):
    name: str
    """The environment, as a Gymnasium id, an Atari game, module:name or unity:PATH."""
    kwargs: Kwargs = setting({})
    """Arguments for the environment. Set one as env.kwargs.NAME."""
    reset_options: Kwargs = setting({})
    """The options of every reset(). Set one as env.reset_options.NAME."""
    wrappers: list[Wrapper] = setting([], max_length=64)
    """Wrappers, innermost first. Each is a module:name, or a mapping with name and kwargs."""
    python: str | None = setting(None, min_length=1)
    """Another Python interpreter, in which the environments run."""
    isolate: bool | None = None
    """Step the copies side by side, each in its own process. Null decides by measuring them."""
    frame_stack: Integer = setting(1, ge=1, le=256)
    """The number of consecutive observations that the network sees at once."""
    action_repeat: Integer = setting(1, ge=1, le=10_000)
    """The number of environment steps for which each action is repeated."""
    action_mask: Literal["auto", "observation", "info", "none"] = "auto"
    """Where to find the action_mask of legal actions: auto, observation, info or none."""
    policies: Any = None
    """How several agents get policies: shared, each, or a mapping from agents to policies."""
    images: Images = "auto"
    """How to read arrays that are shaped like images: auto, pictures, grids or none."""
    unbounded_actions: UnboundedActions = "exponential"
    """How an action without a bound grows with the network's output: exponential or linear."""
    normalize_observations: bool = False
    """Standardize each observed number by its running mean and standard deviation."""
    clip_observations: bool = False
    """Clip standardized numbers at 10 standard deviations, instead of compressing them."""
    normalize_rewards: bool = False
    """Divide the rewards by the running standard deviation of the discounted return."""
    max_episode_steps: Integer | None = setting(None, ge=1, le=10**8)
    """Truncate episodes after this many steps, in place of the registered limit."""
    reward_scale: Real = setting(1.0, gt=0)
    """A fixed factor on the rewards that are learned from. It turns normalize_rewards off."""
    clip_rewards: bool = False
    """Clip the rewards that are learned from to [-1, 1]. Reported scores are not clipped."""
    frame_size: Integer = setting(84, ge=8, le=512)
    """The side of an Atari frame, in pixels. Larger pictures are shrunk to this size too."""
    frame_skip: Integer = setting(4, ge=1, le=64)
    """In Atari games, the number of frames for which each action is repeated."""
    sticky_actions: Fraction | None = None
    """In Atari games, the chance that a frame repeats the last action. Null follows the id."""
    full_action_space: bool | None = None
    """In Atari games, use all 18 actions instead of the game's own set. Null follows the id."""
    noop_max: Integer = setting(30, ge=0, le=1000)
    """In Atari games, the most frames without an action at the start of a game."""
    end_on_life_loss: bool = True
    """In Atari games, learn as if losing a life ended the episode."""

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
        """The import paths and programs that are used to build the environment."""
        named = [self.name] if is_path(self.name) else []
        return named + [wrapper.name for wrapper in self.wrappers] + [*filter(None, [self.python])]


class AlgoSettings(Section):
    """The settings that all algorithms share. Each algorithm's file adds its own."""

    name: str
    """The algorithm: a built-in name, auto, or module:Class for a custom one."""
    like: str | None = None
    """The built-in algorithm whose defaults a custom algorithm takes. Its class sets this."""
    kwargs: Kwargs = setting({})
    """Arguments for a custom algorithm's configure(). Set one as algo.kwargs.NAME."""
    gamma: Fraction = 0.99
    """The discount factor."""
    rollout_length: Integer = setting(16, ge=1, le=10**5)
    """The number of steps that each environment takes in one rollout."""
    correlated_noise: bool = False
    """Explore with noise that lasts many steps in some episodes, for as long as that helps."""

    @property
    def family(self) -> str:
        """The name of the algorithm's preset."""
        return self.like or self.name


class NetworkSettings(Section):
    name: Annotated[str, one_of("mlp", *CNNS)] = "mlp"
    """The network: mlp, small-cnn, nature-cnn, impala-cnn, or module:name for a custom one."""
    kwargs: Kwargs = setting({})
    """Arguments for a custom network's builder. Set one as network.kwargs.NAME."""
    critic: ImportPath | None = None
    """The module:name of a custom network for the critic alone."""
    critic_kwargs: Kwargs = setting({})
    """Arguments for the builder that network.critic names."""
    lstm: bool = False
    """Add an LSTM, so that the agent can remember earlier steps of the episode."""
    lstm_units: Integer = setting(64, ge=1, le=4096)
    """The width of the LSTM."""
    hidden: list[Annotated[Integer, Field(ge=1, le=16384)]] | None = setting(None, max_length=32)
    """The widths of the dense layers. Null gives those that suit network.name."""
    activation: Literal["tanh", "relu", "elu"] = "tanh"
    """The activation of the dense layers: tanh, relu or elu."""
    layer_norm: bool = False
    """Apply layer normalization in each layer of network.hidden, before its activation."""
    shared: bool = False
    """Let the policy and the value function share all layers but their last."""
    noisy: Literal["none", "independent", "factorised"] = "none"
    """Explore by learned noise on the weights (NoisyNet): none, independent or factorised."""
    scale_observations: bool = True
    """Map numbers that are not standardized to [-1, 1]. False also turns standardizing off."""
    motion_gain: Real | None = setting(None, gt=0, le=100)
    """Show a built-in network the differences between stacked frames, times this factor."""
    crop_pictures: bool = False
    """If a convolution's stride does not fit a picture, cut its edge off instead of padding it."""

    def imports(self) -> list[str]:
        return [name for name in (self.name, self.critic) if name and is_path(name)]


class OptimizerSettings(Section):
    name: Annotated[str, one_of("adam", "rmsprop")] = "adam"
    """The optimizer: adam, rmsprop, or module:name for a custom one."""
    kwargs: Kwargs = setting({})
    """Arguments for a custom optimizer. Set one as optimizer.kwargs.NAME."""
    learning_rate: Real = setting(1e-3, ge=0, le=10)
    """The learning rate at the start of the run."""
    schedule: Shape = "linear"
    """How the learning rate falls over the run: linear, late, exponential, stepwise or constant."""
    final_fraction: Fraction = 0.05
    """The learning rate at the end of the run, as a fraction of the first."""
    beta1: Real = setting(0.0, ge=0, le=0.9999)
    """The momentum. A higher value makes stale gradients more harmful."""
    beta2: Real = setting(0.999, ge=0, le=0.999999)
    """The decay rate of the mean squared gradient."""
    epsilon: Real = setting(1e-5, ge=1e-16, le=1e3)
    """A small number that is added to the gradient's root mean square before dividing by it."""
    max_grad_norm: Real | None = setting(0.5, gt=0)
    """Clip each gradient to this norm. Null turns clipping off."""
    staleness_tolerance: Real | None = setting(8.0, ge=1)
    """The age T, in updates, up to which gradients count fully. One of age N counts T / N."""
    local_updates: Integer | None = setting(None, ge=1, le=1000)
    """The most updates that a worker makes before it pushes their sum. Null adapts to the run."""

    @model_validator(mode="after")
    def _schedule_fits(self) -> "OptimizerSettings":
        check_ends(self.schedule, 1, self.final_fraction, "the learning rate")
        return self


class ReplaySettings(Section):
    name: Annotated[str, one_of("none", "uniform", "prioritized")] = "none"
    """The replay buffer: none, uniform, prioritized, or module:Class for a custom one."""
    kwargs: Kwargs = setting({})
    """Arguments for a custom replay. Set one as replay.kwargs.NAME."""
    capacity: Integer = setting(100_000, ge=1)
    """The number of transitions that the replays of all workers hold together."""
    warmup: Integer = setting(2000, ge=0)
    """The number of transitions, over all workers, to collect before any is replayed."""
    batch_size: Integer = setting(128, ge=1, le=10**6)
    """The number of transitions that are sampled for one update."""
    ratio: Real = setting(8.0, gt=0, le=10**4)
    """The number of transitions that are replayed for each new one."""
    alpha: Fraction = 0.6
    """In a prioritized replay, the exponent on the priorities."""
    beta: Fraction = 0.4
    """In a prioritized replay, the exponent on the importance weights. It rises to 1 from this."""
    beta_schedule: Shape = "linear"
    """How replay.beta rises over the run: linear, late, exponential, stepwise or constant."""
    actor_priorities: bool = False
    """Let workers compute the initial priorities of their transitions, as Ape-X does."""
    prefill: Literal["policy", "random"] = "policy"
    """Where the actions of the warm-up come from: policy or random."""
    save: bool = True
    """Keep the replay in the run directory, so that it survives a crash or a resume."""
    hindsight: bool = False
    """Also replay each step as if its goal had been one that its episode achieved later."""
    hindsight_goals: Integer = setting(4, ge=1, le=100)
    """With hindsight, the number of such goals for each step, beside the real one."""

    @model_validator(mode="after")
    def _schedule_fits(self) -> "ReplaySettings":
        check_ends(self.beta_schedule, self.beta, 1, "beta")
        return self


class ResourceSettings(Section):
    worker_device: Device = "cpu"
    """The workers' device: cpu, gpu:N, or gpu to spread the workers over all GPUs."""
    learner_device: Device = "cpu"
    """The central learner's device: cpu, gpu or gpu:N."""
    worker_threads: Integer = setting(1, ge=1, le=1024)
    """The number of compute threads in each worker."""
    learner_threads: Integer | None = setting(None, ge=1, le=1024)
    """The central learner's compute threads. Null gives 1, or up to 4 for convolutions."""
    convolutions: bool | None = None
    """Use the CPU kernels that suit convolutions. Null means true if there are images."""
    bfloat16: bool = False
    """Compute convolutions in bfloat16, if the processor has instructions for it."""
    ps_threads: Integer = setting(PS_THREADS, ge=1, le=1024)
    """The number of gradients that a parameter server can apply at the same time."""


class EvaluationSettings(Section):
    every: Seconds | None = None
    """Evaluate the current weights after each such stretch of training, such as 30s or 5m."""
    episodes: Integer = setting(10, ge=1)
    """The number of episodes in each evaluation."""
    seed: Integer | None = setting(None, ge=0)
    """The seed of the evaluation's episodes. Null derives it from the run's seed."""
    max_episode_steps: Integer | None = setting(None, ge=1, le=10**8)
    """Stop each episode of an evaluation after this many steps."""
    policy: PolicyKind | None = None
    """How to choose actions: softmax, gaussian or greedy. Null suits the algorithm."""
    epsilon: Fraction | None = None
    """The chance of a uniformly random action in an evaluation."""
    env: Kwargs = setting({})
    """Settings of env that differ in evaluations. Set one as evaluation.env.kwargs.NAME."""
    render: bool = False
    """Show each evaluation's first episode in a window. Without a display, record a video."""
    video: bool = False
    """Record a video of each evaluation's first episode in the run directory."""


class Settings(Section):
    """Everything that defines a run."""

    env: EnvSettings
    algo: SerializeAsAny[AlgoSettings]
    network: NetworkSettings = NetworkSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    replay: ReplaySettings = ReplaySettings()
    resources: ResourceSettings = ResourceSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    topology: Literal["workers", "central"] = "workers"
    """Who computes gradients. With workers, every worker does. With central, one learner does."""
    queue_size: Integer = setting(2, ge=1, le=1024)
    """The most rollouts in a central learner's queue. Workers pause while the queue is full."""
    workers: Integer = setting(1, ge=1, le=1024)
    """The number of worker processes. By default there is one for each usable core, up to 16."""
    envs_per_worker: Integer = setting(1, ge=1, le=4096)
    """The number of copies of the environment in each worker."""
    steps: Integer | None = setting(None, ge=1)
    """Stop after this many steps, counted over all workers."""
    max_time: Seconds | None = None
    """Stop after this much training time, such as 90s, 30m or 2h."""
    max_episodes: Integer | None = setting(None, ge=1)
    """Stop after this many episodes, counted over all workers."""
    stop_at_return: Real | None = None
    """Stop when the mean score of the last 100 episodes, or of an evaluation, reaches this."""
    seed: Integer = setting(0, ge=0)
    """The seed from which every worker and environment derives its random numbers."""
    env_seed: Integer | None = setting(None, ge=0)
    """A separate seed for the environments. Null uses seed."""
    repeatable: bool = False
    """Train with one worker, so that the same command gives exactly the same weights."""
    schedule_stages: Integer = setting(4, ge=2)
    """The number of levels in a stepwise schedule."""
    save_every: Seconds = 60.0
    """The training time between two checkpoints."""
    keep_checkpoints: Integer = setting(0, ge=0)
    """Also keep this many of the latest checkpoints, in files that are named by their steps."""
    best_episodes: Integer = setting(100, ge=1, le=100)
    """The least number of recent episodes whose mean score picks the best checkpoint."""
    stall_timeout: Seconds = 600.0
    """End the run with an error when no worker has got any further for this long."""
    hang_timeout: Seconds | None = None
    """Restart a worker when one step or reset takes this long. Null learns what is normal."""
    wait_timeout: Seconds = timeouts.WAIT
    """How long a process of a cluster waits for a missing one before it gives up."""

    @property
    def central(self) -> bool:
        return self.topology == "central"

    @property
    def saves_replay(self) -> bool:
        return self.replay.save and self.replay.name != "none"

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
        """The import paths that are used to build the networks."""
        return [self.algo.name] * is_path(self.algo.name) + self.network.imports()

    def training_imports(self) -> list[str]:
        """The import paths that only training uses."""
        names = (self.optimizer.name, self.replay.name, getattr(self.algo, "noise", ""))
        return [name for name in names if is_path(name)]
