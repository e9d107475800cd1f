"""asyncrl-plot."""

import sys
from pathlib import Path

from asyncrl.cli.parsing import Parser, add_flags
from asyncrl.errors import InputError
from asyncrl.processes.main import run_command, say

_DESCRIPTION = """Draw the metrics of runs. Runs that differ only in their seeds become one curve.

examples:
  asyncrl-plot runs/acrobot --out acrobot.png
  asyncrl-plot runs/a runs/b --x time --metric entropy --metric value_loss --out losses.pdf
  asyncrl-plot runs --group-by algo --out all.csv

You can give --out, --metric and --group-by several times."""

_FLAGS = [
    ("--metric NAME", "A metric from metrics.jsonl to draw. Default: the scores."),
    ("--x NAME", "The horizontal axis: step, time or another metric. Default: step."),
    ("--group-by KEY", "Draw one curve for each value of this setting, or of the runs' name."),
    ("--title TEXT", "A title for the figure."),
]


def _parser() -> Parser:
    parser = Parser(
        "asyncrl-plot", usage="%(prog)s RUN... --out FILE [options]", description=_DESCRIPTION
    )
    add, out_help = parser.add_argument, "The file to write: .png, .svg, .pdf or .csv."
    add("runs", nargs="+", type=Path, metavar="RUN", help="A run directory, or a folder of them.")
    add("--out", action="append", type=Path, required=True, metavar="FILE", help=out_help)
    add_flags(parser, _FLAGS, repeatable=("--metric", "--group-by"))
    add("--smooth", type=int, default=1, metavar="N", help="Average each run over N rows.")
    return parser


def _plot() -> int:
    arguments = _parser().parse(sys.argv[1:])
    if not 1 <= arguments.smooth <= 10**9:
        raise InputError(f"--smooth is {arguments.smooth}, but it should be from 1 to a billion.")

    # These bring in NumPy, which --help has no need to wait for.
    from asyncrl.results import pictures
    from asyncrl.results.curves import curves_of
    from asyncrl.results.grouping import group_runs
    from asyncrl.results.reading import find_runs, read_log

    for path in arguments.out:
        pictures.kind_of(path)
    x = {"steps": "step", None: "step"}.get(arguments.x, arguments.x)
    metrics = list(dict.fromkeys(arguments.metric)) or pictures.SCORES
    runs, logs = find_runs(arguments.runs), []
    for run in runs:
        try:
            logs.append(read_log(run, x, metrics))
        except InputError as error:
            if len(runs) == 1:
                raise
            say(f"warning: {error} That run is left out.", sys.stderr)
    pictures.check_metrics(logs, [x, *arguments.metric])
    groups = group_runs(logs, arguments.group_by)
    curves = curves_of(groups, metrics, arguments.smooth)
    if not curves:
        raise InputError(f"no run has a value of {metrics[0]} against {x} yet.")
    for log in logs:
        if not log.series:
            say(f"warning: {log.directory} has nothing to draw, and is left out.", sys.stderr)
    for metric in sorted({*arguments.metric} - {curve.metric for curve in curves}):
        say(f"warning: no run has a value of {metric} against {x}.", sys.stderr)
    for env, label, own in groups:
        say(f"{env}, {label}: {sum(bool(log.series) for log in own)} run(s)")
    for path in arguments.out:
        try:
            pictures.write(curves, x, arguments.title, path)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}.") from None
        say(f"Wrote {path}")
    return 0


def main() -> None:
    run_command("asyncrl-plot", _plot)


if __name__ == "__main__":
    main()
