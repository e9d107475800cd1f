"""Counts such as 200k and durations such as 30m."""

import re
from decimal import Decimal

_NUMBER = r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)"
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_TIME_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _scaled(text: str, units: dict[str, int]) -> Decimal | None:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.strip().lower().replace("_", ""))
    if match is None or match[2] not in units:
        return None
    return Decimal(match[1]) * units[match[2]]


def parse_count(value: object) -> object:
    """Turn "200k", "1e6" or "10M" into an integer. What is not text passes through."""
    if not isinstance(value, str):
        return value
    count = _scaled(value, _COUNT_UNITS)
    if count is None or count != int(count):
        raise ValueError("should be a whole number such as 5000, 200k, 1e6 or 10M")
    return int(count)


def parse_duration(value: object) -> object:
    """Turn "90s", "30m" or "2h" into seconds. What is not text passes through."""
    if not isinstance(value, str):
        return value
    seconds = _scaled(value, _TIME_UNITS)
    if seconds is None:
        raise ValueError("should be a duration such as 90s, 30m or 2h")
    return float(seconds)


def format_duration(seconds: float) -> str:
    """Format as H:MM:SS."""
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def format_score(score: float | None) -> str:
    """Format a score. One that is close to 0 keeps two significant digits."""
    if score is None:
        return "-"
    return f"{score:.2g}" if 0 < abs(score) < 0.1 else f"{score:,.{1 if abs(score) >= 10 else 2}f}"


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 0.1):.1f} MB"
