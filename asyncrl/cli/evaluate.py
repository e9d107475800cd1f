"""asyncrl-eval."""

import json
import os
import sys
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any, TextIO

from asyncrl.cli.commands import Parser, deliver, run_command, say
from asyncrl.evaluation.options import Options, check_options

if TYPE_CHECKING:
    from asyncrl.evaluation.rollouts import Evaluation

_DESCRIPTION = """Play a checkpoint, and print each episode's return and their mean.

  asyncrl-eval saved_model.h5 --render
  asyncrl-eval runs/demo/best_model.h5 --episodes 100 --json
  asyncrl-eval runs/demo --watch"""

_METAVARS = {
    "env_python": "PATH",
    "network": "BUILDER",
    "seed": "S",
    "policy": "NAME",
    "epsilon": "E",
    "env": "ENV",
    "video": "FILE.mp4",
}


def _parser() -> Parser:
    parser = Parser("asyncrl-eval", usage="%(prog)s FILE [options]", description=_DESCRIPTION)
    add = parser.add_argument
    file_help = "a checkpoint, a run directory, or a file's name in the newest run under runs/"
    add("file", metavar="FILE", help=file_help)
    for name, field in Options.model_fields.items():
        flag = f"--{name.replace('_', '-')}"
        if field.annotation is bool:
            add(flag, action="store_true", help=field.description)
        else:
            add(flag, metavar=_METAVARS.get(name, "N"), help=field.description)
    add("--watch", action="store_true", help="play each new checkpoint until the training ends")
    add("--json", action="store_true", help="print one JSON object; all else goes to stderr")
    return parser


def _reserve_stdout() -> TextIO:
    """Take standard output, and send whatever else is printed there to standard error."""
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


def _as_json(result: "Evaluation") -> dict[str, Any]:
    return {
        "returns": result.returns,
        "lengths": result.lengths,
        "unfinished": result.unfinished,
        "mean": result.mean if result.returns else None,
        "std": result.std if result.returns else None,
        "policy_returns": result.policy_returns,
        "info_means": result.info_means,
        "step": result.step,
        "video": str(result.video) if result.video else None,
    }


def _evaluate() -> int:
    arguments = _parser().parse(sys.argv[1:])
    options = check_options(**{name: getattr(arguments, name) for name in Options.model_fields})
    json_output = _reserve_stdout() if arguments.json else None

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.evaluation.locate import follow, locate
    from asyncrl.evaluation.rollouts import play
    from asyncrl.runs.checkpoint import read_checkpoint

    if arguments.watch:
        checkpoints = follow(arguments.file)
    else:
        path = locate(arguments.file)
        checkpoints = iter([(path, read_checkpoint(path))])
    results = []
    for path, checkpoint in checkpoints:
        result = play(path, checkpoint, options, say)
        results.append(_as_json(result))
        if result.returns:
            count = len(result.returns)
            say(f"mean {result.mean:.2f}, std {result.std:.2f} over {count} episode(s)")
        if result.caveat is not None:
            say(result.caveat)
        for name, returns in result.policy_returns.items():
            say(f"{name}: mean {fmean(returns):.2f}, std {pstdev(returns):.2f}")
        for name, mean in result.info_means.items():
            say(f"info {name}: mean {mean:.4g}")
        if result.video:
            reason = "" if options.video else "There is no display. "
            say(f"{reason}Recorded {result.video}")
        if result.interrupted:
            break
    if json_output:
        earlier = {"checkpoints": results} if arguments.watch else {}
        deliver(json.dumps({**results[-1], "checkpoint": str(path), **earlier}), json_output)
    return 0


def main() -> None:
    run_command("asyncrl-eval", _evaluate, runs_user_code=True)


if __name__ == "__main__":
    main()
