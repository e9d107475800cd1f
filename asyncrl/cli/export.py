"""asyncrl-export."""

import sys
from pathlib import Path

from asyncrl.cli.parsing import FILE_HELP, Parser, add_flags
from asyncrl.processes.main import run_command, say

_DESCRIPTION = """Write a policy that runs without asyncrl, and a note on how to call it.

examples:
  asyncrl-export best_model.h5 --format onnx --out policy.onnx
  asyncrl-export runs/demo --format saved-model --out served/1"""

_FLAGS = [
    ("--format KIND", "The format: keras, saved-model or onnx. Default: from the suffix of --out."),
    ("--agent NAME", "The agent or policy to export, if the run has several policies."),
    ("--policy NAME", "With softmax, the export also gives a sampled action. Default: greedy."),
    ("--network NAME", "The new module:function of a custom network that has moved."),
    ("--trust", "Allow the checkpoint to import the modules that it names."),
]


def _parser() -> Parser:
    parser = Parser(
        "asyncrl-export", usage="%(prog)s FILE --out PATH [options]", description=_DESCRIPTION
    )
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    add("--out", type=Path, required=True, metavar="PATH", help="The file or directory to write.")
    add_flags(parser, _FLAGS)
    add("--episodes", type=int, metavar="N", help="Score the policy on N episodes. Default: 10.")
    return parser


def _export() -> int:
    arguments = _parser().parse(sys.argv[1:])

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.evaluation.locate import locate
    from asyncrl.evaluation.options import check_options
    from asyncrl.exporting.export import ExportRequest, export_policy
    from asyncrl.runs.checkpoint import read_checkpoint

    path = locate(arguments.file)
    checkpoint = read_checkpoint(path)
    options = check_options(network=arguments.network, trust=arguments.trust)
    order = ExportRequest(*(getattr(arguments, name) for name in ExportRequest._fields))
    note, error, scores, why_unscored = export_policy(path, checkpoint, options, order)
    say(f"Exported {path} (step {checkpoint.history.steps:,}) to {arguments.out}")
    say(f"The export was read back, and is within {error:.1e} of the agent on random observations.")
    for line in scores:
        say(line.replace("`", ""))
    if why_unscored is not None:
        say(f"A score is missing for this reason: {why_unscored}")
    say(f"This note says how to call it: {note}")
    return 0


def main() -> None:
    run_command("asyncrl-export", _export, runs_user_code=True)


if __name__ == "__main__":
    main()
