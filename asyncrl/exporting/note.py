"""The note beside an exported policy: its inputs, its outputs and what its user must do."""

import json
from pathlib import Path

from asyncrl.backend.framework import Model, Tensor
from asyncrl.config.resolve import check_env
from asyncrl.envs import atari
from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.spaces import Spaces
from asyncrl.exporting.formats import custom_objects
from asyncrl.exporting.standalone import (
    ACTION,
    LOGITS,
    NEXT_STATE,
    Q_VALUES,
    RANDOM,
    SAMPLED_ACTION,
    STATE,
    input_names,
    output_names,
)
from asyncrl.rl.distributions import ILLEGAL
from asyncrl.runs.checkpoint import Checkpoint
from asyncrl.runs.comparison import public_env
from asyncrl.version import __version__

_CALLS = {
    "keras": (
        "import keras\n\nmodel = keras.saving.load_model({path}{options})\noutputs = model(inputs)"
    ),
    "saved-model": (
        "import tensorflow as tf\n\nmodel = tf.saved_model.load({path})\n"
        'outputs = model.signatures["serving_default"](**inputs)'
    ),
    "onnx": (
        "import onnxruntime\n\nsession = onnxruntime.InferenceSession({path})\n"
        "names = [output.name for output in session.get_outputs()]\n"
        "outputs = dict(zip(names, session.run(names, inputs)))"
    ),
}


def note_text(
    checkpoint: Checkpoint, policy: str, model: Model, out: Path, kind: str, scores: list[str]
) -> str:
    settings, spaces = checkpoint.settings, checkpoint.policies[policy]
    agents = f" It acts for {_code(', '.join(spaces.agents))}." if spaces.agents else ""
    inputs = [
        f'    "{name}": np.full({(1, *x.shape[1:])}, {int(name == MASK)}, np.{x.dtype}),'
        for name, x in model.input.items()
        if name != RANDOM
    ]
    if samples := RANDOM in model.input:
        shape = (1, *model.input[RANDOM].shape[1:])
        inputs.append(f'    "{RANDOM}": np.random.default_rng().random({shape}, np.float32),')
    lines = [
        f"# {_code(out.name)}",
        "",
        f"The policy of {_code(settings.algo.name)} on {_code(settings.env.name)} after "
        f"{checkpoint.history.steps:,} steps, exported by asyncrl {__version__}.{agents}",
        "Any normalization, scaling, image resizing and action scaling are part of the model.",
        "",
        *(f"- {line}" for line in scores),
        "",
        *_table("input", model.input, _input_meanings(spaces)),
        *_table("output", model.output, _output_meanings(spaces)),
        "## What stays outside",
        "",
        *(f"- {line}" for line in _outside(checkpoint, spaces) or ["Nothing."]),
        "",
        "## Calling it",
        "",
        "```python",
        "import numpy as np",
        *(
            f"from {x.__module__} import {x.__name__}"
            for x in custom_objects(model).values()
            if kind == "keras"
        ),
        "",
        "inputs = {",
        *inputs,
        "}",
        "",
        _CALLS[kind].format(
            path=repr(out.name), options=_loading_options(model) if kind == "keras" else ""
        ),
        *(
            f'print(np.asarray(outputs["{name}"])[0])'
            for name in output_names(spaces, SAMPLED_ACTION if samples else ACTION)
        ),
        "```",
    ]
    return "\n".join(lines) + "\n"


def _table(title: str, tensors: dict[str, Tensor], meanings: dict[str, str]) -> list[str]:
    rows = [f"| {title} | type | shape | meaning |", "|---|---|---|---|"]
    for name, x in tensors.items():
        shape = ", ".join(["N", *map(str, x.shape[1:])])
        meaning = meanings[name].replace("|", "\\|")
        rows.append(f"| `{name}` | {x.dtype} | [{shape}] | {meaning} |")
    return [*rows, ""]


def _input_meanings(spaces: Spaces) -> dict[str, str]:
    meanings = {STATE: f"zeros when an episode begins, and then the last `{NEXT_STATE}`"}
    meanings[RANDOM] = "new uniform random numbers between 0 and 1, for each call"
    for part, name in input_names(spaces).items():
        meanings[name] = f"{_code(part)}, unscaled: {_code(spaces.parts[part].space)}"
        if part == MASK:
            meanings[name] = f"the {spaces.mask}'s `{MASK}`, flat: 1 where an option is legal"
            meanings[name] += (
                ", for the parts in the order of the outputs" * spaces.actions.is_nested
            )
    return meanings


def _output_meanings(spaces: Spaces) -> dict[str, str]:
    illegal = (
        f"; {ILLEGAL:g} for one that is illegal"
        if spaces.mask != "none" or spaces.actions.branched
        else ""
    )
    meanings = {}
    for root, what in ((ACTION, "greedy"), (SAMPLED_ACTION, "sampled")):
        for name, part in output_names(spaces, root).items():
            subject = f"{_code(part.name(ACTION))} of " * bool(part.path) + f"the {what} action"
            meanings[name] = f"{subject}, ready for the environment's `step`: {_code(part.space)}"
    return meanings | {
        LOGITS: f"the logit of each option, counted from 0{illegal}",
        Q_VALUES: f"the value of each option, counted from 0, in scaled rewards{illegal}",
        NEXT_STATE: "the state of the LSTM after this step",
    }


def _outside(checkpoint: Checkpoint, spaces: Spaces) -> list[str]:
    settings, lines = checkpoint.settings, []
    env = check_env(public_env(settings))
    if env.sticky_actions is not None:
        lines.append(
            f"{atari.describe_protocol(env)}. An observation is the last {atari.FRAME_STACK} grey "
            f"frames of {env.frame_size} × {env.frame_size}, oldest first and blank before the "
            "game, as `ale_py.vector_env.AtariVectorEnv` gives it with "
            f"`maxpool={env.frame_skip > 1}`. That also presses FIRE at each reset."
        )
    if env.kwargs:
        lines.append(f"The environment's arguments: {_code(json.dumps(env.kwargs))}.")
    for wrapper in env.wrappers:
        kwargs = f", with {_code(json.dumps(wrapper.kwargs))}" if wrapper.kwargs else ""
        lines.append(f"Wrap it in {_code(wrapper.name)}{kwargs}.")
    if learned := checkpoint.history.wrapper_state:
        lines.append(
            f"Give its wrappers their statistics from training: {_code(', '.join(learned))}. "
            "They are in the checkpoint's `metadata`, under `history` and `wrapper_state`."
        )
    if env.action_repeat > 1:
        lines.append(f"Repeat each action {env.action_repeat} times, or until the episode ends.")
    if spaces.depth > 1:
        lines.append(
            f"Stack the last {spaces.depth} of each observation and mask along its second axis, "
            "oldest first. An episode's stack starts as copies of the first observation."
        )
    if epsilon := getattr(settings.algo, "evaluation_epsilon", 0):
        lines.append(f"By default asyncrl acts at random with a chance of {epsilon:g}.")
    return lines


def _loading_options(model: Model) -> str:
    """The arguments that `load_model` needs for custom objects and lambdas."""
    custom = custom_objects(model)
    entries = ", ".join(f"{name!r}: {x.__name__}" for name, x in custom.items())
    options = f", custom_objects={{{entries}}}" if custom else ""
    return options + ", safe_mode=False" * ('"__lambda__"' in model.to_json())


def _code(thing: object) -> str:
    text = " ".join(str(thing).replace("`", "'").split())
    return f"`{text if len(text) <= 200 else text[:200] + '…'}`"
