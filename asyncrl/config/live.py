"""The settings that can change while a run trains."""

from asyncrl.config import resolve
from asyncrl.config.layers import dotted, merge
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError

_IN_LOSSES = (
    *("algo.entropy_weight", "algo.value_weight", "algo.clip", "algo.gae_lambda"),
    *("algo.target_entropy", "optimizer.max_grad_norm"),
)
CHANGEABLE = (
    *("optimizer.learning_rate", "optimizer.schedule", "optimizer.final_fraction"),
    *("algo.actor_learning_rate", "algo.critic_learning_rate"),
    *("algo.epsilon_start", "algo.epsilon_end", "algo.epsilon_spread", "algo.epsilon_decay"),
    *("algo.noise_start", "algo.noise_end", "algo.epochs", "algo.minibatches", "algo.target_kl"),
    *_IN_LOSSES,
    *("steps", "max_time", "max_episodes", "stop_at_return", "save_every"),
)


def changed(settings: Settings, layer: Layer) -> Settings:
    new = resolve.check(merge(settings.model_dump(), layer))
    before, after = dotted(settings.model_dump()), dotted(new.model_dump())
    for key in after:
        if key not in CHANGEABLE and after[key] != before.get(key):
            allowed = ", ".join(x for x in CHANGEABLE if x in before)
            raise InputError(f"{key} cannot change while a run trains. These can: {allowed}.")
    if new.steps is None and new.max_time is None:
        raise InputError("a run needs steps or max_time, which its schedules follow.")
    return new


def changes_losses(before: Settings, after: Settings) -> bool:
    first, second = dotted(before.model_dump()), dotted(after.model_dump())
    return any(first.get(key) != second.get(key) for key in _IN_LOSSES)
