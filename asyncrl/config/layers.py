"""Partial settings from files, flags and `--set`, and how they combine."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from asyncrl.config.files import MAX_DEPTH, parse_yaml, read_config
from asyncrl.config.presets import Layer
from asyncrl.encoding import encode, is_tagged
from asyncrl.errors import InputError

SECTIONS = ("env", "algo", "network", "optimizer", "replay", "resources", "evaluation")


def merge(*layers: Layer) -> Layer:
    """Combine layers key by key, the last one winning."""
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            if (
                isinstance(value, dict)
                and isinstance(merged.get(key), dict)
                and not is_tagged(value)
            ):
                value = merge(merged[key], value)
            merged[key] = value
    return merged


def to_layer(entries: Mapping[Any, Any]) -> Layer:
    """Expand dotted keys, and `algo: dqn` into `algo: {name: dqn}`. Arguments become JSON."""
    layer: Layer = {}
    for dotted, value in entries.items():
        section, *keys = str(dotted).split(".")
        if len(keys) >= MAX_DEPTH:
            raise InputError(f"a key in {section!r} is nested more than {MAX_DEPTH} levels deep.")
        for key in reversed(keys):
            value = {key: value}
        if section in SECTIONS and not isinstance(value, dict):
            # A heading with every line under it commented out is null.
            value = {} if value is None else {"name": value}
        layer = merge(layer, {section: value})
    return map_kwargs(layer, encode)


def read_layer(path: Path | None) -> Layer:
    """The settings in a file, if one is given."""
    return {} if path is None else to_layer(read_config(path))


def map_kwargs(layer: Layer, change: Callable[[Any, str], Any]) -> Layer:
    """Apply `change` to each mapping of arguments for the user's code, and to its dotted key."""

    def within(section: Any, prefix: str) -> Any:
        if not isinstance(section, dict):
            return section
        changed = dict(section)
        for key, value in section.items():
            if str(key).endswith(("kwargs", "options")):
                changed[key] = change(value, f"{prefix}.{key}")
            elif key == "env":
                changed[key] = within(value, f"{prefix}.{key}")
            elif key == "wrappers" and isinstance(value, list | tuple):
                changed[key] = [within(x, f"{prefix}.{key}.{i}") for i, x in enumerate(value)]
        return changed

    return {name: within(x, name) if name in SECTIONS else x for name, x in layer.items()}


def dotted(layer: Layer) -> dict[str, Any]:
    """The settings by keys such as `algo.gamma`. What is nested deeper stays whole."""
    nested = {f"{name}.{k}": v for name in SECTIONS for k, v in layer.get(name, {}).items()}
    return nested | {key: value for key, value in layer.items() if key not in SECTIONS}


def leaves(layer: Layer, prefix: str = "") -> dict[str, Any]:
    """Every value by its dotted key, however deeply it is nested."""
    found: dict[str, Any] = {}
    for key, value in layer.items():
        name = f"{prefix}{key}"
        found |= leaves(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return found


def parse_assignment(assignment: str) -> Layer:
    """The layer that `--set KEY=VALUE` stands for."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip() or not text.strip():
        raise InputError(f"--set takes KEY=VALUE, as in algo.gamma=0.98, not {assignment!r}.")
    text = text.strip()
    # Only lists, mappings and quoted text get YAML's punctuation: "a #b" and "a: b" are text.
    if text[0] in "[{\"'" or re.fullmatch(r"[+-]?\.?\w[\w.+-]*", text):
        return to_layer({key.strip(): parse_yaml(text, f"--set {key}")})
    return to_layer({key.strip(): text})
