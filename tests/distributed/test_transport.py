import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from asyncrl.distributed import tls, transport
from asyncrl.distributed.cluster import PS, Cluster, Endpoint, Task, private_folder
from asyncrl.errors import InputError
from tests.support.clusters import loopback_spec
from tests.support.commands import wait_for


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", tls.KEY_VARIABLE):
        monkeypatch.delenv(name, raising=False)


def test_tasks_that_start_together_make_one_private_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: tls.find_key(None).read_bytes(), range(8)))
    [path] = (tmp_path / ".config/asyncrl").iterdir()
    assert keys == {path.read_bytes()}
    assert (path.name, path.stat().st_mode & 0o777) == ("cluster.key", 0o600)


def test_a_flag_comes_before_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv(tls.KEY_VARIABLE, "~/one.key")
    assert tls.find_key(None) == tmp_path / "one.key"
    assert tls.find_key(tmp_path / "two.key") == tmp_path / "two.key"


def test_a_key_that_cannot_be_used_is_named(tmp_path):
    tls.find_key(tmp_path / "open.key").chmod(0o640)
    (tmp_path / "text.key").write_text("hunter2")
    for name, message in (
        ("open.key", "chmod 600 .*open.key"),
        ("text.key", "text.key: it holds no key.*Copy .*text.key from the master's machine"),
        ("text.key/x", "cannot use the cluster key .*Copy"),
    ):
        with pytest.raises(InputError, match=message):
            tls.find_key(tmp_path / name)
    assert (tmp_path / "text.key").read_text() == "hunter2"


def test_much_data_crosses_both_ways_at_once_and_only_with_the_same_key(tmp_path):
    spec, said = loopback_spec(ps=1, worker=1), []
    there, back = (random.Random(seed).randbytes(5_000_000) for seed in (0, 1))
    with private_folder() as folder, transport.listen_at(folder / PS.name) as listener:

        def seen_from(task, key):
            endpoint = Endpoint(task, "127.0.0.1", tls.find_key(tmp_path / key))
            return Cluster(spec, None, folder, endpoint)

        transport.start_tls_listener(seen_from(PS, "ours"), said.append)
        with pytest.raises(
            InputError, match=r"ps:0 at \S+ has another cluster key.*Copy \S+theirs"
        ):
            transport.why_silent(seen_from(Task("worker", 0), "theirs"), PS)
        assert "A task on 127.0.0.1 has another cluster key" in wait_for(lambda: said, "a note")[0]

        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(transport.start_proxy(seen_from(Task("worker", 0), "ours"))))
            client.sendall(b"CONNECT ps-0:1 HTTP/1.1\r\nHost: ps-0:1\r\n\r\n")
            assert client.recv(19, socket.MSG_WAITALL) == b"HTTP/1.1 200 OK\r\n\r\n"
            with listener.accept()[0] as server:
                for end, data in ((client, there), (server, back)):
                    threading.Thread(target=end.sendall, args=[data]).start()
                assert server.recv(len(there), socket.MSG_WAITALL) == there
                assert client.recv(len(back), socket.MSG_WAITALL) == back
            assert client.recv(1) == b""
