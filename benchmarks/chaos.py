"""Fifty seeded faults in one run on three test hosts: does it finish, learn and lose little?

Each fault comes while the run is training, but without waiting for the last one's victim to be
back. What a restore loses is taken from the master's word, and also measured from
outside: the last row of metrics against the checkpoint on disk.
"""

import argparse
import json
import random
import re
import sys
import time
from collections import Counter

from harness import scratch_lab, verdict

from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.clusters import Tasks
from tests.support.commands import wait_for

SPEC = {
    "chief": ["a:2221"],
    "ps": ["a:2222", "b:2222"],
    "worker": ["a:2223", "b:2223", "c:2223", "c:2224"],
}
SERVERS = ["ps:0", "ps:1"]
WORKERS = [f"worker:{number}" for number in range(4)]
SAVE_EVERY = 5.0
TARGET = 475


class Chaos:
    def __init__(self, lab, seed):
        self.lab, self.shell = lab, lab.shell
        self.rng = random.Random(seed)
        self.tasks = Tasks(lab.shell, SPEC, lab)
        self.flags = (
            f"--env CartPole --steps 1G --save-every {SAVE_EVERY} --seed {seed} --out run "
            "--set optimizer.learning_rate=5e-5"  # Else it has learned before the first fault.
        )
        self.commands = {task: self.tasks.start(task) for task in SERVERS + WORKERS}
        self.masters = [self.tasks.start("chief:0", self.flags)]
        self.losses = []

    def server_of(self, task):
        """The process that a task's command keeps going."""
        job, number = task.split(":")
        name = f"asyncrl-{'ps' if job == 'ps' else 'w'}{number}"
        [process] = wait_for(lambda: self.shell.processes(name), name)
        return process

    def kill(self, task):
        """Its supervisor restarts it, unless the whole command dies and has to be run again."""
        if self.rng.random() < 0.5:
            self.server_of(task).kill()
            return f"{task}'s process"
        self.commands[task].process.kill()
        self.commands[task].process.wait()
        self.commands[task] = self.tasks.start(task)
        return f"{task}'s command"

    def kill_worker(self):
        return self.kill(self.rng.choice(WORKERS))

    def kill_ps(self):
        victim = self.kill(self.rng.choice(SERVERS))
        logged = self.shell.metrics()[-1]["time"]  # Nothing is written until the server is back.
        saved = read_checkpoint(self.shell.folder / "run/saved_model.h5").history.seconds
        self.losses.append(logged - saved)
        return victim

    def kill_master(self, flags=None):
        self.masters[-1].process.kill()
        self.masters[-1].process.wait()
        self.masters.append(self.tasks.start("chief:0", flags or self.flags))
        return "chief:0"

    def freeze_worker(self):
        task = self.rng.choice(WORKERS)
        self.server_of(task).suspend()
        return task

    def cut_link(self):
        host, seconds = self.rng.choice("abc"), self.rng.uniform(2, 30)
        self.lab.cut(host)
        time.sleep(seconds)
        self.lab.heal(host)
        return f"{host} for {seconds:.0f} s"

    def await_training(self):
        """Until two new rows of metrics show a rising step. Returns the seconds that it took."""
        began = time.monotonic()
        seen = {json.dumps(row) for row in self.shell.metrics()}

        def rising():
            return len({r["step"] for r in self.shell.metrics() if json.dumps(r) not in seen}) > 1

        self.masters[-1].wait_for(rising, "training to go on")
        return time.monotonic() - began

    def reported_losses(self):
        text = "".join(master.err for master in self.masters)
        return [float(seconds) for seconds in re.findall(r"were lost \(([\d.]+) s", text)]

    def finish(self):
        """Set a limit that is a little way off, and return every task's exit status."""
        self.masters[-1].wait_for(lambda: self.shell.metrics()[-1]["workers"] == 4, "4 workers")
        self.kill_master(f"--resume run --steps {self.shell.steps_logged() + 400_000}")
        return [task.process.wait(240) for task in (self.masters[-1], *self.commands.values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=50)
    options = parser.parse_args()
    with scratch_lab() as lab:
        chaos = Chaos(lab, options.seed)
        kinds = ["kill_worker", "kill_ps", "kill_master", "freeze_worker", "cut_link"]
        faults = [kinds[i % len(kinds)] for i in range(options.faults)]
        chaos.rng.shuffle(faults)
        chaos.await_training()
        recoveries = []
        for number, kind in enumerate(faults, 1):
            time.sleep(chaos.rng.uniform(0, 3))
            victim = getattr(chaos, kind)()
            recoveries.append(chaos.await_training())
            row = lab.shell.metrics()[-1]
            print(
                f"{number:2} {kind} {victim}: training after {recoveries[-1]:.0f} s, at step "
                f"{row['step']:,} with {row['workers']} workers, score {row['return_mean']:.0f}",
                flush=True,
            )
        statuses = chaos.finish()
        left, steps = lab.shell.processes(), [row["step"] for row in lab.shell.metrics()]
        best, last = (
            lab.shell.evaluate(f"run/{name}_model.h5 --episodes 20")["mean"]
            for name in ("best", "saved")
        )
        reported = chaos.reported_losses()
    measured = max(chaos.losses, default=0)
    checks = {
        f"exit statuses {statuses}": not any(statuses),
        f"best checkpoint {best:.1f}, last {last:.1f}": best >= TARGET,
        f"{len(reported)} restores lost at most {max(reported, default=0):.1f} s as reported, "
        f"{measured:.1f} s by the metrics, of {SAVE_EVERY:g} s": (
            max([measured, *reported]) <= SAVE_EVERY
        ),
        "steps never fall in the metrics": steps == sorted(steps),
        f"{len(left)} processes left": not left,
    }
    print(f"{dict(Counter(faults))}; longest time to train again {max(recoveries):.0f} s")
    for text, met in checks.items():
        print(f"{text} ({verdict(met)})")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
