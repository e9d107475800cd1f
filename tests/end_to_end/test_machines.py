"""A user's cluster on test hosts, with real names, interfaces and network failures."""

import signal

from asyncrl.distributed import tls
from tests.support.clusters import TRAINING, Tasks, says, trains_on
from tests.support.hosts import run
from tests.support.visitors import NOBODY, servers_reached


def test_three_hosts_learn_cartpole_with_two_parameter_servers(shell, lab):
    spec = {
        "ps": ["a:2222", f"[{lab.ipv6('b')}]:2222"],
        "worker": ["a:2223", f"{lab.ipv4('b')}:2223", "c:2223", f"[{lab.ipv6('c')}]:2224"],
    }
    tasks = Tasks(shell, spec, lab)
    hosts = {"ps:0": "a", "ps:1": "b", "worker:1": "b", "worker:2": "c", "worker:3": "c"}
    others = [tasks.start(task, on=host) for task, host in hosts.items()]
    master = tasks.start("worker:0", "--env CartPole --steps 2M --stop-at-return 475 --out run")
    trains_on(master, shell, workers=4)
    assert "Stopped by stop_at_return" in master.finish().out
    for task in others:
        task.finish()
    assert shell.evaluate("run/best_model.h5 --episodes 20")["mean"] >= 300


def test_a_cut_heals_and_a_new_machine_takes_over_a_name(shell, lab):
    tasks = Tasks(shell, {"chief": ["a:2221"], "ps": ["a:2222"], "worker": ["b:2222"]}, lab)
    server, worker = tasks.start("ps:0"), tasks.start("worker:0")
    master = tasks.start("chief:0", f"{TRAINING} --set hang_timeout=5")
    trains_on(master, shell, workers=1)

    lab.cut("b")
    says(master, "worker:0 has been silent for 10 s")
    lab.heal("b")
    says(master, "worker:0 is back")
    trains_on(master, shell, workers=1)

    lab.cut("b")  # A machine that is switched off closes no connection.
    worker.process.kill()
    lab.name(b="d")
    worker = tasks.start("worker:0", on="d")
    says(worker, "Training CartPole-v1")
    trains_on(master, shell, workers=1)

    master.process.send_signal(signal.SIGINT)
    master.finish(130)
    worker.finish()
    server.finish()


def test_a_server_answers_on_its_own_address_and_only_to_the_key(shell, lab):
    # A second link, straight from d to a.
    run(
        *lab.on("d"),
        *f"ip link add side type veth peer name side netns {lab.namespace('a')}".split(),
    )
    for host, address in (("a", "10.232.0.1"), ("d", "10.232.0.4")):
        run(*lab.on(host), "sh", "-c", f"ip address add {address}/24 dev side; ip link set side up")
    tasks = Tasks(shell, {"ps": ["a:2222", "a:2223"], "worker": ["b:2222"]}, lab)
    servers = [tasks.start("ps:0"), tasks.start("ps:1", "--allow-open-ports")]
    for server in servers:
        says(server, "Waiting for the master")
    assert lab.answering("d", "a", [2222, 2223]) == [2222, 2223]
    assert lab.answering("d", "10.232.0.1", [2222, 2223]) == [2223]
    ports, key = [["a", 2222], ["a", 2223]], shell.folder / ".config/asyncrl/cluster.key"
    for host in "ad":
        assert servers_reached(shell, ports, NOBODY, key, lab.on(host)) == ports
        for wrong in (None, "none", tls.find_key(shell.folder / "other.key")):
            assert servers_reached(shell, ports, NOBODY, wrong, lab.on(host)) == []

    elsewhere = tasks.start("ps:0", on="c").finish(2)
    assert "ps:0: a (10.231.0.1) is not an address of this host" in elsewhere.err
    # Behind address translation, a task's own address does not lead to it.
    servers.append(tasks.start("ps:0", "--allow-open-ports", on="c"))
    says(servers[-1], "Waiting for the master")
    for server in servers:
        server.process.send_signal(signal.SIGINT)
        assert "Stopped ps:" in server.finish(130).err
