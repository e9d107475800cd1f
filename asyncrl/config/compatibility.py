"""Settings that are each valid, but do not go with the algorithm or the problem."""

from collections import defaultdict
from collections.abc import Callable, Collection

from asyncrl.config.presets import ANY_ACTIONS, Preset, Trait, TransitionSettings, presets
from asyncrl.config.settings import CNNS, Settings
from asyncrl.errors import InputError
from asyncrl.imports import is_path

_ACTIONS = {
    ANY_ACTIONS: "any actions",
    ("discrete", "branched"): "discrete actions",
    ("discrete",): "one discrete choice",
    ("continuous",): "bounded continuous actions",
}


def why_no_memory(settings: Settings) -> str:
    """Empty if the algorithm takes an LSTM."""
    if is_path(settings.algo.name) and isinstance(settings.algo, TransitionSettings):
        return "it learns from single transitions"
    return presets()[settings.algo.family].why_no_memory


def check_choices(settings: Settings) -> None:
    """The checks that need no environment. They skip defaults, which a preset may replace."""
    name, replay = settings.algo.name, settings.replay.name
    preset = presets()[settings.algo.family]
    kind = "uniform" if is_path(replay) else replay
    if settings.network.lstm and (why := why_no_memory(settings)):
        able = _algorithms_that(lambda other: not other.why_no_memory, settings)
        raise InputError(f"{name} takes no --lstm, because {why}. --lstm works with: {able}.")
    if "name" in settings.replay.model_fields_set and kind not in preset.replays:
        able = _algorithms_that(lambda other: kind in other.replays, settings)
        if preset.replays == ("none",):
            raise InputError(f"{name} cannot learn from a replay. --replay works with: {able}.")
        needs = " or ".join(preset.replays)
        raise InputError(f"{name} needs a {needs} replay. --replay {replay} works with: {able}.")
    topologies = ("workers", *preset.topologies) if settings.repeatable else preset.topologies
    if "topology" in settings.model_fields_set and settings.topology not in topologies:
        raise InputError(
            f"{name} does not run in the {settings.topology} topology: {preset.why_one_topology}."
        )


def check_fit(settings: Settings, traits: Collection[Trait]) -> None:
    """The checks that need the complete settings and the traits of the environment."""
    _check_custom_parts(settings)
    _check_repeatable(settings)
    evaluation = settings.evaluation
    if evaluation.every is None and (evaluation.render or evaluation.video):
        raise InputError("--eval-render and --eval-video also need --eval-every.")
    if settings.network.name in CNNS and "pixels" not in traits:
        raise InputError(
            f"{settings.network.name} needs images, and the observations of {settings.env.name} "
            "have none. Use --network mlp."
        )
    has_frames = "atari" in traits or ("pixels" in traits and settings.env.frame_stack > 1)
    if settings.network.motion_gain is not None and not has_frames:
        raise InputError("network.motion_gain needs Atari, or images and env.frame_stack above 1.")
    replay, name = settings.replay, settings.algo.name
    resources = settings.resources
    if not settings.central and (resources.learner_device != "cpu" or resources.learner_threads):
        preset = presets()[settings.algo.family]
        is_possible = "central" in preset.topologies and not settings.repeatable
        needs = "--topology central" if is_possible else "a central learner"
        raise InputError(
            f"resources.learner_device and resources.learner_threads need {needs}. In the workers "
            "topology, set resources.worker_device and resources.worker_threads."
        )
    if isinstance(settings.algo, TransitionSettings):
        _check_hindsight(settings)
        if replay.prefill == "random" and replay.name == "none":
            raise InputError("replay.prefill=random needs a replay. Add --replay uniform.")
        if settings.network.lstm and replay.actor_priorities:
            raise InputError("replay.actor_priorities cannot be used with --lstm.")
        if replay.actor_priorities and replay.name != "prioritized":
            raise InputError("replay.actor_priorities needs --replay prioritized.")
        if settings.burn_in > settings.algo.rollout_length:
            raise InputError("algo.burn_in should be at most algo.rollout_length.")
        if settings.network.critic is not None and "continuous" not in traits:
            raise InputError(f"{name} has one network, so it takes no network.critic.")
        if settings.network.shared and "continuous" in traits:
            raise InputError(f"network.shared must be false: {name} trains its critics separately.")
    else:
        able = _algorithms_that(lambda other: issubclass(other.settings, TransitionSettings))
        for key, wanted in (
            ("replay.prefill=random", replay.prefill == "random"),
            ("replay.actor_priorities", replay.actor_priorities),
            ("replay.hindsight", replay.hindsight),
        ):
            if wanted:
                raise InputError(
                    f"{name} learns from each new rollout of its own policy, so it takes no {key}. "
                    f"That setting works with: {able}."
                )


def _check_hindsight(settings: Settings) -> None:
    for breaks_it, needs in (
        (settings.replay.name == "none", "a replay. Add --replay uniform"),
        (settings.network.lstm, "single steps, so no --lstm. For a memory, set env.frame_stack"),
        (
            getattr(settings.algo, "n_step", 1) > 1,
            "algo.n_step=1, because it relabels single steps",
        ),
    ):
        if settings.replay.hindsight and breaks_it:
            raise InputError(f"replay.hindsight needs {needs}.")


def _check_repeatable(settings: Settings) -> None:
    resources = settings.resources
    for breaks_it, needs in (
        (settings.workers > 1, "one worker, because several would update in a random order"),
        (settings.central, "the workers topology, because a learner runs at its own pace"),
        (settings.max_time is not None, "--steps in place of --max-time, which depends on speed"),
        (settings.stop_at_return is not None, "no --stop-at-return, whose timing depends on speed"),
        (
            resources.worker_threads > 1 or resources.worker_device.startswith("gpu"),
            "one thread on a CPU, so that numbers are added in a fixed order",
        ),
    ):
        if settings.repeatable and breaks_it:
            raise InputError(f"--repeatable needs {needs}.")


def _check_custom_parts(settings: Settings) -> None:
    """Refuse settings that only a custom part would read, if there is none."""
    algo, network = settings.algo, settings.network
    for key, value, owner in (
        ("algo.like", algo.like, algo.name),
        ("algo.kwargs", algo.kwargs, algo.name),
        ("algo.noise_kwargs", getattr(algo, "noise_kwargs", {}), getattr(algo, "noise", "")),
        ("network.kwargs", network.kwargs, network.name),
        ("network.critic_kwargs", network.critic_kwargs, network.critic),
        ("optimizer.kwargs", settings.optimizer.kwargs, settings.optimizer.name),
        ("replay.kwargs", settings.replay.kwargs, settings.replay.name),
    ):
        if value and not is_path(owner):
            raise InputError(f"{key} only applies to a custom part, which is named as module:name.")
    if network.critic is not None and network.shared:
        raise InputError(
            "network.shared must be false, because network.critic is a second network."
        )


def check_actions(settings: Settings, traits: Collection[Trait]) -> None:
    name, env = settings.algo.name, settings.env.name
    reasons: dict[Trait, str] = {
        "mixed": f"takes one kind of action, but those of {env} are both discrete and continuous",
        "discrete": f"needs continuous actions, but the actions of {env} are discrete",
        "branched": f"needs one choice per action, but an action of {env} has several",
        "continuous": f"needs discrete actions, but the actions of {env} are continuous",
        "unbounded": f"needs both bounds on every action, but an action of {env} lacks a bound",
    }
    kinds = {kind for kind in reasons if kind in traits}
    for kind, reason in reasons.items():
        if kind in kinds and kind not in presets()[settings.algo.family].actions:
            able = ", ".join(_candidates(lambda other: kinds.issubset(other.actions), settings))
            raise InputError(f"{name} {reason}. Use one of these algorithms: {able}.")


def _algorithms_that(can: Callable[[Preset], bool], given: Settings | None = None) -> str:
    """They are grouped by the actions that they take, since the environment's may be unknown."""
    groups = defaultdict(list)
    for name in _candidates(can, given):
        groups[_ACTIONS[presets()[name].actions]].append(name)
    return "; ".join(f"{', '.join(names)} ({actions})" for actions, names in groups.items())


def _candidates(can: Callable[[Preset], bool], given: Settings | None) -> list[str]:
    """Those that also take the other choices that the user has `given`, unless none does."""
    able = [name for name, preset in presets().items() if can(preset)]
    return [name for name in able if given and _takes(presets()[name], given)] or able


def _takes(preset: Preset, given: Settings) -> bool:
    replay = "uniform" if is_path(given.replay.name) else given.replay.name
    return (
        not (given.network.lstm and preset.why_no_memory)
        and ("name" not in given.replay.model_fields_set or replay in preset.replays)
        and ("topology" not in given.model_fields_set or given.topology in preset.topologies)
    )
