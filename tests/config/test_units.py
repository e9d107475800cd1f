import pytest

from asyncrl.config.units import format_duration, parse_count, parse_duration


@pytest.mark.parametrize(
    ("text", "count"),
    [("200k", 200_000), ("1e6", 10**6), ("10M", 10**7), ("1.1k", 1100), ("1_000", 1000), (" 7", 7)],
)
def test_counts(text, count):
    assert parse_count(text) == count


@pytest.mark.parametrize("text", ["", "1.5", "ten", "1,000", "5s", "nan", "inf", "1e999999999"])
def test_bad_counts(text):
    with pytest.raises(ValueError, match="whole number"):
        parse_count(text)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("30m", 1800), ("1.5h", 5400), ("4", 4)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["soon", "5ms", "1:30", "3k"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


def test_format_duration():
    assert [format_duration(s) for s in (0, 59.7, 3725)] == ["0:00:00", "0:01:00", "1:02:05"]
