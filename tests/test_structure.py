"""The rules for the source and the manual that import-linter does not check."""

import inspect
import re
from collections import Counter

import asyncrl
from asyncrl.cli.train import make_parser
from asyncrl.config.reference import as_markdown, sections
from tests.support.commands import ROOT


def test_no_package_has_more_than_20_modules():
    sizes = Counter(path.parent for path in ROOT.glob("asyncrl/**/*.py"))
    assert max(sizes.values()) <= 20 < sum(sizes.values())


def test_help_fits_in_80_lines():
    lines = make_parser().format_help().splitlines()
    assert len(lines) <= 80 and max(map(len, lines)) <= 100


def test_train_takes_every_flag_as_a_keyword():
    flags = vars(make_parser().parse([])).keys() - {"dry_run", "list_settings", "seeds", "grid"}
    callbacks = {"on_metrics", "on_episode", "on_checkpoint"}
    assert inspect.signature(asyncrl.train).parameters.keys() == flags | callbacks


def test_the_settings_page_is_current_and_every_setting_has_a_sentence():
    assert (ROOT / "docs/settings.md").read_text("utf-8") == as_markdown()
    lines = [line for settings in sections().values() for line in settings.values()]
    assert len(lines) > 100 and [x for x in lines if not re.fullmatch(r"[A-Z].+\.", x)] == []


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]

    links = [
        (page.name, page.parent / (path or page.name), anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 100
    assert [x for x in links if not x[1].exists() or (x[2] and x[2] not in anchors(x[1]))] == []


def test_bad_input_is_refused_before_tensorflow_is_loaded(shell):
    code = (
        "import asyncrl.api, asyncrl.extend, asyncrl.launch.launcher as launcher, sys;"
        "launcher.dry_run(launcher.Request(settings={'env': {'name': 'CartPole'}, "
        "'algo': {'name': 'auto'}}), launcher.StopSignals()); print(*sys.modules)"
    )
    modules = shell.run(["python", "-c", code]).out.split()
    assert "asyncrl.algorithms.ppo" in modules and "tensorflow" not in modules
