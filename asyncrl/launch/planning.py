"""From what the user asked for to complete settings that are known to work. Loads no TensorFlow."""

from asyncrl.config import auto
from asyncrl.config.files import check_readable
from asyncrl.config.layers import leaves, merge, read_layer
from asyncrl.config.machine import usable_cores
from asyncrl.config.presets import AUTO, Layer
from asyncrl.config.secrets import hide
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Task
from asyncrl.envs.inspection.pairs import RACING
from asyncrl.envs.inspection.problem import Footprint, Problem, inspected, settle
from asyncrl.envs.inspection.random_play import SLOW_STEP
from asyncrl.envs.policies import check_same
from asyncrl.envs.portable.sources import EDITOR
from asyncrl.errors import InputError
from asyncrl.launch.local import Launch
from asyncrl.launch.preflight import Probe
from asyncrl.launch.request import Request
from asyncrl.launch.resuming import (
    StoredRun,
    check_same_run,
    check_unchanged,
    inherited,
    with_comparable_scores,
    with_stored_settings,
)
from asyncrl.master.plan import Plan
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.tasks.memory import MemoryShortage, check_memory

_MOST_ISOLATED_COPIES = 4
_SLOW_RESET = 0.5
_TEMPLATE_BYTES, _FORK_BYTES = 40_000_000, 10_000_000
"""The process that forks a worker's isolated copies, and each of those by itself."""


def make_plan(launch: Launch, probe: Probe, stored: StoredRun | None = None) -> Plan:
    """`stored` is a run to continue. Unless the request resumes it, its settings have to match."""
    request, restored = launch.request, stored.checkpoint if stored else None
    given = hide(merge(read_layer(request.config), request.settings))
    named = given.get("algo", {}).get("name")
    if stored is not None:
        given = with_stored_settings(stored, given, request.resume is not None)
    init_from = read_checkpoint(request.init_from) if request.init_from and not restored else None
    given = merge(inherited(init_from) if init_from else {}, given, probe.family_of(given))
    given = merge(given, {"replay": {"save": False}} if request.no_save else {})
    given, notes = merge(given, launch.constrain(given)), []
    asked = given
    if named == AUTO and stored is None:
        settings, problem = inspected(auto.without_algorithm(given), probe.inspect)
        played = probe.play_randomly(settings, at_any_cost=True)
        seconds, waits = (played.step_seconds, played.waits) if played else (None, False)
        choice = auto.choose(given, problem.traits, seconds, waits)
        notes.append(f"--algo auto chose {choice.name}: {choice.reason}.")
        given = merge(given, {"algo": {"name": choice.name}})
        given = merge(choice.defaults, given, launch.constrain(given))
    settings, problem = _settle_within_memory(given, probe, launch, notes)
    if settings.env.isolate is None:
        needs = _for_copies(settings, problem, probe, launch, asked, notes)
        if needs:
            given = merge(given, needs)
            settings, problem = _settle_within_memory(given, probe, launch, notes)
    _check_settings(settings, request)
    if stored is not None and request.resume is None:
        check_same_run(stored, settings)
    if restored is not None:
        check_unchanged(restored.settings, settings.model_dump())
        check_same(restored.policies, problem.policies, "the run has", f"{settings.env.name} now")
        restored = with_comparable_scores(restored, settings)
    probe.check_evaluation(settings, problem)
    return Plan(settings, problem, restored, init_from, notes, not (named or stored))


def _for_copies(
    settings: Settings,
    problem: Problem,
    probe: Probe,
    launch: Launch,
    asked: Layer,
    notes: list[str],
) -> Layer:
    """How a worker's copies should run: in turn, side by side, or not at all beside each other."""
    tasks = launch.tasks_here(settings)
    workers_here = sum(task.job == "worker" for task in tasks)
    if reason := _why_side_by_side(settings, problem, probe, workers_here):
        trouble = probe.try_side_by_side(settings) if problem.may_share_state else ""
        if trouble == "" and _fits_isolated(settings, problem, tasks):
            notes.append(f"The copies step side by side in their own processes, because {reason}.")
            return {"env": {"isolate": True}}
        if trouble == RACING and workers_here > 1:
            return _for_lonely_copies(
                {"workers": 1}, trouble, asked, settings, launch.spans_machines, notes
            )
    if not problem.may_share_state:
        return {}
    needs, why = probe.fit_copies(settings, workers_here)
    return needs and _for_lonely_copies(needs, why, asked, settings, launch.spans_machines, notes)


def _why_side_by_side(settings: Settings, problem: Problem, probe: Probe, workers: int) -> str:
    """Empty unless a step takes much longer than passing it to another process does."""
    is_possible = problem.has_single_copies and probe.can_isolate and not settings.repeatable
    if settings.envs_per_worker == 1 or not is_possible:
        return ""
    if problem.reset_seconds > _SLOW_RESET:
        return f"a reset takes {problem.reset_seconds:,.1f} s"
    played = probe.play_randomly(settings, at_any_cost=True)
    if played is not None and played.waits:
        return f"a step waits for {1000 * played.idle_seconds:,.0f} ms"
    if played is not None and played.step_seconds > SLOW_STEP and 0 < workers < usable_cores():
        return f"a step takes {1000 * played.step_seconds:,.0f} ms and there are cores to spare"
    return ""


def _fits_isolated(settings: Settings, problem: Problem, tasks: list[Task]) -> bool:
    """Each process loads the environment's own modules and data again."""
    footprint = Footprint(_TEMPLATE_BYTES, sum(problem.footprint) + _FORK_BYTES)
    try:
        check_memory(settings, problem.policies, problem.frame_stack, tasks, footprint)
    except MemoryShortage:
        return False
    return True


def _for_lonely_copies(
    needs: Layer, why: str, asked: Layer, settings: Settings, spans: bool, notes: list[str]
) -> Layer:
    """The settings for copies that do not get along, unless the user has asked for others."""
    if "env" in needs:
        notes.append(f"Each copy of the environment gets its own process, because {why}.")
        fewer = min(settings.envs_per_worker, _MOST_ISOLATED_COPIES)
        return needs | ({} if "envs_per_worker" in asked else {"envs_per_worker": fewer})
    flags = " ".join(f"--{key.replace('_', '-')} 1" for key in needs)
    advice = (
        "For more copies, let the environment take the arguments worker_index and env_index, and "
        "choose its port or file by them."
    )
    if needs.keys() & asked.keys():
        flags = flags.replace("--workers 1", "one worker on each machine") if spans else flags
        raise InputError(f"{settings.env.name} needs {flags}, because {why}. {advice}")
    notes.append(f"Training with {flags}, because {why}. {advice}")
    return needs


def _settle_within_memory(
    given: Layer, probe: Probe, launch: Launch, notes: list[str]
) -> tuple[Settings, Problem]:
    """Unless the number of workers is given, it is lowered until the run fits."""
    fewer: Layer = {}
    while True:
        settings, problem = settle(given | fewer, probe.inspect)
        try:
            tasks = launch.tasks_here(settings)
            check_memory(settings, problem.policies, problem.frame_stack, tasks, problem.footprint)
        except MemoryShortage:
            if "workers" in given or settings.workers == 1:
                raise
            fewer = {"workers": settings.workers - 1}
        else:
            note = "There are fewer workers than cores, because memory is short."
            notes += [note] if fewer and note not in notes else []
            return settings, problem


def _check_settings(settings: Settings, request: Request) -> None:
    if settings.env.name == EDITOR and settings.workers * settings.envs_per_worker > 1:
        raise InputError(f"{EDITOR} is one environment, for one worker. For more, build the scene.")
    if settings.env.name == EDITOR and settings.evaluation.every is not None:
        raise InputError(f"{EDITOR} is one environment, and --eval-every needs a second.")
    if request.no_save and (settings.keep_checkpoints or settings.evaluation.video):
        raise InputError("--no-save cannot be used with --keep-checkpoints or --eval-video.")
    content = settings.model_dump()
    try:
        check_readable(content, f"the run's {directory.CONFIG}")
    except InputError as error:
        sizes = {key: len(repr(value)) for key, value in leaves(content).items()}
        largest = max(sizes, key=sizes.__getitem__).removesuffix(".value")
        raise InputError(
            f"{error} The largest setting is {largest}. Pass large data as the path of a file."
        ) from None
