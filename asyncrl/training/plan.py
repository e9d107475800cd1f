"""From what the user asked for to a run that is known to be startable. Needs no TensorFlow."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asyncrl.config import auto, resolve
from asyncrl.config.files import check_readable, read_config
from asyncrl.config.layers import leaves, merge, to_layer
from asyncrl.config.presets import AUTO, PRESETS, Layer
from asyncrl.config.secrets import hide
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import check_same
from asyncrl.envs.portable.sources import EDITOR
from asyncrl.envs.problem import Problem, inspected, settle
from asyncrl.errors import InputError
from asyncrl.imports import is_path
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint, History, read_checkpoint
from asyncrl.training import continuation
from asyncrl.training.assignment import Assignment
from asyncrl.training.continuation import StoredRun
from asyncrl.training.memory import Shortage, check_memory
from asyncrl.training.placement import Placement
from asyncrl.training.probe import Probe
from asyncrl.training.request import Request
from asyncrl.training.signals import StopSignals


@dataclass(frozen=True)
class Plan:
    settings: Settings
    problem: Problem
    restored: Checkpoint | None
    placement: Placement
    donor: Checkpoint | None
    """Whose weights a new run starts from."""
    probe: Probe
    choice: auto.Choice | None
    """With `--algo auto`, when the run begins."""
    is_default_algorithm: bool
    is_short_of_memory: bool
    """Whether that has lowered the default number of workers."""
    fallback: tuple[Path, str] | None
    """As in a `StoredRun`."""

    @property
    def start(self) -> History:
        if self.restored is not None:
            return self.restored.history
        return History(wrapper_state=self.donor.history.wrapper_state if self.donor else {})

    @property
    def assignment(self) -> Assignment:
        return Assignment(
            self.settings, self.problem.policies, self.problem.frame_stack, self.start
        )


def make_plan(
    request: Request, placement: Placement, signals: StopSignals, found: Path | None = None
) -> Plan:
    """`found` is a run to go on with. Unless the request resumes it, it has to match."""
    given = merge(to_layer(read_config(request.config)) if request.config else {}, request.settings)
    found = request.resume or found
    saved, restored, fallback = continuation.read_run(found) if found else StoredRun({})
    given = hide(given)
    named = given.get("algo", {}).get("name")
    if named == AUTO and saved:  # It was chosen when the run began.
        chosen: Layer = {
            key: saved[key] for key in ("topology", "envs_per_worker", "replay") if key in saved
        }
        given = merge(chosen, given, {"algo": {"name": resolve.check(saved).algo.name}})
    if request.resume is not None:
        given = continuation.resumed(saved, given)
        if restored is not None:  # Now, or the other algorithm would stumble over this one's keys.
            continuation.check_unchanged(restored.settings, given, ("algo.name",))
    donor = read_checkpoint(request.init_from) if request.init_from and not restored else None
    given = merge(continuation.inherited(donor) if donor else {}, given, _family(given, signals))
    is_undecided, probe = named == AUTO and not saved, Probe(signals)
    known = resolve.check(auto.without_algorithm(given) if is_undecided else given)
    given = merge(given, _workers(request, placement, known))
    choice = _choose(given, probe) if is_undecided else None
    given = merge(given, {"algo": {"name": choice.name}} if choice else {})
    given = merge(given, _topology(placement, resolve.check(given)))
    given = merge(choice.defaults if choice else {}, given)

    settings, problem = _settled_within_memory(given, probe, placement)
    if settings.env.name == EDITOR and settings.workers * settings.envs_per_worker > 1:
        raise InputError(f"{EDITOR} is one environment, for one worker. Build the scene for more.")
    if settings.env.name == EDITOR and settings.evaluation.every is not None:
        raise InputError(f"{EDITOR} is one environment, and --eval-every needs a second.")
    if request.no_save and (settings.keep_checkpoints or settings.evaluation.video):
        raise InputError("--no-save writes nothing, so no --keep-checkpoints and no --eval-video.")
    if found is not None and request.resume is None:
        continuation.check_same_run(found, saved, settings)
    if restored is not None:
        continuation.check_unchanged(restored.settings, settings.model_dump())
        check_same(restored.policies, problem.policies, "the run has", f"{settings.env.name} now")
        restored = continuation.with_comparable_scores(restored, settings)
    if settings.evaluation.policy or settings.evaluation.epsilon:
        signals.call_apart(partial(_check_playable, settings, problem), "importing TensorFlow", 600)
    _check_storable(settings)
    is_short = settings.workers < resolve.workers_of(merge(problem.defaults, given))
    is_default = not (named or saved)
    return Plan(
        settings, problem, restored, placement, donor, probe, choice, is_default, is_short, fallback
    )


def _settled_within_memory(
    given: Layer, probe: Probe, placement: Placement
) -> tuple[Settings, Problem]:
    """Unless the number of workers is given, it is lowered until the run fits."""
    fewer: Layer = {}
    while True:
        settings, problem = settle(given | fewer, probe.inspect)
        try:
            check_memory(
                settings,
                problem.policies,
                problem.frame_stack,
                placement.tasks_here(settings),
                problem.footprint,
            )
            return settings, problem
        except Shortage:
            if "workers" in given or settings.workers == 1:
                raise
        fewer = {"workers": settings.workers - 1}


def _check_storable(settings: Settings) -> None:
    content = settings.model_dump()
    try:
        check_readable(content, f"the run's {directory.CONFIG}")
    except InputError as error:
        sizes = {key: len(repr(value)) for key, value in leaves(content).items()}
        largest = max(sizes, key=sizes.__getitem__).removesuffix(".value")
        raise InputError(
            f"{error} The largest setting is {largest}. Pass large data as the path of a file."
        ) from None


def _choose(given: Layer, probe: Probe) -> auto.Choice:
    settings, problem = inspected(auto.without_algorithm(given), probe.inspect)
    played = probe.play_randomly(settings, at_any_cost=True)
    return auto.choose(given, problem.traits, None if played is None else played.step_seconds)


def _family(given: Layer, signals: StopSignals) -> Layer:
    """Whose preset the user's own algorithm takes. It imports TensorFlow, so ask a child."""
    algo = given.get("algo", {})
    if not is_path(algo.get("name")):
        return {}
    name = algo["name"]
    return {"algo": {"like": signals.call_apart(partial(_like, name), f"importing {name}", 600)}}


def _like(path: str) -> str | None:
    from asyncrl.algorithms.lineup import own_algorithm

    return own_algorithm(path).like


def _check_playable(settings: Settings, problem: Problem) -> None:
    from asyncrl.algorithms.lineup import Lineup
    from asyncrl.evaluation.player import choose_behaviours

    own = settings.evaluation
    choose_behaviours(Lineup(settings, problem.policies), own.policy, own.epsilon)


def _workers(request: Request, placement: Placement, explicit: Settings) -> Layer:
    """A cluster's size overrides that of a file or a stored run, but not the user's own word."""
    if placement.workers is None:
        return {}
    if "workers" in request.settings and explicit.workers != placement.workers:
        source = "--hosts" if placement.hosts else "the cluster's spec"
        raise InputError(f"--workers is {explicit.workers}, but {source} has {placement.workers}.")
    return {"workers": placement.workers}


def _topology(placement: Placement, explicit: Settings) -> Layer:
    """Where a user's cluster has no learner, the workers learn, if they can and may."""
    if placement.cluster is None or placement.cluster.tasks("learner"):
        return {}
    name = explicit.algo.name
    if explicit.central or "workers" not in PRESETS[explicit.algo.family].topologies:
        raise InputError(
            f"{name} in the central topology needs a learner. Add one to the cluster's spec, as in "
            '"learner": ["a:2224"].'
        )
    return {"topology": "workers"}
