"""Evaluating a checkpoint on whole episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, pstdev

import numpy as np

from asyncrl.backend.process import preload_if_dedicated
from asyncrl.config.layers import merge
from asyncrl.config.presets import Layer
from asyncrl.config.resolve import check_env
from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.factory import Context, local_source, make_batch
from asyncrl.envs.names import AtariGame
from asyncrl.envs.policies import SOLE, check_same
from asyncrl.envs.portable.infos import success_in
from asyncrl.envs.portable.seeding import globals_preserved, seed_globals
from asyncrl.envs.scoring import info_means
from asyncrl.errors import broken
from asyncrl.evaluation import rendering
from asyncrl.evaluation.options import Options
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.evaluation.trust import check_trust, variables_in, with_network
from asyncrl.imports import IN_SCRIPT, is_path, keeping_directory
from asyncrl.learning.loop import EnvironmentLoop
from asyncrl.learning.timings import Timings
from asyncrl.runs.checkpoint import Checkpoint, History
from asyncrl.variables import names_in

ENDLESS_STEPS = 1_000_000
"""An episode that is this long, and far longer than those of training, is taken to have no end."""


@dataclass(frozen=True)
class Evaluation:
    """The raw score and the length of each episode. With several agents, their mean score."""

    returns: list[float]
    lengths: list[int]
    step: int
    """How many steps the checkpoint had trained for."""
    video: Path | None = None
    interrupted: bool = False
    """Whether the window was closed before the last episode ended."""
    policy_returns: dict[str, list[float]] = field(default_factory=dict)
    """With several policies, each one's returns in the episodes that it took part in."""
    info_means: dict[str, float] = field(default_factory=dict)
    """The mean of each number in the episodes' last `info`."""
    unfinished: list[bool] = field(default_factory=list)
    """For each episode, whether the evaluator stopped it before its end."""

    @property
    def caveat(self) -> str | None:
        stopped = [
            n for n, is_stopped in zip(self.lengths, self.unfinished, strict=True) if is_stopped
        ]
        if not stopped:
            return None
        return (
            f"{len(stopped)} of {len(self.lengths)} episode(s) had not ended after {stopped[0]:,} "
            "steps, so their returns are partial."
        )

    @property
    def mean(self) -> float:
        return fmean(self.returns) if self.returns else float("nan")

    @property
    def success_rate(self) -> float | None:
        """The share of the episodes whose last `info` has a true `is_success`, if any has one."""
        return success_in(self.info_means)

    @property
    def std(self) -> float:
        return pstdev(self.returns) if self.returns else float("nan")


@keeping_directory()
def evaluate_checkpoint(
    path: Path,
    checkpoint: Checkpoint,
    options: Options,
    say: Callable[[str], None],
    on_step: Callable[[], None] = lambda: None,
) -> Evaluation:
    here, checkpoint = Path.cwd(), with_network(checkpoint, options.network)
    settings, named = env_settings(checkpoint.settings.env, options)
    names = [*settings.imports(), *checkpoint.settings.agent_imports()]
    names += variables_in(checkpoint.settings, settings)
    given = [named if is_path(named) else None, options.env_python, options.network]
    check_trust(path, names, given + _named_in(options.env_changes), options.trust)
    if options.max_episode_steps is not None:
        # One more, so that it is the evaluator that stops the episode, and knows that it did.
        beyond = options.max_episode_steps + 1
        settings = settings.model_copy(update={"max_episode_steps": beyond})
    if options.video:
        rendering.prepare_to_draw()
    live = options.render and rendering.has_display()
    video = options.video or (path.with_suffix(".mp4") if options.render and not live else None)
    returns, lengths, by_policy = [], [], defaultdict(list)
    interrupted, infos, unfinished = False, list[dict[str, float]](), []
    with _without_exit(settings.name), ExitStack() as stack:
        stack.enter_context(globals_preserved())
        seed_globals(options.seed % 2**32)
        env = make_batch(settings, 1, live or bool(video), Context(run_mode="eval"), options.seed)
        stack.enter_context(closing(env))
        check_same(checkpoint.policies, env.policies, "the agent learned", settings.name)
        fps = options.fps or env.frames_per_second
        outputs = [stack.enter_context(rendering.video(here / video, fps))] if video else []
        preload_if_dedicated(checkpoint.settings.convolutions)
        trained = TrainedPolicies(checkpoint, options.policy, options.epsilon)
        if live:
            outputs.append(stack.enter_context(rendering.window(f"asyncrl: {settings.name}", fps)))
        policy, epsilon, _ = next(iter(trained.behaviours.values()))
        say(
            f"Evaluating {path} (step {checkpoint.history.steps:,}) on {settings.name}, "
            f"{policy}{f' with epsilon {epsilon:g}' if epsilon else ''}"
        )
        limit = options.max_episode_steps or max(
            env.step_limit or 0, _step_limit(checkpoint.history)
        )
        for number in range(options.episodes):
            seed = np.random.SeedSequence(options.seed, spawn_key=(number,))
            env.restore_wrappers(checkpoint.history.wrapper_state)
            try:
                tallies, length, stopped = _episode(env, trained, seed, limit, outputs, on_step)
            except rendering.StopEvaluation:
                interrupted = True
                break
            scores = {name: tally.scores() for name, tally in tallies.items()}
            infos += [info for tally in tallies.values() for info in tally.infos.values()]
            returns.append(fmean(score for xs in scores.values() for score in xs))
            lengths.append(length)
            unfinished.append(stopped)
            means = {name: fmean(xs) for name, xs in scores.items() if xs and name != SOLE}
            for name, mean in means.items():
                by_policy[name].append(mean)
            note = "".join(f"; {name} {mean:g}" for name, mean in means.items())
            note += " (unfinished; see --max-episode-steps)" if stopped else ""
            say(f"episode {number + 1}: return {returns[-1]:g} in {length:,} steps{note}")
            if stopped and options.max_episode_steps is None:
                break  # The other episodes might take as long.
    step = checkpoint.history.steps
    return Evaluation(
        returns, lengths, step, video, interrupted, dict(by_policy), info_means(infos), unfinished
    )


def _step_limit(history: History) -> int:
    mean_length = history.steps // history.episodes if history.episodes else 0
    return max(ENDLESS_STEPS, 10 * mean_length)


@contextmanager
def _without_exit(name: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:
        raise broken(name, f"it called sys.exit({exit.code!r}) during the evaluation") from exit


def _episode(
    env: EnvBatch,
    trained: TrainedPolicies,
    seed: np.random.SeedSequence,
    limit: int,
    outputs: list[rendering.FrameSink],
    on_step: Callable[[], None],
) -> tuple[dict[str, "_Tally"], int, bool]:
    """Run one episode. Returns each policy's scores, the length, and whether `limit` ended it.

    If an agent starts again before the others are done, only its first episode counts.
    """
    rng = np.random.default_rng(seed)
    env_seed, global_seed = rng.integers(2**31, size=2).tolist()
    seed_globals(global_seed)
    policies = {name: trained.start(name, x.width, rng) for name, x in env.policies.items()}
    loop = EnvironmentLoop(env, [env_seed], policies, Timings())
    tallies = {name: _Tally(spaces.width) for name, spaces in env.policies.items()}
    length, is_over = 0, False
    while length < limit and not is_over:
        if outputs:
            frame = env.render()
            for show in outputs:
                show(frame)
        on_step()
        steps = loop.step()
        for name, step in steps.items():
            tallies[name].add(step)
        length, is_over = length + 1, env.is_over(steps)
    return tallies, length, not is_over


class _Tally:
    def __init__(self, size: int) -> None:
        self.infos: dict[int, dict[str, float]] = {}
        self._scores = np.zeros(size)
        self._has_acted, self._has_ended = np.zeros((2, size), bool)

    def add(self, step: Step) -> None:
        self._scores += step.rewards * ~self._has_ended
        self.infos |= {k: x for k, x in (step.infos or {}).items() if not self._has_ended[k]}
        self._has_acted |= step.valid if step.waiting is None else step.valid | step.waiting
        self._has_ended |= step.terminated | step.truncated

    def scores(self) -> list[float]:
        return self._scores[self._has_acted].tolist()


def env_settings(trained: EnvSettings, options: Options) -> tuple[EnvSettings, str | None]:
    """The settings of the environment to evaluate on, and its name if the user gave one."""
    settings, name = _renamed(trained, options)
    return check_env(merge(settings.model_dump(), {"isolate": None}, options.env_changes)), name


def _named_in(changes: Layer) -> list[str]:
    """The code and the variables that the user's own `--set` names."""
    own = check_env({**changes, "name": ""})
    return own.imports() + [f"${name}" for name in names_in(changes)]


def _renamed(trained: EnvSettings, options: Options) -> tuple[EnvSettings, str | None]:
    if options.env_python is not None:
        trained = trained.model_copy(update={"python": options.env_python})
    if options.env is None:
        return trained, None
    source = local_source(trained.model_copy(update={"name": options.env}))
    name = source.name if source else options.env
    if name == trained.name or trained.name.startswith(IN_SCRIPT):
        return trained.model_copy(update={"name": name}), name
    # Another environment keeps the preprocessing, but not the arguments, of the first.
    kept = ["frame_size", "images", "unbounded_actions"]
    if isinstance(source, AtariGame):
        kept += ["frame_skip", "noop_max"]
        kept += ["full_action_space"] if trained.full_action_space else []
    else:
        kept += ["wrappers", "python", "frame_stack", "action_repeat", "action_mask", "policies"]
    return check_env({"name": name, **trained.model_dump(include=set(kept))}), name
