"""What an environment's name stands for, and how that is made."""

from __future__ import annotations

import copy
import importlib
import io
import re
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr
from typing import Any, NamedTuple

from asyncrl import imports
from asyncrl.envs.portable.legacy import restore_numpy_names, with_time_limit
from asyncrl.envs.portable.simulation import Recipe
from asyncrl.errors import InputError, install_command, nearest

_EXTRAS = {"box2d": "box2d", "mujoco": "mujoco", "phys2d": "jax", "tabular": "jax"}
"""The extra of Gymnasium that each family of environments needs."""
_SIZE, _LIMIT = "num_envs", "max_episode_steps"
"""The arguments of a vector environment."""
UNITY, EDITOR = "unity:", "unity:editor"


class Factory(NamedTuple):
    name: str
    function: Callable[..., Any]

    def describe(self) -> str:
        return f"made by calling {self.name}"

    def takes_limit(self, recipe: Recipe) -> bool:
        return {_SIZE, _LIMIT} <= imports.signature_of(self.function).parameters.keys()

    def make(self, recipe: Recipe) -> Any:
        limit = recipe.step_limit if self.takes_limit(recipe) else None
        env = self.function(**_arguments(self.function, self.name, recipe.kwargs, recipe, limit))
        bare = getattr(env, "unwrapped", None)
        if recipe.render and bare is not None and getattr(bare, "render_mode", "") is None:
            bare.render_mode = "rgb_array"
        return env


class Registered(NamedTuple):
    name: str
    spec: Any
    library: Any
    """Gymnasium or gym."""

    def describe(self) -> str:
        return f"gym's {self.spec.id}" if self.name[:4] == "gym:" else f"Gymnasium's {self.name}"

    def takes_limit(self, recipe: Recipe) -> bool:
        return self.is_vectorized(recipe) and _LIMIT in self._vector_parameters()

    def is_vectorized(self, recipe: Recipe) -> bool:
        """Whether it is made by its `vector_entry_point`."""
        spec = self.spec
        if getattr(spec, "vector_entry_point", None) is None:
            return False
        if spec.entry_point is None:
            return True
        if not recipe.vectorize or spec.additional_wrappers:
            return False
        creator = _load(spec.vector_entry_point)
        has_limit = recipe.step_limit or spec.max_episode_steps
        return all(imports.takes(creator, word) for word in {**spec.kwargs, **recipe.kwargs}) and (
            _LIMIT in self._vector_parameters() or not has_limit
        )

    def make(self, recipe: Recipe) -> Any:
        try:
            return self._build(recipe)
        except Exception as error:
            obstacle = self._obstacle(error, recipe)
            if obstacle is None:
                raise
            raise InputError(f"{self.name} {obstacle}") from None

    def _build(self, recipe: Recipe) -> Any:
        spec = copy.copy(self.spec)
        given = {**getattr(spec, "kwargs", getattr(spec, "_kwargs", {})), **recipe.kwargs}
        if self.is_vectorized(recipe):
            creator, limit = _load(spec.vector_entry_point), spec.max_episode_steps
            if limit and not self.takes_limit(recipe):
                raise InputError(f"{self.name} has a {_LIMIT}, but takes no such argument.")
            size = {_SIZE: recipe.context[_SIZE]} if imports.takes(creator, _SIZE) else {}
            limit = recipe.step_limit or limit
            return creator(**_arguments(creator, self.name, {**size, **given}, recipe, limit))
        kwargs = _arguments(_load(spec.entry_point), self.name, given, recipe)
        limit = None if recipe.step_limit else spec.max_episode_steps
        is_gym = self.library.__name__ == "gym"
        spec.max_episode_steps = None if is_gym else limit
        if hasattr(spec, "disable_env_checker"):  # gym's fails under NumPy 2.
            spec.kwargs, spec.disable_env_checker = kwargs, True
            env = self.library.make(spec)
        else:
            env = spec.make(**kwargs)
        return with_time_limit(env, self.library, limit) if is_gym and limit else env

    def _vector_parameters(self) -> Any:
        return imports.signature_of(_load(self.spec.vector_entry_point)).parameters

    def _obstacle(self, error: Exception, recipe: Recipe) -> str | None:
        """Why one of the library's own environments cannot be made here, and what to do."""
        entry_point = self.spec.entry_point or self.spec.vector_entry_point
        library = self.library.__name__
        home = entry_point if isinstance(entry_point, str) else entry_point.__module__
        if not f"{home}.".startswith(f"{library}.envs."):
            return None
        family, reason = re.split("[.:]", f"{home}.")[2], " ".join(str(error).split())
        # A name without a version or a prefix is Gymnasium's newest.
        newest = f"For Gymnasium's newest version, use --env {self.spec.id.rpartition('-')[0]}"
        if family == "mujoco" and reason.startswith("XML Error") and not recipe.kwargs:
            return f"has a model file that this version of MuJoCo no longer reads. {newest}"
        if not isinstance(error, (self.library.error.DependencyNotInstalled, ImportError)):
            return None
        if "shimmy" in reason:
            return "only stands for gym's environments. Name one, as in --env gym:CartPole-v1"
        if _is_withdrawn(self.spec) or (family == "mujoco" and self.spec.id[-3:] in ("-v2", "-v3")):
            return f"needs mujoco-py, which is no longer maintained. {newest}"
        if "mujoco<3" in reason:
            return f"needs a MuJoCo before version 3. {newest}"
        if family in _EXTRAS:  # gym's own extras pin versions that today's Python cannot install.
            command = install_command(f"gymnasium[{_EXTRAS[family]}]")
            return f"needs the {_EXTRAS[family]} extra: {command}"
        return f"needs a package that is missing: {reason}"


def find_source(name: str) -> Factory | Registered:
    """The result's `name` resolves to the same thing again, whatever is registered later."""
    restore_numpy_names()  # The user's module, or a wrapper's, may import gym too.
    if name.startswith("gym:"):
        with redirect_stderr(io.StringIO()):  # Hides gym's notice that it is unmaintained.
            library = _library("gym", name)
        prefix, wanted = "gym:", name[4:]
    else:
        function = imports.find(name) if imports.is_path(name) else None
        if function is not None:
            return Factory(name, function)
        library, prefix, wanted = _library("gymnasium", name), "", name
    others = imports.members(wanted) if imports.is_path(wanted) else []
    module, colon, wanted = wanted.rpartition(":")
    spec = find_spec(library, wanted)
    if spec is None:
        raise unknown(name, library, others)
    return Registered(prefix + module + colon + spec.id, spec, library)


def find_spec(library: Any, name: str) -> Any:
    ids = _ids(library)
    return ids.get(name) or {fold(key): spec for key, spec in ids.items()}.get(fold(name))


def unknown(name: str, library: Any, others: Iterable[str]) -> InputError:
    module, colon, wanted = name.rpartition(":")
    usable = [key for key, spec in _ids(library).items() if not _is_withdrawn(spec)]
    match = nearest(wanted, [*usable, *others])
    hint = f" Did you mean {module + colon + match!r}?" if match else ""
    if not hint and not imports.is_path(name):
        hint = " Name a custom environment as module:Id-v0 or module:factory."
    return InputError(f"unknown environment {name!r}.{hint}")


def fold(name: str) -> str:
    return name.strip().lower().replace("_", "")


def _is_withdrawn(spec: Any) -> bool:
    """Gymnasium keeps some old ids, with a function that only raises an error."""
    return getattr(spec.entry_point, "__module__", None) == "gymnasium.envs"


def _library(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
    if module == "gymnasium" and imports.is_path(name):
        imports.load(name)  # Then it is more likely a misspelt factory than an id.
    raise InputError(f"{name} needs {module}: {install_command(module)}")


def _ids(library: Any) -> dict[str, Any]:
    """The newest version comes last, so it is the one that a name without a version keeps."""
    registry = library.envs.registry
    specs = list(registry.values() if isinstance(registry, dict) else registry.all())
    specs.sort(key=lambda spec: [int(version) for version in re.findall(r"-v(\d+)$", spec.id)])
    return {**{re.sub(r"-v\d+$", "", s.id): s for s in specs}, **{s.id: s for s in specs}}


def _load(entry_point: Any) -> Callable[..., Any]:
    if not isinstance(entry_point, str):
        return entry_point
    module, _, member = entry_point.partition(":")
    return getattr(importlib.import_module(module), member)


def _arguments(
    function: Callable[..., Any],
    name: str,
    kwargs: dict[str, Any],
    recipe: Recipe,
    limit: int | None = None,
) -> dict[str, Any]:
    if recipe.render and imports.takes(function, "render_mode"):
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    offered = {**recipe.context, _LIMIT: limit} if limit else recipe.context
    return imports.arguments(function, name, kwargs, "env.kwargs", offered=offered)
