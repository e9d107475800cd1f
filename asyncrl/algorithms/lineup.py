"""A run's policies, each with an algorithm and networks of its own."""

from asyncrl import imports
from asyncrl.algorithms.base import Algorithm
from asyncrl.config.presets import PRESETS
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import Policies, qualified
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError
from asyncrl.networks.local import Models
from asyncrl.networks.normalizers import normalizer_layout


class Lineup:
    """Its optimizer groups are those of all the policies, by their `qualified` names."""

    def __init__(self, settings: Settings, policies: Policies) -> None:
        self.settings = settings
        self.policies = policies
        self.algorithms = {name: make_algorithm(settings, x) for name, x in policies.items()}
        self.first = next(iter(self.algorithms.values()))
        """For whatever the settings decide alone."""
        self.normalizers = normalizer_layout(settings, policies)
        self.targets = {
            qualified(name, group): rate
            for name, algorithm in self.algorithms.items()
            for group, rate in algorithm.targets.items()
        }
        self.acting_groups = [
            qualified(name, group) for name in policies for group in self.first.acting_groups
        ]

    def build(self) -> Models:
        return {
            qualified(name, group): model
            for name, algorithm in self.algorithms.items()
            for group, model in algorithm.build().items()
        }


def make_algorithm(settings: Settings, spaces: Spaces) -> Algorithm:
    name, memory = settings.algo.name, settings.network.lstm
    kind = own_algorithm(name) if imports.is_path(name) else PRESETS[name].load(memory)
    if memory and not kind.remembers:
        raise InputError(f"{name} takes no --lstm: it learns from single transitions.")
    algorithm = kind(settings, spaces)
    configure = algorithm.configure
    configure(**imports.arguments(configure, name, settings.algo.kwargs, "algo.kwargs"))
    return algorithm


def own_algorithm(path: str) -> type[Algorithm]:
    kind = imports.load(path)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm) and kind.like in PRESETS):
        raise InputError(
            f"{path} should be a subclass of asyncrl.extend.ActorCritic or DQN, whose `like` is "
            "a built-in algorithm's name."
        )
    if kind.__abstractmethods__:
        raise InputError(f"{path} should define {', '.join(sorted(kind.__abstractmethods__))}.")
    return kind
