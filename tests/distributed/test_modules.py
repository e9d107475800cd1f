"""Which of the user's files go to another host."""

import os
import sys

from asyncrl.config import resolve
from asyncrl.distributed.modules import install, local_modules

FILES = {
    "shop.py": "import numpy, json\ndef make():\n    from parts.stock import Shelf\n",
    "parts/__init__.py": "",
    "parts/stock.py": "import prices",
    "parts/table.csv": "1,2",
    "parts/.env": "TOKEN=1",
    "prices.py": "import asyncrl",
    "diary.py": "",
    "json/bin/python": "",
    "json/lib/site.py": "",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_what_the_run_imports_is_copied_unless_the_host_has_the_same(tmp_path, monkeypatch):
    write(tmp_path / "here", FILES)
    write(tmp_path / "there", {"shop.py": "outdated", "prices.py": FILES["prices.py"]})
    monkeypatch.setattr("asyncrl.imports.pickled_objects", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path / "here")
    modules = local_modules(resolve.check({"env": {"name": "shop:make"}}))
    assert set(modules) == {"shop", "parts", "prices"}
    monkeypatch.chdir(tmp_path / "there")
    install(modules, copies := tmp_path / "copies")
    found = {str(x.relative_to(copies)): x.read_text() for x in copies.rglob("*") if x.is_file()}
    assert found == {
        k: FILES[k] for k in ("shop.py", "parts/__init__.py", "parts/stock.py", "parts/table.csv")
    }
    assert sys.path[0] == str(copies)
