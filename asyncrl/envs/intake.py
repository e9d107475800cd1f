"""Checks an environment's observations and masks, and copies them into a batch's arrays."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from asyncrl.envs.actions import flat_mask, needs_keys
from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.portable.vector import row_of
from asyncrl.envs.spaces import Observations, Spaces

_LARGEST = float(np.finfo(np.float32).max)


class Misfit(ValueError):
    """Says how an environment has broken its spaces or its interface."""


class NotFinite(Misfit):
    """A simulator gives such a number now and then, though it is otherwise sound."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


class Intake:
    """Holds and checks one policy's observations, before any stacking."""

    def __init__(self, spaces: Spaces, size: int, source: str) -> None:
        self._spaces = spaces = replace(spaces, depth=1)
        self._source = source
        self._parts = {name: part for name, part in spaces.parts.items() if name != MASK}
        self._watched = {k: p.limits for k, p in self._parts.items() if not p.takes_any_value}
        self.observations, self.finals = self._blank(size), self._blank(size)
        self._blank_row = self._blank(1)

    def show(self, row: int, observation: Any, mask: Any) -> None:
        """Store the observation to act on next. `mask` comes from the `info`."""
        self._write(self.observations, row, observation)
        if self._spaces.mask != "none":
            self._show_mask(row, observation, mask)

    def show_all(self, rows: slice, observations: Any, masks: Any, idle: np.ndarray) -> None:
        """As `show`, for a vector environment. The action of an `idle` row will be ignored."""
        self._write(self.observations, rows, observations)
        if self._spaces.mask != "none":
            masks = observations.get(MASK) if self._spaces.mask == "observation" else masks
            for row in (~idle).nonzero()[0].tolist():
                mask = row_of(masks, row)
                self._show_mask(rows.start + row, {MASK: mask}, mask)
        if np.count_nonzero(idle):
            for name, blank in self._blank_row.items():
                self.observations[name][rows][idle] = blank

    def write_final(self, row: int, observation: Any, mask: Any) -> None:
        """Store a truncated episode's last observation. No action follows, so any mask will do."""
        self._write(self.finals, row, observation)
        self._check({name: values[row : row + 1] for name, values in self.finals.items()})
        if self._spaces.mask != "none":
            missing = mask is None and self._spaces.mask == "info"
            flags = None if missing else self._flags(observation, mask)
            self.finals[MASK][row] = flags if flags is not None and self._has_options(flags) else 1

    def check(self, rewards: np.ndarray | None = None) -> None:
        """Check the values once all rows have been stored."""
        if rewards is not None and not np.abs(rewards).max() <= _LARGEST:
            row = int(np.abs(rewards).argmax())
            raise NotFinite(f"a reward is NaN or infinite ({rewards[row]})", row)
        self._check(self.observations)

    def clear(self, rows: slice) -> None:
        for name, blank in self._blank_row.items():
            self.observations[name][rows] = self.finals[name][rows] = blank

    def _blank(self, size: int) -> Observations:
        """Rows that fit the spaces, for agents who are not there yet."""
        batch = self._spaces.allocate(size)
        for name, part in self._spaces.parts.items():
            batch[name][...] = 1 if name == MASK else np.clip(0, *part.limits)
        return batch

    def _show_mask(self, row: int, observation: Any, mask: Any) -> None:
        flags = self._flags(observation, mask)
        if not self._has_options(flags):
            raise Misfit(f"its {MASK} allows no action, though the episode goes on")
        self.observations[MASK][row] = flags

    def _write(self, batch: Observations, row: int | slice, observation: Any) -> None:
        is_not_finite = False
        for name, part in self._parts.items():
            try:
                value, rows = np.asarray(part.pick(observation)), batch[name]
                # Assignment alone would broadcast a wrong shape, or wrap around, silently.
                if value.shape != (shape := rows[row].shape):
                    if value.squeeze().shape != rows[row].squeeze().shape:
                        raise ValueError(f"it has shape {value.shape}, not {shape}")
                    value = value.reshape(shape)
                rows[row] = value
                if rows.dtype.kind != "f" and value.dtype != rows.dtype:
                    lost = value[rows[row] != value]
                    if lost.size:
                        is_not_finite = lost.dtype.kind == "f" and not np.isfinite(lost).all()
                        raise ValueError(f"it holds {lost[0]}")
            except (LookupError, TypeError, ValueError, OverflowError) as error:
                reason = f"{error} is missing" if isinstance(error, KeyError) else error
                complaint = f"{name} does not fit {part.space}: {reason}"
                first = row.start if isinstance(row, slice) else row
                raise (
                    NotFinite(complaint, first) if is_not_finite else Misfit(complaint)
                ) from None

    def _check(self, batch: Observations) -> None:
        for name, (low, high) in self._watched.items():
            values, part = batch[name], self._parts[name]
            inside = (values >= low) & (values <= high)
            if np.count_nonzero(inside) == inside.size:  # This is faster than all().
                continue
            if not (is_finite := np.abs(values) <= _LARGEST).all():
                row = int(np.argwhere(~is_finite)[0, 0])
                raise NotFinite(f"{name} holds NaN or an infinite value", row)
            complaint = f"{name} holds {values[~inside][0]:g}, which is outside {part.space}"
            if part.box is not part.space:
                raise Misfit(complaint)
            # Many published environments overstep their bounds, and can be learned all the same.
            logging.getLogger("asyncrl").warning("warning: %s: %s.", self._source, complaint)
            largest = np.float32(_LARGEST)
            self._watched[name] = (np.array(-largest), np.array(largest))

    def _flags(self, observation: Any, mask: Any) -> np.ndarray:
        """The mask as one flag for each option."""
        actions, source = self._spaces.actions, self._spaces.mask
        mask = observation.get(MASK) if source == "observation" else mask
        if mask is None:
            raise Misfit(f"its {source} has no {MASK} this time")
        with suppress(TypeError, ValueError):
            flags = flat_mask(actions.space, mask)
            if ((flags == 0) | (flags == 1)).all():
                return flags != 0
        keys = " under the keys of the action's parts" * needs_keys(actions.space)
        raise Misfit(
            f"its {MASK} should hold {actions.options} flags of 0 or 1{keys}, not {mask!r}"
        )

    def _has_options(self, flags: np.ndarray) -> bool:
        branches = self._spaces.actions.branches
        return bool(np.logical_or.reduceat(flags, np.cumsum(branches) - branches).all())


def as_number(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise Misfit(f"a reward should be one number, not {reward!r}") from None
    except OverflowError:
        return math.inf
