"""What an exported policy scores, measured on its environment if that can be built here."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, pstdev

from asyncrl.config.secrets import redact
from asyncrl.config.units import format_score
from asyncrl.envs.portable.sources import EDITOR
from asyncrl.errors import InputError, RunError
from asyncrl.evaluation.episodes import evaluate_checkpoint
from asyncrl.evaluation.options import Options
from asyncrl.evaluation.rendering import StopEvaluation
from asyncrl.evaluation.trust import Untrusted, needs_trust
from asyncrl.runs.checkpoint import Checkpoint

_SECONDS = 60.0
"""The time limit for scoring each policy, unless the user has asked for a number of episodes."""


def unscored(checkpoint: Checkpoint, subject: str, options: Options) -> str:
    command = f"asyncrl-eval FILE --policy {options.policy} --epsilon {options.epsilon:g}"
    command += " --trust" * needs_trust(checkpoint.settings)
    return f"{subject} has not been scored. `{command}` scores it."


def describe_scores(
    path: Path,
    checkpoint: Checkpoint,
    policy: str,
    scored: dict[str, Options],
    prepare: Callable[[Checkpoint, Options], None],
) -> tuple[list[str], str | None]:
    """A sentence with the score of each policy, and the reason why a score is missing, if known.

    That reason stays out of the note, because it may reveal details of the user's machine.
    """
    sentences, reason = [], None
    for subject, options in scored.items():
        sentences.append(unscored(checkpoint, subject, options))
        if not options.episodes or checkpoint.settings.env.name == EDITOR:
            continue
        try:
            prepare(checkpoint, options)
            sentences[-1] = f"{subject} {_measure(path, checkpoint, policy, options)}"
        except Untrusted:
            reason = "building the environment needs --trust."
        except Exception as error:  # The export is good without its environment.
            reason = redact(str(error) if isinstance(error, InputError | RunError) else repr(error))
    return sentences, reason


def _measure(path: Path, checkpoint: Checkpoint, policy: str, options: Options) -> str:
    seconds, deadline = math.inf if "episodes" in options.model_fields_set else _SECONDS, None

    def on_step() -> None:
        nonlocal deadline
        deadline = deadline or time.monotonic() + seconds
        if time.monotonic() > deadline:
            raise StopEvaluation

    result = evaluate_checkpoint(path, checkpoint, options, lambda line: None, on_step)
    returns = result.policy_returns.get(policy, result.returns)
    if not returns:
        raise RunError(
            f"no episode ended within {seconds:g} s. Give --episodes to remove this time limit."
        )
    mean, deviation = format_score(fmean(returns)), format_score(pstdev(returns))
    sentence = f"scored {mean}, with a deviation of {deviation}, in {len(returns)} episode(s)."
    return f"{sentence} {result.caveat or ''}".rstrip()
