"""asyncrl-eval."""

import json
import sys
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

from asyncrl.cli.parsing import FILE_HELP, Parser, add_flags, deliver
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.evaluation.options import Options, check_options
from asyncrl.processes.main import reserve_stdout, run_command, say

if TYPE_CHECKING:
    from asyncrl.evaluation.episodes import Evaluation

_DESCRIPTION = """Evaluate a checkpoint, and print the return of each episode and their mean.

examples:
  asyncrl-eval saved_model.h5 --render
  asyncrl-eval runs/demo/best_model.h5 --episodes 100 --json
  asyncrl-eval runs/shop --trust --set env.kwargs.year=2024
  asyncrl-eval runs/demo --watch"""

_FLAGS = [
    ("--episodes N", "The number of episodes. Default: 10."),
    ("--seed S", "The seed of the episodes. The same seed gives the same returns. Default: 0."),
    ("--max-episode-steps N", "Stop an episode after this many steps, if it has not ended."),
    ("--policy NAME", "How to choose actions: softmax, gaussian or greedy."),
    ("--epsilon E", "The chance of a uniformly random action in each step."),
    ("--env ENV", "Evaluate on this other environment, which must have the same spaces."),
    ("--set KEY=VALUE", "Change a setting of the environment, such as env.kwargs.year=2024."),
    ("--env-python PATH", "Run the environment in this other Python interpreter."),
    ("--network NAME", "The new module:function of a custom network that has moved."),
    ("--render", "Show the episodes in a window. Without a display, record a video."),
    ("--fps N", "The frames a second of the window or the video. Default: real time."),
    ("--video FILE.mp4", "Record the episodes in this file."),
    ("--trust", "Allow the checkpoint to import the modules and start the programs it names."),
    ("--watch", "Evaluate each new checkpoint of a run until its training ends."),
    ("--json", "Print the result as one JSON object. All else goes to standard error."),
]


def _parser() -> Parser:
    parser = Parser("asyncrl-eval", usage="%(prog)s FILE [options]", description=_DESCRIPTION)
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    add_flags(parser, _FLAGS, repeatable=("--set",))
    return parser


def _as_json(result: "Evaluation") -> dict[str, Any]:
    return {
        "returns": result.returns,
        "lengths": result.lengths,
        "unfinished": result.unfinished,
        "mean": result.mean if result.returns else None,
        "std": result.std if result.returns else None,
        "success_rate": result.success_rate,
        "policy_returns": result.policy_returns,
        "info_means": result.info_means,
        "step": result.step,
        "video": str(result.video) if result.video else None,
    }


def _evaluate() -> int:
    arguments = _parser().parse(sys.argv[1:])
    flags = {name: x for name, x in vars(arguments).items() if name in Options.model_fields}
    options = check_options(merge(*map(parse_assignment, arguments.set)), **flags)
    json_output = reserve_stdout() if arguments.json else None

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.evaluation.episodes import evaluate_checkpoint
    from asyncrl.evaluation.locate import follow, locate
    from asyncrl.runs.checkpoint import read_checkpoint

    if arguments.watch:
        checkpoints = follow(arguments.file)
    else:
        path = locate(arguments.file)
        checkpoints = iter([(path, read_checkpoint(path))])
    results = []
    for path, checkpoint in checkpoints:
        result = evaluate_checkpoint(path, checkpoint, options, say)
        results.append(_as_json(result))
        if result.returns:
            count = len(result.returns)
            say(f"mean {result.mean:.2f}, std {result.std:.2f} over {count} episode(s)")
        if result.success_rate is not None:
            say(f"success rate {result.success_rate:.0%}")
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
