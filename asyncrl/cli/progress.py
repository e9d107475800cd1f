"""What `asyncrl-train` shows: a live bar on a terminal, the result, and what to run next."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from asyncrl.config.units import format_score
from asyncrl.evaluation.trust import evaluated_variables, needs_trust
from asyncrl.launch.request import Request
from asyncrl.master.display import Display, Progress
from asyncrl.master.plan import Plan, Run
from asyncrl.variables import names_in

_ROOM_FOR_CTRL_C = 3
"""The terminal echoes ^C after the bar, and a line that wrapped would be drawn twice."""
_LAUNCH_FLAGS = ("cluster", "task", "cluster_key", "hosts", "listen", "ps_tasks", "remote_python")
_MODULES = {"eval": "evaluate"}


def describe_ending(run: Run) -> str:
    score = "" if run.return_mean is None else f", with a score of {format_score(run.return_mean)}"
    counts = f"at step {run.steps:,}, after {run.episodes:,} episodes"
    lines = [
        f"Stopped by {run.stopped_by} {counts}{score}",
        *(f"Policy {name}: {format_score(mean)}" for name, mean in run.policy_return_means.items()),
    ]
    if run.eval_return_mean is not None:
        lines.append(f"The last evaluation scored {format_score(run.eval_return_mean)}")
    return "\n".join(lines)


class LiveBar(Display):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._live: Live | None = None

    def warn(self, text: str) -> None:
        self.close()
        super().warn(text)

    def show(self, progress: Progress) -> None:
        left = progress.seconds_left
        total = 1.0 if left is None else progress.seconds + left
        row = Table.grid(padding=(0, 1), expand=True)
        row.width = self._console.width - _ROOM_FOR_CTRL_C
        row.add_column(ratio=1)
        row.add_column(no_wrap=True)
        bar = ProgressBar(total, 0.0 if left is None else progress.seconds)
        row.add_row(bar, Text(str(progress)))
        with suppress(OSError):  # The terminal may have hung up.
            if self._live is None:
                self._live = Live(row, console=self._console, auto_refresh=False)
                self._live.start()
                self._console.show_cursor()  # A killed run could not bring it back.
            self._live.update(row, refresh=True)

    def close(self) -> None:
        if self._live is not None:
            with suppress(OSError):
                self._live.stop()
            self._live = None


@contextmanager
def open_display() -> Iterator[Display]:
    console = Console()
    if not sys.stdout.isatty() or console.is_dumb_terminal:
        yield Display()
        return
    bar = LiveBar(console)
    try:
        yield bar
    finally:
        bar.close()


def next_steps(request: Request, run: Run, plan: Plan, is_interrupted: bool) -> list[str]:
    """The commands that may follow a run that was saved."""
    settings, renders = plan.settings, plan.problem.renders
    checkpoint = run.best_checkpoint if run.best_checkpoint.exists() else run.checkpoint
    flags = " --render" * renders + " --trust" * needs_trust(settings)
    title = "Watch it play" if renders else "Evaluate it"
    lines = [f"{title}: {how_to_run('eval', checkpoint)}{flags}"]
    needed = evaluated_variables(settings, settings.env)
    if is_interrupted:
        lines.append(f"Resume it: {how_to_resume(request, run.checkpoint.parent)}")
        needed = names_in(settings.model_dump())
    if unset := " ".join(f"{name}=VALUE" for name in needed if name not in os.environ):
        lines.append(f"Secrets are not saved, so first set them: export {unset}")
    return lines


def how_to_run(command: str, path: Path) -> str:
    return f"{_sibling(command)} {_quoted(path)}"


def how_to_resume(request: Request, folder: Path) -> str:
    words = [_sibling("train"), "--resume", _quoted(folder)]
    for name in _LAUNCH_FLAGS:
        if (value := getattr(request, name)) is not None:
            words += [f"--{name.replace('_', '-')}", shlex.quote(str(value))]
    return " ".join(words + ["--allow-open-ports"] * request.allow_open_ports)


def _sibling(name: str) -> str:
    called_as = Path(os.environ.get("ASYNCRL_CALLED_AS", sys.argv[0]))
    sibling = called_as.with_name(f"asyncrl-{name}")
    on_path = shutil.which(sibling.name)
    if not (sibling.exists() or on_path):
        return shlex.join([sys.executable, "-m", f"asyncrl.cli.{_MODULES.get(name, name)}"])
    if not sibling.exists() or (on_path and sibling.samefile(on_path)):
        return sibling.name
    return _quoted(sibling) if sibling.parent != Path() else f"./{sibling}"


def _quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
