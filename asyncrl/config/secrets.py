"""Finding passwords and tokens in settings, and keeping them out of files and messages."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from asyncrl import variables
from asyncrl.config.layers import map_kwargs
from asyncrl.config.presets import Layer
from asyncrl.encoding import TAG, is_tagged

PREFIX = "ASYNCRL_"
_PASSWORD = r"(password|passwd|passphrase|passcode|\bpwd|\bpw|^((db|user|admin|smtp) ?)?pass$)s?\b"
_KINDS_OF_KEY = (
    "api|app|access|account|auth|client|encryption|licen[cs]e|private|secret|service|session"
    "|signing|ssh|subscription|anthropic|aws|azure|openai|wandb"
)
_SECRET = re.compile(
    rf"{_PASSWORD}|credentials?\b|({_KINDS_OF_KEY}) ?keys?\b"
    r"|(token|secrets?|\bauth|authorization|\bbearer|\bcookies?|\bcreds|\bjwt)"
    r"( (value|dev|test|staging|prod))?$"
)
_HARMLESS = re.compile(
    r"\b(file|path|dir|folder|name|id|url|uri|endpoint|type|mode|length|size|var|variable)$"
    r"|^(bos|eos|pad|unk|sep|cls|mask|start|end|stop) token$"
)
"""Keys that say where a secret is, and the tokens of language models."""
_IN_URLS = (
    re.compile(r"\w://[^\s/:@]*:(?!\d+/)(?P<secret>[^\s]+)@"),
    re.compile(r"^[^\s/:@]+:(?P<secret>\S+)@\w+\("),
    re.compile(r"\b(?:https?|wss?|mqtts?|nats)://(?P<secret>[^\s/:@]+)@", re.IGNORECASE),
)
_ASSIGNMENTS = [
    re.compile(rf"""(?<![\w-]){before}(?=(?P<secret>'[^']+'|"[^"]+"|{bare}))""")
    for before, bare in (
        (r"(?P<key>[\w-]+)=", r"[^=;]+(?=;)|[^\s&;]+"),
        (r"""(?P<key>[\w-]+)["']?: *""", r"[^\s,}][^\n,}]*"),
        (r"(?P<key>--[\w-]+) +", r"[^\s-]\S*"),
    )
]
_IN_QUERIES = ("key", "sig", "signature", "x amz signature")
_SHORTEST_SECRET = {str: 3, int: 6}


def names_a_secret(key: str) -> bool:
    words = _words(key)
    return bool(_SECRET.search(words)) and not _HARMLESS.search(words)


def concealed(layer: Layer) -> tuple[Layer, dict[str, str]]:
    """The settings with a reference in place of each secret, and the values of those variables."""
    found: dict[str, str] = {}

    def refer(key: str, value: str | int) -> str:
        name = PREFIX + re.sub(r"[^A-Z0-9]+", "_", key.replace(".kwargs.", ".").upper()).strip("_")
        while found.setdefault(name, str(value)) != str(value):
            name += "_"
        return variables.reference(name, isinstance(value, int))

    def entry(name: Any, value: Any, key: str, secret_key: str | None) -> Any:
        return conceal(value, f"{key}.{name}", name if names_a_secret(str(name)) else secret_key)

    def conceal(value: Any, key: str, secret_key: str | None = None) -> Any:
        """`secret_key` is the innermost key above this value that names a secret."""
        if is_tagged(value):
            content = value.get("value", [])
            if value[TAG] == "dict":
                with suppress(TypeError, ValueError):  # Decoding says what is wrong with it.
                    content = [[name, entry(name, x, key, secret_key)] for name, x in content]
            elif value[TAG] in ("tuple", "set", "frozenset"):
                content = conceal(content, key, secret_key)
            return value | {"value": content}
        if isinstance(value, dict):
            return {name: entry(name, x, key, secret_key) for name, x in value.items()}
        if isinstance(value, list):
            # An item may name the next one, as a flag or as the first of a pair.
            names = r"[\w-]+" if len(value) == 2 else r"--[\w-]+"
            flags = [x if isinstance(x, str) and re.fullmatch(names, x) else "" for x in value]
            return [
                conceal(x, f"{key}.{i}", flag if names_a_secret(flag) else secret_key)
                for i, (x, flag) in enumerate(zip(value, ["", *flags], strict=False))
            ]
        if type(value) not in (int, str) or value == "":
            return value
        if secret_key and not variables.REFERENCE.search(str(value)):
            # Short values are kept: a game may have token="X" or secret=7.
            is_long = len(str(value)) >= _SHORTEST_SECRET[type(value)]
            if is_long or re.search(rf"{_PASSWORD}$", _words(secret_key)):
                return refer(key, value)
        if isinstance(value, int):
            return value
        return _replace_credentials(value, lambda kind, secret: refer(f"{key}.{kind}", secret))

    return map_kwargs(layer, conceal), found


def hide(layer: Layer) -> Layer:
    """Conceal the secrets, and keep their values in this process."""
    layer, found = concealed(layer)
    variables.held.update(found)
    variables.held.update(variables.values_for(layer))
    return layer


def redact(text: str) -> str:
    """Replace known secrets in a message, which may quote a setting or a user's exception."""
    for name, value in sorted(variables.held.items(), key=lambda item: -len(item[1])):
        if len(value) >= _SHORTEST_SECRET[str]:
            spellings = "|".join(map(re.escape, (value, repr(value)[1:-1])))
            text = re.sub(rf"(?<![^\W_])({spellings})(?![^\W_])", variables.reference(name), text)
    return text


def redact_word(word: str) -> str:
    """Replace the secrets in one word of a command line."""
    return _replace_credentials(redact(word), lambda kind, secret: "***")


def _replace_credentials(text: str, replace: Callable[[str, str], str]) -> str:
    """Replace the credentials inside URLs and connection strings."""
    spans = [(x.span("secret"), "password") for url in _IN_URLS for x in url.finditer(text)]
    for found in (x for assignment in _ASSIGNMENTS for x in assignment.finditer(text)):
        is_in_query = text[: found.start()].endswith(("?", "&")) and "://" in text
        if names_a_secret(found["key"]) or (is_in_query and _words(found["key"]) in _IN_QUERIES):
            spans.append((found.span("secret"), found["key"]))
    references = [found.span() for found in variables.REFERENCE.finditer(text)]
    pieces, done = [], 0
    for (start, end), kind in sorted(spans):
        if start >= done and not any(start < last and first < end for first, last in references):
            pieces += [text[done:start], replace(kind, text[start:end])]
            done = end
    return "".join(pieces) + text[done:]


def _words(key: str) -> str:
    """`dbPassword_2` becomes `db password`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key)).lower()
