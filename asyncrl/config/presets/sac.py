"""SAC's settings."""

from dataclasses import replace

from asyncrl.config.presets.td3 import LAYERS, TD3, CriticSettings
from asyncrl.config.settings import Real, setting


class SACSettings(CriticSettings):
    temperature: Real = setting(0.01, "α, the weight of the entropy; if learned, its start", gt=0)
    learn_temperature: bool = setting(True, "adjust it so that the entropy meets its target")
    target_entropy: Real = setting(-1.0, "for each dimension of the action", lt=0.69)


SAC = replace(
    TD3,
    implementation="asyncrl.algorithms.sac:SAC",
    settings=SACSettings,
    # A longer return would lack the entropy of the steps within it.
    layers={
        trait: {**layer, "algo": layer["algo"] | {"n_step": 1}} for trait, layer in LAYERS.items()
    },
)
