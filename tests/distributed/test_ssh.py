import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from asyncrl.distributed import ssh
from asyncrl.errors import InputError
from asyncrl.version import __version__


def test_hosts_are_spelt_as_ssh_takes_them():
    hosts = ssh.parse_hosts("a:8, me@b.example:1,[fd00::1]:2,localhost:3,", None)
    assert [(host.name, host.workers, host.is_here) for host in hosts] == [
        ("a", 8, False),
        ("me@b.example", 1, False),
        ("fd00::1", 2, False),
        ("localhost", 3, True),
    ]


@pytest.mark.parametrize(
    "text", ["", "a", "a:0", "a:-1", "a:8 b:8", "a:22:8", "-oProxyCommand=x:1", "$(x):1", "a:1,a:2"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="--hosts"):
        ssh.parse_hosts(text, None)


def test_a_line_that_a_cut_has_torn_is_only_a_disconnection(tmp_path, monkeypatch):
    fake = tmp_path / "ssh"
    fake.write_text(f"#!/bin/sh\nprintf '{ssh.MARK}[\"setba'; exit 255\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with closing(ssh.Login(ssh.Host("a", 1), [])) as login, pytest.raises(ssh.Disconnected):
        login.await_greeting()


def test_the_users_paths_stay_text_in_the_remote_command(tmp_path, monkeypatch):
    folder = tmp_path / "it's $(touch ran); a folder"
    folder.mkdir()
    python = folder / "py `touch ran`"
    python.write_text(f'#!/bin/sh\npwd; exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.chdir(folder)
    output = subprocess.check_output(
        ["sh", "-c", ssh._script(f"~/{folder.name}/{python.name}")],
        cwd=tmp_path,
        env={**os.environ, "HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        text=True,
    ).splitlines()
    assert (output[0], output[-1]) == (str(folder), ssh.MARK + json.dumps(__version__))
    assert list(tmp_path.rglob("ran")) == []
