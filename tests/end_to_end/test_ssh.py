"""`--hosts`, through the system's ssh and a real sshd on each test host."""

import shutil
import signal
import sys
from pathlib import Path

from tests.support.clusters import says, trains_on
from tests.support.commands import ROOT, wait_for
from tests.support.visitors import NOBODY, servers_reached, socket_files


def test_three_hosts_learn_cartpole_with_no_open_port(shell, lab):
    for host in "bc":
        lab.start_sshd(host)
    run = lab.start(
        "a",
        "asyncrl-train --env CartPole --hosts localhost:1,b:2,root@c:1 --ps-tasks 2 "
        "--steps 2M --stop-at-return 475 --out run",
    )
    trains_on(run, shell, workers=4)
    assert len(lab.processes("b", "asyncrl-w")) == 2
    assert [lab.listening(host) for host in "abc"] == [[], [22], [22]]
    # sshd's own processes hold the tunnels' ends, and the workers' folders have links to them.
    paths = [x for x in socket_files(shell.processes()) if "asyncrl-" in x]
    paths += [str(x) for path in paths for x in Path(path).parent.glob("ps-*") if x.is_symlink()]
    paths = sorted({str(Path(path).resolve()) for path in paths})
    # Two servers, their tunnels' ends on two hosts, and four workers.
    assert len(servers_reached(shell, paths)) == 2 + 4 + 4
    assert servers_reached(shell, paths, NOBODY) == []
    assert run.finish().err == ""
    assert "Stopped by stop_at_return" in run.out
    assert shell.processes("asyncrl") == []
    wait_for(lambda: not any(Path(path).exists() for path in paths), "the sockets to go", 10)
    assert shell.evaluate("run/best_model.h5 --episodes 20")["mean"] >= 300


def test_errors_are_gathered_a_cut_heals_and_all_dies_with_the_launcher(shell, lab):
    (shell.folder / "here").mkdir()  # Only the launcher looks there, so the host needs a copy.
    shutil.copy(ROOT / "tests/support/toy_envs.py", shell.folder / "here/my_envs.py")
    sshd = lab.start_sshd("b")
    command = (
        "env PYTHONPATH=here asyncrl-train --env my_envs:Faulty --set env.kwargs.fault=exit "
        "--steps 1G "
        "--set env.kwargs.once=failed --hosts b:1 --algo impala --save-every 1s --out run"
    )
    run = lab.start("a", command)
    says(run, "b: worker:0 crashed, and restarts .*exited with status 0")
    trains_on(run, shell, workers=1)

    lab.cut("b")
    says(run, "b: the connection is lost, and will be tried until it is back")
    lab.heal("b")
    says(run, "worker:0 is back", times=2)
    trains_on(run, shell, workers=1)

    run.process.kill()
    wait_for(lambda: not shell.processes("asyncrl"), "the workers to end", seconds=40)
    assert lab.processes("a") == []
    saved = shell.steps_saved()
    again = lab.start("a", command)
    says(again, f"Resuming at step {saved:,}")
    again.process.send_signal(signal.SIGINT)
    assert "--resume run --hosts b:1" in again.finish(130).out
    assert sshd.process.poll() is None


def test_every_unfit_host_is_named_before_anything_starts(shell, lab):
    (shell.folder / "here").mkdir()
    shutil.copy(ROOT / "tests/support/toy_envs.py", shell.folder / "here/toys.py")
    (shell.folder / "here/my_envs.py").write_text("Counter = __import__('toys').Counter")
    (shell.folder / "older/asyncrl").mkdir(parents=True)
    (shell.folder / "older/asyncrl/__init__.py").write_text("__version__ = '0.0.1'")
    lab.start_sshd("a", "AllowStreamLocalForwarding no")
    lab.start_sshd("b")
    lab.start_sshd("c", PYTHONPATH=shell.folder / "older")
    lab.start_sshd("d", "StreamLocalBindMask 0")
    train = "env PYTHONPATH=here asyncrl-train --env my_envs:Counter --out run --hosts"
    lines = lab.start("a", f"{train} a:1,b:1,c:1,d:1,nobody@b:1").finish(2).err.splitlines()
    assert "ModuleNotFoundError: No module named 'toys'" in lines
    lines = [line for line in lines if "host " in line]
    expected = [
        "host a: its sshd refuses to forward a socket",
        "host b: building my_envs:Counter failed",
        "host c: it has asyncrl 0.0.1, but this machine has",
        "host d: its sshd opens tunnels to other users",
        "host nobody@b: ",
    ]
    assert [text in line for text, line in zip(expected, lines, strict=True)] == [True] * 5, lines

    bare = f"{sys.base_prefix}/bin/python3"
    lab.start_sshd("b", "Port 23", PYTHONPATH="/nowhere")
    (lab.folder / "config").write_text("Port 23\n" + (lab.folder / "config").read_text())
    missing = lab.start("a", f"{train} b:1,c:1 --remote-python {bare}").finish(2).err
    assert f"host b: asyncrl is not installed for {bare}." in missing
    assert "host c: ssh: connect to host c port 23: Connection refused." in missing
    assert not (shell.folder / "run").exists()
