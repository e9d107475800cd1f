"""asyncrl-train with `--seeds` or `--grid`."""

import math
import signal
import sys
from pathlib import Path
from typing import Any

from asyncrl.cli.parsing import deliver
from asyncrl.cli.progress import describe_ending, how_to_resume, how_to_run, open_display
from asyncrl.config.files import to_yaml
from asyncrl.config.grid import SEED, Grid
from asyncrl.config.units import format_duration, format_score
from asyncrl.errors import RunError
from asyncrl.launch.launcher import launch_run
from asyncrl.launch.request import Request
from asyncrl.launch.sweep import Sweeper
from asyncrl.master.display import Display
from asyncrl.processes.main import say
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.results.curves import LEVEL
from asyncrl.results.pictures import SCORES, draw_scores, write_csv
from asyncrl.results.summary import summarize
from asyncrl.runs.atomic import replacing
from asyncrl.runs.directory import BEST, SUMMARY


def run_sweep(request: Request, grid: Grid, is_dry: bool) -> int:
    signals, display = StopSignals(), Display()
    sweeper = Sweeper(request, grid, signals)
    if is_dry:
        each = zip(sweeper.points, sweeper.check(every_seed=True), strict=True)
        deliver("".join(f"--- # {p.name}\n{to_yaml(x.model_dump())}" for p, x in each).rstrip())
        return 0
    with sweeper.opened() as folder:
        say(f"Sweep directory: {folder}")
        sweeper.train(_train_one, display)
        rows = summarize(folder, sweeper.points, sweeper.sweep.finished)
        say("\n" + format_summary(rows, [key for key in sweeper.sweep.grid if key != SEED]))
        _write_summary(folder / SUMMARY, rows)
        draw_scores([folder / point.name for point in sweeper.points], folder, display.warn)
        if winner := sweeper.keep_best():
            say(f"The best checkpoint is that of {winner}. It is copied to {folder / BEST}")
    if all(row["finished"] == row["runs"] for row in rows):
        say(f"Plot it: {how_to_run('plot', folder)} --out figure.pdf")
        return 0
    say(f"Resume it: {how_to_resume(request, folder)}")
    if signals.received is not None:
        return 128 + signals.received
    raise RunError(f"{sum(row['runs'] - row['finished'] for row in rows)} run(s) have failed.")


def format_summary(rows: list[dict[str, Any]], keys: list[str]) -> str:
    scores = [name for name in SCORES if any(math.isfinite(row[name]) for row in rows)]
    table = [[*keys, "finished", "steps", "time", *scores]]
    for row in rows:
        has_run = math.isfinite(row["step"])
        costs = [f"{row['step']:,.0f}", format_duration(row["time"])] if has_run else ["-", "-"]
        table.append([*(row[key] for key in keys), f"{row['finished']} of {row['runs']}", *costs])
        for name in scores:
            known = [x for x in (row[name], row[f"{name}_margin"]) if math.isfinite(x)]
            table[-1].append(" ± ".join(map(format_score, known)) or "-")
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    legend = (
        f"Each score is the mean of the runs' last values ± its {LEVEL:.0%} confidence interval."
    )
    return "\n".join([*lines, legend])


def _write_summary(path: Path, rows: list[dict[str, Any]]) -> None:
    try:
        with replacing(path) as partial:
            write_csv(partial, [list(rows[0]), *(list(row.values()) for row in rows)])
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}.") from None


def _train_one(request: Request) -> str:
    try:
        with open_display() as display:
            outcome = launch_run(request, display)
    except Interrupted as interrupted:
        say(str(interrupted), sys.stderr)
        return signal.Signals(interrupted.number).name
    assert outcome is not None
    say(describe_ending(outcome[0]))
    return outcome[0].stopped_by
