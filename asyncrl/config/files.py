"""Reading and writing YAML (1.2, so JSON too), within limits."""

import io
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from asyncrl.errors import InputError

MAX_BYTES = 64 * 1024
MAX_DEPTH = 16
MAX_VALUES = 10_000
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*"?)|//.*')


class _Constructor(SafeConstructor):
    """Keeps what looks like a date as text, which is all that a setting can hold."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _Representer(SafeRepresenter):
    """Writes 1.0e-05 for 1e-05, which a YAML 1.1 reader such as PyYAML would take for text."""

    def represent_float(self, data: float) -> Any:
        node = super().represent_float(data)
        node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)
        return node


_Representer.add_representer(float, _Representer.represent_float)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.Representer = _Representer
    return yaml


def read_config(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    _check_size(data, str(path))
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path.suffix.lower() == ".json":
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", text)
    content = parse_yaml(text, str(path))
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{path} should hold lines of the form 'key: value'.")
    return content or {}


def _check_size(data: bytes, source: str) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{source} is larger than {MAX_BYTES // 1024} KiB, the limit for settings."
        )


def check_readable(content: dict[str, Any], source: str) -> None:
    """Refuse settings whose file `read_config` would refuse."""
    text = to_yaml(content)
    _check_size(text.encode(), source)
    _check_limits(text, source)


def parse_yaml(text: str, source: str) -> Any:
    """The value that `text` holds. `source` names it in errors."""
    with suppress(ValueError, RecursionError):
        json.loads(text)
        text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not.
    try:
        _check_limits(text, source)
        return _yaml().load(text)
    except InputError:
        raise
    except MarkedYAMLError as error:
        raise InputError(_explain(error, text, source)) from None
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        raise InputError(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from None


def _explain(error: MarkedYAMLError, text: str, source: str) -> str:
    place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    hint = ""
    if "\xa0" in text:
        line = text.count("\n", 0, text.index("\xa0")) + 1
        hint = f" Line {line} has a no-break space."
    elif re.search(r"^ *\t", text, re.MULTILINE):
        hint = " Indent with spaces, not tabs."
    # These complaints quote a value, which may be a password.
    problem = re.sub(r" with value .*", "", " ".join(str(error.problem).split()))
    if re.search("undefined (alias|tag)|constructor for the tag", problem):
        problem = "a value begins with * or !, so put it in quotes"
    return f"{source}{place}: {problem}.{hint}"


def _check_limits(text: str, source: str) -> None:
    """Count values as aliases would expand them, before anything is built."""
    values = 0
    enclosing: list[tuple[str | None, int]] = []
    anchored_sizes: dict[str | None, int] = {}
    for event in _yaml().parse(text):
        if isinstance(event, events.CollectionStartEvent):
            enclosing.append((event.anchor, values))
            anchored_sizes[event.anchor] = MAX_VALUES  # An alias from inside would never end.
            values += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, values_before = enclosing.pop()
            anchored_sizes[anchor] = values - values_before
        elif isinstance(event, events.AliasEvent):
            values += anchored_sizes.get(event.anchor, 1)
        elif isinstance(event, events.ScalarEvent):
            values += 1
        if len(enclosing) > MAX_DEPTH:
            raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.")
        if values > MAX_VALUES:
            raise InputError(f"{source} holds more than {MAX_VALUES:,} values.")


def to_yaml(content: dict[str, Any]) -> str:
    """Text that `parse_yaml` turns back into `content`, with the keys in their order."""
    yaml = _yaml()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(content, text)
    return text.getvalue()
