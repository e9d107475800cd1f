"""Two test hosts in network namespaces, joined by one link."""

import os
import shutil
import subprocess
import uuid
from typing import NamedTuple

import pytest


class Hosts(NamedTuple):
    inside: str
    """The prefix that runs a command on the first host."""
    outside: str
    address: str
    """The first host's, as the second reaches it."""


@pytest.fixture
def hosts():
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    names = [f"asyncrl-{uuid.uuid4().hex[:8]}" for _ in range(2)]

    def ip(command, check=True):
        return subprocess.run(["ip", *command.split()], check=check).returncode

    try:
        if any(ip(f"netns add {name}", check=False) for name in names):
            pytest.skip("this system does not allow network namespaces")
        ip(f"link add link0 netns {names[0]} type veth peer name link0 netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.231.0.{number}/24 dev link0")
            ip(f"-n {name} link set link0 up")
            ip(f"-n {name} link set lo up")
        yield Hosts(*(f"ip netns exec {name}" for name in names), "10.231.0.1")
    finally:
        for name in names:
            ip(f"netns delete {name}", check=False)
