"""The command of a cluster's task that is not the master: it keeps that one task going."""

import signal
import time
from contextlib import closing
from dataclasses import replace

from asyncrl.config import resolve
from asyncrl.config.presets import Layer
from asyncrl.errors import InputError, RunError
from asyncrl.imports import IN_SCRIPT
from asyncrl.training.display import Display
from asyncrl.training.placement import Placement
from asyncrl.training.processes import pass_on_suspension
from asyncrl.training.request import Request
from asyncrl.training.signals import Interrupted, StopSignals
from asyncrl.training.supervision.crew import Narrator
from asyncrl.training.supervision.keeper import Keeper
from asyncrl.training.supervision.site import Event, Site

_LAST_SAVE_SECONDS = 6.0


def attend(
    request: Request,
    placement: Placement,
    display: Display,
    signals: StopSignals,
) -> None:
    """Returns when the run has ended well."""
    assert placement.cluster is not None and placement.task is not None
    given = request.settings
    own: Layer = {key: given[key] for key in ("wait_timeout", "resources") if key in given}
    settings = resolve.check({"env": {"name": ""}, **own})
    wait_timeout = settings.wait_timeout if "wait_timeout" in own else None
    expected = {key: given[key]["name"] for key in ("env", "algo") if "name" in given.get(key, {})}
    # What a script lends may have another name in each process.
    expected = {key: name for key, name in expected.items() if not str(name).startswith(IN_SCRIPT)}
    tasks = [placement.task]
    site = Site(placement.cluster, tasks, False, wait_timeout, expected, display.note)
    site = replace(site, resources=settings.resources.model_dump(exclude_unset=True))
    narrator = Narrator()
    event = _keep_until_end(site, display, signals, narrator)
    if event.kind == "convolutions":
        event = _keep_until_end(replace(site, convolutions=True), display, signals, narrator)
    if event.kind != "done":
        raise (InputError if event.kind == "refused" else RunError)(narrator.tell(event))
    display.note("The run has ended.")


def _keep_until_end(
    site: Site, display: Display, signals: StopSignals, narrator: Narrator
) -> Event:
    [task] = site.tasks
    with closing(Keeper.here(site)) as keeper:
        pass_on_suspension(lambda: [keeper.child], signal.SIGTSTP)
        while signals.received is None:
            for event in keeper.poll(0.1):
                if event.kind != "setback":
                    return event
                display.warn(narrator.tell(event))
        # A scheduler signals every task of a job at once, and the master's last save needs this.
        if task.job == "ps" and signals.received == signal.SIGTERM:
            time.sleep(_LAST_SAVE_SECONDS)
    raise Interrupted(signals.received, f"Stopped {task}.")
