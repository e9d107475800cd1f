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
    add("--network", metavar="BUILDER", help="where your network's builder is now, as module:name")
    add("--trust", action="store_true", help="import what the checkpoint names")
    return parser


def _export() -> int:
    arguments = _parser().parse(sys.argv[1:])

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.evaluation.locate import locate
    from asyncrl.evaluation.trust import trusted_agent
    from asyncrl.exporting.export import export_policy
    from asyncrl.runs.checkpoint import read_checkpoint

    path = locate(arguments.file)
    checkpoint = trusted_agent(path, read_checkpoint(path), arguments.network, arguments.trust)
    note, error = export_policy(checkpoint, arguments.out, arguments.format, arguments.agent)
    say(f"Exported {path} (step {checkpoint.history.steps:,}) to {arguments.out}")
    say(f"Read back, it is within {error:.1e} of the agent on random observations.")
    say(f"Its inputs and outputs, and what stays outside: {note}")
    return 0


def main() -> None:
    run_command("asyncrl-export", _export)


if __name__ == "__main__":
    main()
