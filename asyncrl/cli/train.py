"""asyncrl-train."""

import os
import signal
import sys
from contextlib import nullcontext

from asyncrl.cli.parsing import Parser, add_flags, deliver
from asyncrl.config.files import to_yaml
from asyncrl.config.grid import parse_grid
from asyncrl.config.layers import parse_assignment
from asyncrl.config.presets import ALGORITHMS, DEFAULT_ALGORITHM
from asyncrl.config.reference import as_text
from asyncrl.errors import InputError
from asyncrl.launch.request import Request, make_request
from asyncrl.processes.main import run_command, say
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.runs.sweep import is_sweep

_DESCRIPTION = """Train an agent with asynchronous workers and a TensorFlow parameter server.

examples:
  asyncrl-train --env CartPole
  asyncrl-train --env my_envs:Maze --algo auto --set env.kwargs.size=9 --max-time 5m
  asyncrl-train --env Breakout --workers 8 --max-time 30m --out runs/demo
  asyncrl-train --resume runs/demo --steps 5M
  asyncrl-train --env Acrobot --grid algo=a3c,ppo --seeds 1,2,3 --eval-every 10s
  asyncrl-train --env Breakout --hosts localhost:6,node1:8,node2:8"""

_FLAGS = {
    "what to train": [
        ("--env ENV", "The environment: a name such as CartPole or Breakout, or module:Class."),
        ("--algo NAME", f"auto, or {', '.join(ALGORITHMS)}. Default: {DEFAULT_ALGORITHM}."),
        ("--topology KIND", "Who computes gradients: all workers, or one central learner."),
        ("--replay KIND", "The replay buffer: none, uniform, prioritized or module:Class."),
        (
            "--network NAME",
            "The network: mlp, small-cnn, nature-cnn, impala-cnn or module:function.",
        ),
        ("--lstm", "Add an LSTM, so that the agent can remember earlier steps."),
        ("--init-from FILE", "Start a new run from the weights of this checkpoint."),
        ("--env-python PATH", "Run the environments in this other Python interpreter."),
        ("--workers N", "The number of worker processes. Default: one for each core, up to 16."),
        ("--envs-per-worker N", "The number of copies of the environment in each worker."),
        ("--seed S", "The seed of all random numbers. Default: 0."),
        ("--env-seed S", "A separate seed for the environments."),
        ("--repeatable", "Use one worker, so that the same command gives the same weights."),
    ],
    "when to stop (the first limit that is met ends the run)": [
        ("--steps N", "Stop after this many steps over all workers, such as 200k or 10M."),
        ("--max-time T", "Stop after this much training time, such as 90s, 30m or 2h."),
        ("--max-episodes N", "Stop after this many episodes over all workers."),
        (
            "--stop-at-return R",
            "Stop when the last 100 episodes, or an evaluation, score R on average.",
        ),
    ],
    "evaluation during training": [
        ("--eval-every T", "Evaluate the agent this often. The best score picks best_model.h5."),
        ("--eval-episodes N", "The number of episodes in each evaluation. Default: 10."),
        ("--eval-render", "Show the first episode of each evaluation in a window."),
        ("--eval-video", "Record the first episode of each evaluation in the run directory."),
    ],
    "the run directory": [
        ("--out DIR", "Save the run here. Default: runs/ENV-ALGO-DATE-TIME."),
        ("--resume DIR", "Continue the run or the sweep in this directory."),
        ("--runs-dir DIR", "Make the default directory here, in place of runs/."),
        ("--no-save", "Write no files."),
        ("--save-every T", "The training time between two checkpoints. Default: 60s."),
        (
            "--keep-checkpoints N",
            "Also keep the last N checkpoints, in files named by their steps.",
        ),
        ("--name TEXT", "A name for the run. Its default directory and plots use that name."),
        ("--note TEXT", "A note to store with the run."),
    ],
    "settings and sweeps": [
        ("--set KEY=VALUE", "Change one setting. You can give this flag several times."),
        ("--config FILE", "Read settings from a YAML or JSON file. Flags and --set override it."),
        ("--list-settings", "List every setting with its meaning."),
        ("--debug", "Train in this process, with one worker, so that breakpoints work."),
        ("--dry-run", "Print the values of all settings, and do not train."),
        ("--seeds S,...", "Train one run for each seed, such as 1,2,3 or 1-5."),
        ("--grid KEY=V,...", "Train one run for each value. Repeat the flag for more settings."),
    ],
    "several machines": [
        ("--hosts HOST:N,...", "Start N workers on each host, over SSH."),
        ("--remote-python PATH", "The Python interpreter that has asyncrl on those hosts."),
        ("--listen HOST:PORT", "Accept workers from other machines at this local address."),
        ("--join HOST:PORT", "Start workers here for the run that listens at this address."),
        ("--ps-tasks N", "The number of parameter servers on this machine. Default: 1."),
        ("--cluster FILE", "Run one task of the cluster that this file or TF_CONFIG describes."),
        (
            "--task JOB:INDEX",
            "The task to run: ps:N, worker:N, learner:0, evaluator:0 or chief:0.",
        ),
        (
            "--cluster-key FILE",
            "The key that the tasks share. Default: ~/.config/asyncrl/cluster.key.",
        ),
        ("--allow-open-ports", "Let the task listen on every address of its machine."),
        ("--wait-timeout T", "How long a task waits for a missing task. Default: 10m."),
    ],
}
"""A flag that is no field of `Request` is a setting."""


def make_parser() -> Parser:
    usage = "%(prog)s (--env ENV | --config FILE | --resume DIR | --join HOST:PORT) [options]"
    parser = Parser("asyncrl-train", usage=usage, description=_DESCRIPTION)
    for title, flags in _FLAGS.items():
        add_flags(parser.add_argument_group(title), flags, repeatable=("--set", "--grid"))
    return parser


def _train() -> int:
    words = sys.argv[1:]
    flags = vars(make_parser().parse(words))
    if flags.pop("list_settings"):
        deliver(as_text())
        return 0
    is_dry, grid = flags.pop("dry_run"), parse_grid(flags.pop("grid"), flags.pop("seeds"))
    overrides = list(map(parse_assignment, flags.pop("set")))
    request = make_request(flags, overrides, ("asyncrl-train", *words))
    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.cli.sweep import run_sweep
    from asyncrl.launch.launcher import dry_run
    from asyncrl.launch.machines import slurm

    try:
        if grid or is_sweep(request.resume):
            if request.debug:
                raise InputError("--debug trains one run, so it cannot be used with a sweep.")
            if request.join or request.listen:
                raise InputError("--join and --listen are for one run, and not for a sweep.")
            os.environ.pop(slurm.TASKS, None)  # Each task of an srun has a sweep of its own.
            return run_sweep(request, grid, is_dry)
        if is_dry:
            deliver(to_yaml(dry_run(request, StopSignals()).model_dump()).rstrip())
            return 0
        return _train_one(request)
    except Interrupted as interrupted:
        say(str(interrupted), sys.stderr)
        return 128 + interrupted.number


def _train_one(request: Request) -> int:
    from asyncrl.cli.progress import describe_ending, next_steps, open_display
    from asyncrl.launch.launcher import launch_run
    from asyncrl.master.display import Display

    # A live bar would draw over a debugger's prompt.
    with nullcontext(Display()) if request.debug else open_display() as display:
        outcome = launch_run(request, display)
    if outcome is None:
        return 0
    run, plan = outcome
    is_interrupted = run.stopped_by in signal.Signals.__members__
    say(describe_ending(run))
    if run.directory is not None:
        say(f"Saved: {run.checkpoint}")
        for line in next_steps(request, run, plan, is_interrupted):
            say(line)
    return 128 + signal.Signals[run.stopped_by] if is_interrupted else 0


def main() -> None:
    run_command("asyncrl-train", _train)


if __name__ == "__main__":
    main()
