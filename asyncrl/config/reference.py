"""The list of all settings, for --list-settings and for docs/settings.md.

To write that page, run: python -m asyncrl.config.reference > docs/settings.md
"""

import textwrap
from collections import defaultdict

from asyncrl.config.presets import presets
from asyncrl.config.resolve import help_lines
from asyncrl.config.settings import AlgoSettings

_INTRODUCTION = """# Settings

This page lists every setting, and so does `asyncrl-train --list-settings`. Change a setting with
`--set`, or in a file that you give with `--config`:

    asyncrl-train --env CartPole --set algo.gamma=0.98 --set network.hidden=[128,128] --dry-run

Many defaults depend on the algorithm and the environment. `--dry-run` prints the values that a
command would use, and starts nothing. [Training](training.md#settings) describes the file format.
"""


def sections() -> dict[str, dict[str, str]]:
    """The help line of each setting, under the title of its section."""
    shared, found = help_lines(AlgoSettings), defaultdict[str, dict[str, str]](dict)
    for key, line in shared.items():
        found[key.rpartition(".")[0] or "general"][key] = line
    own = {name: help_lines(preset.settings) for name, preset in presets().items()}
    for key, line in (x for lines in own.values() for x in lines.items() if x[0] not in shared):
        found[f"algo, for {', '.join(name for name in own if key in own[name])}"][key] = line
    return {title: found[title] for title in sorted(found, key=lambda x: (x != "general", x))}


def as_text() -> str:
    lines = ["Change a setting with --set KEY=VALUE. --dry-run prints a command's values."]
    for title, settings in sections().items():
        lines.append(f"\n{title}:")
        for key, line in settings.items():
            lines.append(textwrap.fill(f"  {key:<30} {line}", 100, subsequent_indent=" " * 33))
    return "\n".join(lines)


def as_markdown() -> str:
    lines = [_INTRODUCTION]
    for title, settings in sections().items():
        rows = [f"| `{key}` | {line} |" for key, line in settings.items()]
        lines += [f"## {title}", "", "| setting | meaning |", "|---|---|", *rows, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(as_markdown(), end="")
