"""The user's own modules that a run needs, and their copies on another host."""

import ast
import os
import pickletools
import site
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from asyncrl import imports
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError

Modules = dict[str, dict[str, str]]
"""For each top-level module or package, its files' contents in Base64, by their relative paths."""

_MOST_BYTES = 50_000_000
_LARGEST_DATA_FILE = 5_000_000


def local_modules(settings: Settings) -> Modules:
    """Those that the settings or the script's objects name, and all that those import."""
    names = [*settings.env.imports(), *settings.agent_imports(), *settings.training_imports()]
    waiting = [name.partition(":")[0] for name in names if imports.is_path(name)]
    for pickled in imports.pickled_objects.values():
        waiting += (x for _, x, _ in pickletools.genops(pickled) if isinstance(x, str))
    found: dict[str, dict[str, bytes]] = {"asyncrl": {}}
    while waiting:
        if (name := waiting.pop().partition(".")[0]) not in found:
            found[name] = files = _files_of(name)
            waiting += (
                x for path, code in files.items() if path.endswith(".py") for x in _imports(code)
            )
    if (size := sum(len(x) for files in found.values() for x in files.values())) > _MOST_BYTES:
        raise InputError(
            f"the run's own modules have {size / 1e6:.0f} MB, which is too much to copy to the "
            "hosts. Install them with pip, here and there."
        )
    return {
        name: {path: b64encode(x).decode() for path, x in files.items()}
        for name, files in found.items()
        if files
    }


def install(modules: Modules, folder: Path) -> None:
    """Put the modules first on this process's path, unless the host has the same files itself.

    A module on a shared disk stays where it is, since it may read other files beside it.
    """
    for name, encoded in modules.items():
        files = {path: b64decode(x) for path, x in encoded.items()}
        for path, content in files.items() if files != _files_of(name) else ():
            try:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            except OSError as error:
                raise InputError(f"cannot write in {folder}: {error.strerror}.") from None
    sys.path[:0] = [str(folder), str(Path.cwd())]
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    )


def _files_of(name: str) -> dict[str, bytes]:
    """Nothing for a module that is installed. A regular package comes with its small data files."""
    installed = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    places = [Path.cwd()]
    places += [x for x in map(Path, sys.path) if not any(map(x.is_relative_to, installed))]
    spec = PathFinder.find_spec(name, list(map(str, places))) if name.isidentifier() else None
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        file = Path(str(spec.origin))
        return {file.name: file.read_bytes()}
    files = {}
    for folder in map(Path, spec.submodule_search_locations):
        if (folder / "bin/python").exists():  # A Python environment, with a name such as `env`.
            continue
        for file in _visible(folder.rglob("*" if spec.origin else "*.py"), folder):
            if file.suffix == ".py" or file.stat().st_size <= _LARGEST_DATA_FILE:
                files[str(file.relative_to(folder.parent))] = file.read_bytes()
    return files


def _visible(paths: Iterable[Path], folder: Path) -> Iterator[Path]:
    for path in paths:
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(x.startswith(".") or x == "__pycache__" for x in parts):
            yield path


def _imports(code: bytes) -> Iterator[str]:
    """It includes the imports inside functions."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield str(node.module)
