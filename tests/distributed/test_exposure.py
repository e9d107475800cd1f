from ipaddress import ip_address

import pytest

from asyncrl.distributed import addresses, exposure
from asyncrl.distributed.cluster import PS, Cluster
from asyncrl.errors import InputError

NAMES = {"me": ["127.0.1.1"], "both": ["127.0.1.1", "fd00::1", "10.0.0.1"], "peer": ["10.0.0.2"]}


@pytest.fixture(autouse=True)
def made_up_network(monkeypatch):
    monkeypatch.setattr(addresses, "resolve", lambda host: [*map(ip_address, NAMES.get(host, []))])
    monkeypatch.setattr(addresses, "is_here", lambda address: str(address) in NAMES["both"])
    monkeypatch.setattr(exposure.socket, "gethostname", lambda: "new")


def listens_on(ps, worker):
    return exposure.find_host(Cluster({"ps": [f"{ps}:1"], "worker": [f"{worker}:2"]}), PS)


def test_a_task_listens_where_its_peers_can_reach_it():
    assert listens_on("me", "me") == "127.0.1.1"
    assert listens_on("both", "peer") == "10.0.0.1"


@pytest.mark.parametrize(
    ("host", "message"),
    [
        ("me", "ps:0: me:1 is a loopback address here, which worker:0 at peer:2 cannot reach"),
        ("peer", r"ps:0: peer \(10.0.0.2\) is not an address of this host"),
        ("typo", "ps:0: its host name typo is unknown here"),
    ],
)
def test_an_address_that_cannot_work_is_refused(host, message):
    with pytest.raises(InputError, match=message):
        listens_on(host, "peer")


def test_a_new_machine_waits_for_its_own_name_to_lead_to_it(monkeypatch):
    answers = iter([[], ["10.0.0.2"], ["10.0.0.1"]])
    monkeypatch.setattr(addresses, "resolve", lambda host: [*map(ip_address, next(answers))])
    assert listens_on("new.team.svc", "peer") == "10.0.0.1"
