"""What a run says of itself before it begins."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from asyncrl.config import auto
from asyncrl.config.settings import Settings
from asyncrl.config.units import format_bytes, format_duration, format_score
from asyncrl.envs.goals import has_goals
from asyncrl.envs.inspection.random_play import RandomPlay
from asyncrl.envs.parts import Part
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.simulation import MASK
from asyncrl.imports import pickled_objects
from asyncrl.master.display import Display
from asyncrl.master.plan import Plan
from asyncrl.networks.layout import is_normalized
from asyncrl.rl.moments import FEWEST_SCORES
from asyncrl.tasks.memory import replay_bytes
from asyncrl.variables import names_in


def introduce(
    run: Path | None, plan: Plan, played: RandomPlay | None, places: list[str], display: Display
) -> None:
    settings = plan.settings
    for line in [*plan.problem.description, *_readings(plan), *plan.notes]:
        display.note(line)
    if len(plan.random_scores) >= FEWEST_SCORES:
        display.note(f"Random play scores {format_score(fmean(plan.random_scores))}.")
    if plan.is_default_algorithm:
        given = settings.model_dump(include={"workers": True, "env": {"name"}, "network": {"lstm"}})
        other = auto.choose(given, plan.problem.traits, played.step_seconds if played else None)
        display.note(
            f"{settings.algo.name} is the default. --algo auto would choose {other.name}, which "
            "may learn this problem better."
        )
    if not settings.replay.hindsight and any(map(has_goals, plan.problem.policies.values())):
        why = plan.problem.why_no_hindsight
        display.note(
            f"The problem has goals, but hindsight cannot use them: {why}."
            if why
            else "The problem has goals. --algo auto would learn from them with hindsight."
        )
    replay = "" if settings.replay.name == "none" else f", {settings.replay.name} replay"
    replay += " with hindsight" * settings.replay.hindsight
    memory = ", LSTM" if settings.network.lstm else ""
    learner = " and a central learner" if settings.central else ""
    limits = [
        settings.steps and f"{settings.steps:,} steps",
        settings.max_time and f"{format_duration(settings.max_time)} of training",
        settings.max_episodes and f"{settings.max_episodes:,} episodes",
        settings.stop_at_return is not None and f"a score of {settings.stop_at_return:g}",
    ]
    display.note(
        f"Training {settings.algo.name} ({settings.network.name}{memory}{replay}) with "
        f"{settings.workers} worker(s) × {settings.envs_per_worker} environment(s){learner}, until "
        + " or ".join(str(limit) for limit in limits if limit)
    )
    for line in places:
        display.note(line)
    if (every := settings.evaluation.every) is not None:
        display.note(f"Evaluating on {settings.evaluation.episodes} episode(s) every {every:g} s")
    display.note("Nothing is saved." if run is None else f"Run directory: {run}")
    if settings.saves_replay:
        size = format_bytes(replay_bytes(settings, plan.problem.policies, plan.problem.frame_stack))
        display.note(
            f"The replay is saved there too. A full one has {size} before it is compressed. To "
            "turn this off, set replay.save=false."
        )
    for name in names_in(settings.model_dump()):
        display.note(f"The value of {name} is not saved. Set that variable to evaluate or resume.")
    for name in [
        name
        for name in settings.env.imports() + settings.agent_imports()
        if name in pickled_objects
    ]:
        advice = (
            "move that into a module, and give its module:name"
            if name in (settings.env.name, settings.network.name)
            else "define it in that script too, or keep it in a module from the start"
        )
        display.note(
            f"Only this script or notebook has {name}. To open the checkpoint elsewhere, {advice}."
        )


def _readings(plan: Plan) -> list[str]:
    """A line for each way in which parts of the observation are read."""
    names = defaultdict(list)
    for policy, spaces in plan.problem.policies.items():
        for name, part in spaces.parts.items():
            if name != MASK:
                owner = "" if policy == SOLE else f"{policy}'s "
                names[_reading(part, plan.settings)].append(owner + name)
    return [f"Reading {', '.join(parts)} as {reading}." for reading, parts in names.items()]


def _reading(part: Part, settings: Settings) -> str:
    if part.kind == "choices":
        return "choices, with one input for each option"
    if is_normalized(part, settings):
        scaling = "each standardized by its running mean and deviation"
    elif part.has_bounds and (part.kind == "grid" or settings.network.scale_observations):
        scaling = "each scaled by its own bounds"
    else:
        scaling = "which are not standardized"
    if part.image_axes is None:
        return f"numbers, {scaling}"
    height, width = (part.shape[axis] for axis in part.image_axes)
    if part.kind == "grid":
        return f"a {height} × {width} grid of numbers, {scaling}"
    largest = settings.env.frame_size
    shrunk = f", shrunk to {min(height, largest)} × {min(width, largest)}"
    return f"a picture of {height} × {width} pixels{shrunk * (max(height, width) > largest)}"
