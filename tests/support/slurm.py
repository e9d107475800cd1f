"""A real Slurm on the test hosts: a controller on `a`, and the nodes `a` and `b`."""

import shutil
import socket

import pytest

from tests.support.commands import wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost={machine}(a)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
AuthInfo=cred_expire=5
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
NodeName=a,b CPUs=2
PartitionName=all Nodes=a,b Default=YES
"""


@pytest.fixture
def slurm(lab):
    """Gives a function that starts one of Slurm's commands on `a`."""
    if not shutil.which("slurmctld"):
        pytest.skip("this test needs slurm-wlm")
    (folder := lab.folder / "slurm").mkdir()
    text = CONFIGURATION.format(machine=socket.gethostname().partition(".")[0], folder=folder)
    (folder / "slurm.conf").write_text(text)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    lab.shell.environment["SLURM_CONF"] = str(folder / "slurm.conf")
    daemons = [lab.start("a", "slurmctld -D"), *(lab.start(x, f"slurmd -D -N {x}") for x in "ab")]

    def start(command):
        return lab.start("a", command)

    try:
        wait_for(lambda: start("sinfo -h -o '%D %t'").finish().out == "2 idle\n", "the nodes", 60)
        yield start
    finally:
        for daemon in daemons:
            daemon.process.kill()
            daemon.process.wait()
