"""asyncrl-export."""

import sys
from pathlib import Path

from asyncrl.cli.commands import Parser, run_command, say

_DESCRIPTION = """Write a policy that runs without asyncrl, and a note on how to call it.

  asyncrl-export best_model.h5 --format onnx --out policy.onnx
  asyncrl-export runs/demo --format saved-model --out served/1"""


def _parser() -> Parser:
    usage = "%(prog)s FILE --format keras|saved-model|onnx --out PATH [options]"
    parser = Parser("asyncrl-export", usage=usage, description=_DESCRIPTION)
    add = parser.add_argument
    add("file", metavar="FILE", help="as for asyncrl-eval")
    add("--format", metavar="KIND", help="keras, saved-model or onnx (default: by the suffix)")
    add("--out", type=Path, required=True, metavar="PATH", help="X.keras, a directory or X.onnx")
    add("--agent", metavar="NAME", help="the agent or the policy, if there are several policies")
    add("--policy", metavar="NAME", help="greedy (default), or softmax to add a sampled action")
    add(
        "--episodes", type=int, metavar="N", help="to score the policy on; 0 for none (default: 10)"
    )
    add("--network", metavar="BUILDER", help="where your network's builder is now, as module:name")
    add("--trust", action="store_true", help="import what the checkpoint names")
    return parser


def _export() -> int:
    arguments = _parser().parse(sys.argv[1:])

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.evaluation.locate import locate
    from asyncrl.evaluation.options import check_options
    from asyncrl.exporting.export import Order, export_policy
    from asyncrl.runs.checkpoint import read_checkpoint

    path = locate(arguments.file)
    checkpoint = read_checkpoint(path)
    options = check_options(network=arguments.network, trust=arguments.trust)
    order = Order(*(getattr(arguments, name) for name in Order._fields))
    note, error, scores, why_unscored = export_policy(path, checkpoint, options, order)
    say(f"Exported {path} (step {checkpoint.history.steps:,}) to {arguments.out}")
    say(f"Read back, it is within {error:.1e} of the agent on random observations.")
    for line in scores:
        say(line.replace("`", ""))
    if why_unscored is not None:
        say(f"A score is missing for this reason: {why_unscored}")
    say(f"Its inputs and outputs, and what stays outside: {note}")
    return 0


def main() -> None:
    run_command("asyncrl-export", _export, runs_user_code=True)


if __name__ == "__main__":
    main()
