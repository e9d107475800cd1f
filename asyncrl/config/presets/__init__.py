"""Each algorithm's own settings, and the values that make it learn without tuning."""

from asyncrl.config.presets.a3c import A3C
from asyncrl.config.presets.acer import ACER
from asyncrl.config.presets.dqn import APEX, DQN
from asyncrl.config.presets.impala import IMPALA
from asyncrl.config.presets.ppo import PPO
from asyncrl.config.presets.preset import Layer, Trait
from asyncrl.config.presets.sac import SAC
from asyncrl.config.presets.td3 import DDPG, TD3

__all__ = ["AUTO", "DEFAULT_ALGORITHM", "PRESETS", "Layer", "Trait"]

PRESETS = {
    "a3c": A3C,
    "dqn": DQN,
    "acer": ACER,
    "impala": IMPALA,
    "ppo": PPO,
    "apex": APEX,
    "ddpg": DDPG,
    "td3": TD3,
    "sac": SAC,
}
DEFAULT_ALGORITHM = "a3c"
AUTO = "auto"
"""In place of a name: one of these is chosen once the environment has been measured."""
