"""One task's copy of the model, which its actor and its learner share."""

from typing import Any

import numpy as np

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.devices import CPU, ComputeDevice
from asyncrl.config.live import changed, changes_losses
from asyncrl.config.presets import Layer
from asyncrl.learning.normalizers import Normalizers
from asyncrl.learning.timings import Timings
from asyncrl.networks.local import LocalNetworks


class Replica:
    def __init__(
        self,
        policies: PolicySet,
        rng: np.random.Generator,
        learns: bool,
        device: ComputeDevice = CPU,
        kind: type[LocalNetworks] = LocalNetworks,
    ) -> None:
        """A replica that `learns` also has the target networks."""
        self.policies, self.settings, self.rng = policies, policies.settings, rng
        targets = policies.targets if learns else {}
        self.networks = kind(policies.build, targets, device, int(rng.integers(2**31)))
        self.normalizers = Normalizers(policies, self.networks, learns)
        self.timings = Timings()
        self.revision = 0
        """It rises with each change of a setting that is part of a loss's graph."""

    def join(self, store: Any) -> None:
        """Take from a parameter store all that does not come with the weights."""
        self.networks.load_untrained(self.networks.frozen, store.frozen())
        self.normalizers.exchange(store, is_joining=True)

    def change(self, layer: Layer) -> None:
        """Change settings of a live run."""
        before, self.settings = self.settings, changed(self.settings, layer)
        self.policies.change(self.settings)
        self.revision += changes_losses(before, self.settings)
