"""From what the user asked for to complete settings that are known to work. Loads no TensorFlow."""

from asyncrl.config import auto
from asyncrl.config.files import check_readable
from asyncrl.config.layers import leaves, merge, read_layer
from asyncrl.config.presets import AUTO, Layer
from asyncrl.config.secrets import hide
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import check_same
from asyncrl.envs.portable.sources import EDITOR
from asyncrl.envs.problem import Problem, inspected, settle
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


def make_plan(launch: Launch, probe: Probe, stored: StoredRun | None = None) -> Plan:
    """`stored` is a run to continue. Unless the request resumes it, its settings have to match."""
    request, restored = launch.request, stored.checkpoint if stored else None
    given = hide(merge(read_layer(request.config), request.settings))
    named = given.get("algo", {}).get("name")
    if stored is not None:
        given = with_stored_settings(stored, given, request.resume is not None)
    init_from = read_checkpoint(request.init_from) if request.init_from and not restored else None
    given = merge(inherited(init_from) if init_from else {}, given, probe.family_of(given))
    given, notes = merge(given, launch.constrain(given)), []
    asked = given
    if named == AUTO and stored is None:
        settings, problem = inspected(auto.without_algorithm(given), probe.inspect)
        played = probe.play_randomly(settings, at_any_cost=True)
        choice = auto.choose(given, problem.traits, played.step_seconds if played else None)
        notes.append(f"--algo auto chose {choice.name}: {choice.reason}.")
        given = merge(given, {"algo": {"name": choice.name}})
        given = merge(choice.defaults, given, launch.constrain(given))
    settings, problem = _settle_within_memory(given, probe, launch, notes)
    if problem.may_share_state and settings.env.isolate is None:
        workers_here = sum(task.job == "worker" for task in launch.tasks_here(settings))
        needs, why = probe.fit_copies(settings, workers_here)
        if needs:
            given = merge(
                given, _for_lonely_copies(needs, why, asked, settings, launch.spans_machines, notes)
            )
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
