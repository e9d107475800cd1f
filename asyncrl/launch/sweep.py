"""A sweep: the runs of a grid, one after another, each in a process and a directory of its own."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from asyncrl import timeouts
from asyncrl.backend.process import choose_onednn, preload_tensorflow
from asyncrl.config.grid import SEED, Grid, Point, points_of
from asyncrl.config.layers import leaves, merge, read_layer, to_layer
from asyncrl.config.secrets import concealed, hide
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError, RunError
from asyncrl.launch.launcher import choose_launch, dry_run
from asyncrl.launch.machines.cluster import ClusterLaunch
from asyncrl.launch.request import Request
from asyncrl.master.display import Display
from asyncrl.processes.child import Child, Exit, pass_on_suspension
from asyncrl.processes.signals import StopSignals
from asyncrl.runs import directory
from asyncrl.runs.atomic import copy_atomically
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.comparison import measure_of
from asyncrl.runs.sweep import Sweep, is_sweep, read_sweep, write_sweep


class Sweeper:
    def __init__(self, request: Request, grid: Grid, signals: StopSignals) -> None:
        """With no `grid`, the request resumes a sweep."""
        if request.no_save or isinstance(choose_launch(request), ClusterLaunch):
            raise InputError("a sweep cannot use --no-save or a cluster spec. It can use --hosts.")
        self._request = request
        self._signals = signals
        self.folder = request.resume or request.out
        self.sweep = _begun(request, grid) if request.resume is None else _resumed(request, grid)

    @property
    def points(self) -> list[Point]:
        return points_of(self.sweep.grid)

    def check(self, every_seed: bool = False) -> list[Settings]:
        """Refuse the whole sweep if one of its runs could not start."""
        points = self.points
        first = points[0].values
        varied = [p for p in points if p.values.get(SEED) == first.get(SEED)]
        seeded = [p for p in points if {**p.values, SEED: 0} == {**first, SEED: 0}]
        checked = []
        for point in points if every_seed else varied + seeded[1:]:
            try:
                checked.append(dry_run(self._new_run(point, None), self._signals))
            except InputError as error:
                raise InputError(f"{point.name}: {error}") from None
        return checked

    @contextmanager
    def opened(self) -> Iterator[Path]:
        """Check it, and be its directory's only writer."""
        request = self._request
        with ExitStack() as stack:
            if self.folder is not None and is_sweep(self.folder):
                stack.enter_context(directory.claim(self.folder))
                self.sweep = _continued(self.folder, self.sweep)
                settings = self.check()
            else:
                if self.folder is not None:
                    directory.check_unused(self.folder)
                settings = self.check()
                title = self.sweep.name or f"{settings[0].env.name[:100]}-sweep"
                self.folder = directory.create(request.out, title, request.runs_dir)
                stack.enter_context(directory.claim(self.folder))
                for point in self.points:
                    directory.check_unused(self.folder / point.name)
            write_sweep(self.folder, self.sweep)
            self._convolutions = {each.convolutions for each in settings}
            yield self.folder

    def train(self, train_one: Callable[[Request], str], display: Display) -> None:
        """`train_one` says what stopped its run. One that fails does not hold up the others."""
        assert self.folder is not None
        for number, point in enumerate(self.points, 1):
            if point.name in self.sweep.finished or self._signals.received is not None:
                continue
            display.note(f"\nRun {number} of {len(self.points)}: {point.name}")
            if len(self._convolutions) == 1:  # Then all the runs can share one TensorFlow.
                choose_onednn(*self._convolutions)
                preload_tensorflow()
            run = self.folder / point.name
            request = self._new_run(point, run)
            if any((run / name).exists() for name in (directory.LATEST, directory.BEST)):
                request = request.replace(settings={}, out=None, init_from=None, resume=run)
            elif directory.has_begun(run):
                directory.discard(run)
            outcome = self._in_child(partial(train_one, request))
            if outcome.value in signal.Signals.__members__:
                self._signals.received = self._signals.received or signal.Signals[outcome.value]
            elif outcome.value is not None:
                self.sweep.finished.append(point.name)
                write_sweep(self.folder, self.sweep)
            elif self._signals.received is None:
                display.warn(f"{point.name} has failed: {outcome.error or outcome.crash}")

    def keep_best(self) -> str | None:
        """Copy the best checkpoint of all, if their scores compare. Returns its run's name."""
        assert self.folder is not None
        scores, measures = {}, set()
        for name in (point.name for point in self.points):
            with suppress(InputError):
                best = read_checkpoint(self.folder / name / directory.BEST)
                measures.add((best.settings.env.name, measure_of(best.settings)))
                scores[name] = (best.history.best_score is not None, best.history.best_score or 0)
        winner = max(scores, key=scores.__getitem__) if len(measures) == 1 else None
        try:
            if winner is not None:
                copy_atomically(self.folder / winner / directory.BEST, self.folder / directory.BEST)
            elif measures:  # The copy is from before the grid grew.
                (self.folder / directory.BEST).unlink(missing_ok=True)
        except OSError as error:
            raise RunError(f"cannot write in {self.folder}: {error.strerror}.") from None
        return winner

    def _new_run(self, point: Point, out: Path | None) -> Request:
        sweep = self.sweep
        return self._request.replace(
            settings=merge(sweep.settings, point.layer),
            config=None,
            out=out,
            runs_dir=None,
            resume=None,
            init_from=None if sweep.init_from is None else Path(sweep.init_from),
            name=sweep.name,
            note=sweep.note,
        )

    def _in_child(self, function: Callable[[], str]) -> Exit:
        """A master must fork before it uses TensorFlow, so no process can be two runs' master."""
        child = Child("asyncrl-master", function)
        pass_on_suspension(signal.SIGTSTP)
        try:
            while (outcome := child.poll(timeouts.POLL)) is None:
                if self._signals.received is not None:  # Repeatedly, since it may be starting.
                    child.send_signal(self._signals.received)
            return outcome
        finally:
            child.kill()


def _begun(request: Request, grid: Grid) -> Sweep:
    taken = set(leaves(request.settings))
    for axis, values in grid.items():
        own = {key for value in values for key in leaves(to_layer({axis: value}))}
        for key in own & taken:
            name = key.removesuffix(".name")
            raise InputError(f"{name} is in the grid, and is also given in another way.")
        taken |= own
    if request.out and request.runs_dir:
        raise InputError("--runs-dir cannot be used with --out.")
    return Sweep(
        settings=hide(merge(read_layer(request.config), request.settings)),
        grid=grid,
        init_from=str(request.init_from.absolute()) if request.init_from else None,
        name=request.name,
        note=request.note,
    )


def _resumed(request: Request, grid: Grid) -> Sweep:
    assert request.resume is not None
    if grid or request.settings or request.config or request.init_from or request.out:
        raise InputError(
            "a sweep resumes as it is. To add seeds or values, give its first command again with "
            "them and its --out. To change one run, --resume that run's directory."
        )
    sweep = read_sweep(request.resume)
    texts = {"name": request.name or sweep.name, "note": request.note or sweep.note}
    return sweep.model_copy(update={"settings": hide(sweep.settings), **texts})


def _continued(folder: Path, now: Sweep) -> Sweep:
    """The grid may grow, and nothing else may change. A run that was deleted is run again."""
    stored = read_sweep(folder)
    before, after = (
        {**leaves(concealed(x.settings)[0]), "grid": ", ".join(x.grid), "--init-from": x.init_from}
        for x in (stored, now)
    )
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            raise InputError(
                f"{folder} holds a sweep whose {key} is {before.get(key)}, not {after.get(key)}. "
                "Choose another --out."
            )
    grid = {
        key: [*values, *(x for x in now.grid[key] if x not in values)]
        for key, values in stored.grid.items()
    }
    finished = [name for name in stored.finished if (folder / name / directory.LATEST).exists()]
    return now.model_copy(update={"grid": grid, "finished": finished})
