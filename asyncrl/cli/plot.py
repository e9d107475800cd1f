"""asyncrl-plot."""

import sys
from pathlib import Path

from asyncrl.cli.commands import Parser, run_command, say
from asyncrl.errors import InputError

_DESCRIPTION = """Draw the metrics of runs. Those that differ only in their seeds become one curve.

  asyncrl-plot runs/acrobot --out acrobot.png
  asyncrl-plot runs/a runs/b --x time --metric entropy --metric value_loss --out losses.pdf
  asyncrl-plot runs --group-by algo --out all.csv"""


def _parser() -> Parser:
    usage = "%(prog)s RUN... --out FILE [options]"
    parser = Parser("asyncrl-plot", usage=usage, description=_DESCRIPTION)
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run directory, or a folder of them")
    add(
        "--out",
        action="append",
        type=Path,
        required=True,
        metavar="FILE",
        help=".png, .svg, .pdf or .csv; repeatable",
    )
    add(
        "--metric",
        action="append",
        default=[],
        metavar="NAME",
        help="a key of metrics.jsonl; repeatable (default: the scores)",
    )
    add("--x", default="step", metavar="NAME", help="step (default), time or another metric")
    add(
        "--group-by",
        action="append",
        default=[],
        metavar="KEY",
        help="a setting, or name; repeatable (default: all but the seeds)",
    )
    add("--smooth", type=int, default=1, metavar="N", help="average each run over N rows")
    add("--title", metavar="TEXT", help="above the panels")
    return parser


def _plot() -> int:
    arguments = _parser().parse(sys.argv[1:])
    if not 1 <= arguments.smooth <= 10**9:
        raise InputError(f"--smooth is {arguments.smooth}: should be from 1 to a billion.")

    # These bring in NumPy, which --help has no need to wait for.
    from asyncrl.results import pictures
    from asyncrl.results.curves import curves_of
    from asyncrl.results.grouping import group_runs
    from asyncrl.results.reading import find_runs, read_log

    for path in arguments.out:
        pictures.kind_of(path)
    x = {"steps": "step"}.get(arguments.x, arguments.x)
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
