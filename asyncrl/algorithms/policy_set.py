"""A run's policies, each with an algorithm and networks of its own."""

from asyncrl import imports
from asyncrl.algorithms.base import Algorithm
from asyncrl.backend.framework import load_tensorflow
from asyncrl.config.presets import ALGORITHMS, presets
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import Policies, qualified
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError
from asyncrl.networks.layout import normalizer_layout
from asyncrl.networks.local import Models
from asyncrl.rl.exploration import Behaviour


class PolicySet:
    """It names the optimizer groups of all the policies by their `qualified` names."""

    def __init__(self, settings: Settings, policies: Policies) -> None:
        self.settings = settings
        self.spaces = policies
        self.algorithms = {name: make_algorithm(settings, x) for name, x in policies.items()}
        self.first = next(iter(self.algorithms.values()))
        """Any one algorithm, for the questions that the settings alone answer."""
        self.normalizers = normalizer_layout(settings, policies)
        self.targets = {
            qualified(name, group): rate
            for name, algorithm in self.algorithms.items()
            for group, rate in algorithm.targets.items()
        }
        self.acting_groups = [
            qualified(name, group) for name in policies for group in self.first.acting_groups
        ]

    def change(self, settings: Settings) -> None:
        """Change settings of a live run."""
        self.settings = settings
        for algorithm in self.algorithms.values():
            algorithm.settings, algorithm.algo = settings, settings.algo

    def build(self) -> Models:
        return {
            qualified(name, group): model
            for name, algorithm in self.algorithms.items()
            for group, model in algorithm.build().items()
        }


def make_algorithm(settings: Settings, spaces: Spaces) -> Algorithm:
    name = settings.algo.name
    kind = custom_algorithm(name) if imports.is_path(name) else presets()[name].algorithm
    algorithm = kind(settings, spaces)
    configure = algorithm.configure
    configure(**imports.arguments(configure, name, settings.algo.kwargs, "algo.kwargs"))
    return algorithm


def custom_algorithm(path: str) -> type[Algorithm]:
    load_tensorflow()  # Before the user's module does, so that it loads quietly.
    kind = imports.load(path)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm) and kind.like in ALGORITHMS):
        raise InputError(
            f"{path} should be a subclass of asyncrl.extend.ActorCritic or DQN, whose `like` is "
            "a built-in algorithm's name."
        )
    if kind.__abstractmethods__:
        raise InputError(f"{path} should define {', '.join(sorted(kind.__abstractmethods__))}.")
    return kind


def choose_behaviours(
    policies: PolicySet, kind: str | None, epsilon: float | None
) -> dict[str, Behaviour]:
    """How each policy acts in an evaluation for which the user may have asked for these."""
    chosen = {}
    for name, algorithm in policies.algorithms.items():
        behaviours = {x.policy: x for x in algorithm.evaluation_behaviours()}
        if kind is not None and kind not in behaviours:
            raise InputError(f"this agent's policy can be {' or '.join(behaviours)}, not {kind!r}.")
        if epsilon and not algorithm.spaces.actions.bounded.all():
            raise InputError(
                "epsilon must be 0, because unbounded actions cannot be drawn uniformly."
            )
        behaviour = behaviours[kind or next(iter(behaviours))]
        chosen[name] = behaviour if epsilon is None else behaviour._replace(epsilon=epsilon)
    return chosen
