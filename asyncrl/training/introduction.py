"""What a run says of itself before it begins."""

from pathlib import Path

from asyncrl.config.units import format_duration
from asyncrl.imports import lent
from asyncrl.training.display import Display
from asyncrl.training.plan import Plan

_SUSPICIOUS_RANGE = 200


def introduce(run: Path | None, plan: Plan, display: Display) -> None:
    settings = plan.settings
    for line in plan.problem.description:
        display.note(line)
    replay = "" if settings.replay.name == "none" else f", {settings.replay.name} replay"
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
    for host, tasks in plan.placement.workers_by_host().items():
        display.note(f"On {host.name}: {tasks[0]}" + (f" to {tasks[-1]}" if tasks[1:] else ""))
    if (every := settings.evaluation.every) is not None:
        display.note(f"Evaluating on {settings.evaluation.episodes} episode(s) every {every:g} s")
    display.note("Nothing is saved." if run is None else f"Run directory: {run}")
    if plan.restored is not None and replay:
        display.note("The replay is not saved, so it refills in each task that starts anew.")
    for name in [
        name for name in settings.env.imports() + settings.agent_imports() if name in lent
    ]:
        advice = (
            "move that into a module, and give its module:name"
            if name in (settings.env.name, settings.network.name)
            else "define it in that script too, or keep it in a module from the start"
        )
        display.note(
            f"Only this script or notebook has {name}. To open the checkpoint elsewhere, {advice}."
        )
    widest = max(spaces.widest_vector_range for spaces in plan.problem.policies.values())
    is_scaled = settings.network.scale_observations and not settings.env.normalize_observations
    if is_scaled and widest >= _SUSPICIOUS_RANGE:
        display.note(
            f"Observations are scaled by their bounds, up to {widest:,.0f} apart. If the real "
            "values span far less, use --set env.normalize_observations=true."
        )
