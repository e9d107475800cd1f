import pytest

from asyncrl.errors import InputError
from asyncrl.launch.launcher import choose_launch
from asyncrl.launch.machines.slurm import first_host, spread
from asyncrl.launch.request import make_request


@pytest.mark.parametrize(
    ("nodes", "first"),
    [("a", "a"), ("a,b", "a"), ("n[07-09,12],gpu1", "n07"), ("r[2,5]-n[1-3].x,b[1-2]", "r2-n1.x")],
)
def test_the_first_host_of_a_node_list(nodes, first):
    assert first_host(nodes) == first


@pytest.mark.parametrize(
    ("workers", "cores", "shares"),
    [(12, [4, 8], [4, 8]), (6, [4, 8], [2, 4]), (1, [1, 8], [1, 0]), (5, [1, 1], [3, 2])],
)
def test_workers_are_spread_by_the_tasks_cores(workers, cores, shares):
    assert spread(workers, cores) == shares


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"join": "a:1", "env": "CartPole"}, "--join takes no env, because"),
        ({"join": "a:1", "out": "run"}, "--join takes no --out"),
        ({"join": "a"}, "the address of --join is 'a'; it should be like"),
        ({"listen": "a:1", "debug": True}, "takes no --hosts, --listen"),
    ],
)
def test_flags_that_do_not_go_with_joining_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        choose_launch(make_request(flags, [], []))
