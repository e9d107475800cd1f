"""Another user and another host stay out, each beside a visitor that does get in."""

from pathlib import Path

from tests.support.visitors import NOBODY, servers_reached, socket_files

SERVE = """
import socket, sys, tempfile, time
from pathlib import Path
from asyncrl.backend.framework import tf
from asyncrl.distributed import confinement, server
from asyncrl.distributed.cluster import PS, local_cluster

def refusal(cluster):
    try:
        server.start_server(cluster, PS)
    except RuntimeError as error:
        print(error, flush=True)

bare = tf.distribute.Server({"ps": ["localhost:2222"]})
with local_cluster({"ps": 1, "worker": 1}) as cluster:
    confine, early = confinement.confine, []
    def after_a_visit(port, path):
        early.append(socket.create_connection(("127.0.0.1", port), 60))
        assert early[0].recv(4)[3] == 4
        confine(port, path)
    server.confine = after_a_visit
    server.start_server(cluster, PS)
    early[0].makefile("rb").read()
    print("the early visitor was cut off", flush=True)

    server.confine, closed = confine, server._servers[PS]
    confinement._replace = lambda *_: None
    confinement._CLOSING_SECONDS = 0.1
    refusal(cluster)
    cluster.folder.chmod(0o755)
    server._servers["kept"] = server._servers[PS]
    refusal(cluster)
print("ready", flush=True)
time.sleep(240)
"""


def test_a_server_cuts_early_visitors_and_refuses_to_serve_unless_it_is_closed(shell, lab):
    server = shell.start([*lab.on("a"), "python", "-c", SERVE])
    server.wait_for(lambda: "ready" in server.out, "the servers")
    cut_off, stuck, exposed, _ = server.out.splitlines()
    assert cut_off == "the early visitor was cut off"
    assert "will not serve: port" in stuck and "will not serve: other users can enter" in exposed
    # A bare server lets in both of the visitors of the next test.
    for host, address in (("a", "127.0.0.1"), ("b", "a")):
        assert servers_reached(shell, [[address, 2222]], NOBODY, on=lab.on(host))
    server.process.kill()


def test_a_local_run_has_no_port_and_no_socket_that_another_user_can_reach(shell, lab):
    shell.environment["TMPDIR"] = str(shell.folder / ("long: " * 20))
    Path(shell.environment["TMPDIR"]).mkdir()
    flags = "--env CartPole --algo ppo --workers 2 --steps 1G --out run"
    run = lab.start("a", f"asyncrl-train {flags}")
    run.wait_for(lambda: any(row["workers"] == 2 for row in shell.metrics()), "training")
    assert lab.listening("a") == []
    paths = socket_files(shell.processes())
    names = [Path(path).name for path in servers_reached(shell, paths)]
    assert names == ["learner-0", "ps-0", "worker-0", "worker-1"]
    assert servers_reached(shell, paths, NOBODY) == []
    [folder] = {Path(path).parent for path in paths}
    assert folder.stat().st_mode & 0o777 == 0o700
    run.process.terminate()
    run.finish(143)
    assert not folder.exists()
