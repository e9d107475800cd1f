"""The numbers in an `info`, such as `is_success`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

MOST_NUMBERS = 64
_DEEPEST = 3
_LONGEST_NAME = 100


def numbers_in(info: Any) -> dict[str, float]:
    """The finite numbers and flags in `info`. Nested ones are named OUTER/INNER."""
    return (
        dict(islice(_walk(info, "", _DEEPEST), MOST_NUMBERS)) if isinstance(info, Mapping) else {}
    )


def success_in(numbers: Mapping[str, Any]) -> Any:
    """What an `info`, or the mean of several, says about success. None if it says nothing."""
    return numbers.get("is_success", numbers.get("success"))


def _walk(info: Mapping[Any, Any], prefix: str, levels: int) -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        if isinstance(value, (np.generic, np.ndarray)) and value.size == 1:
            value = value.item()
        if isinstance(value, Mapping) and levels > 1:
            yield from _walk(value, f"{prefix}{key}/", levels - 1)
        elif isinstance(value, (int, float)) and abs(value) < 1e300:  # This leaves out NaN.
            yield f"{prefix}{key}"[:_LONGEST_NAME].encode(errors="replace").decode(), float(value)
