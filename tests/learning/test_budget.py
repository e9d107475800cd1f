from asyncrl.learning.budget import Budget
from tests.support.in_process import settle


def budget(assignments):
    return Budget(settle(f"env=CartPole {assignments}")[0])


def test_schedules_follow_the_limit_that_is_further_along():
    both = budget("steps=1000 max_time=100")
    assert [both.progress(*at) for at in [(0, 0), (500, 10), (100, 75), (2000, 0)]] == [
        0,
        0.5,
        0.75,
        1,
    ]


def test_each_limit():
    limits = budget("steps=10 max_episodes=5 max_time=3 stop_at_return=0")
    assert limits.limit_reached(9, 4, 2.9, -0.1) is limits.limit_reached(9, 4, 2.9) is None
    standings = [(10, 0, 0), (0, 5, 0), (0, 0, 3), (0, 0, 0, 0.0)]
    names = ["steps", "max_episodes", "max_time", "stop_at_return"]
    assert [limits.limit_reached(*standing) for standing in standings] == names
    assert (limits.seconds_left(6, 1, 4.0), limits.seconds_left(6, 1, 0.0)) == (1, 2)
