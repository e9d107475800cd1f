"""Runs each exported policy in a folder as its note says, in a process that has no asyncrl."""

import os
import sys
from pathlib import Path

import numpy as np

sys.modules["asyncrl"] = None

for note in Path(sys.argv[1]).absolute().glob("*/policy*.md"):
    os.chdir(note.parent)
    code = note.read_text().split("```python")[1].split("```")[0]
    scope = {}
    exec(code, scope)
    [call] = [compile(x, note, "exec") for x in code.splitlines() if x.startswith("outputs =")]
    seen, actions = dict(np.load("seen.npz")), []
    for step in range(len(next(iter(seen.values())))):
        scope["inputs"] |= {name: x[step][None] for name, x in seen.items()}
        exec(call, scope)
        parts = [np.asarray(x)[0] for k, x in sorted(scope["outputs"].items()) if k[:6] == "action"]
        actions.append(np.concatenate(parts, axis=None) if parts[1:] else parts[0])
        if "state" in scope["inputs"]:
            scope["inputs"]["state"] = np.asarray(scope["outputs"]["next_state"])
    np.save(f"{note.stem}.npy", actions)
