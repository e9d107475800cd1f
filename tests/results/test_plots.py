import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from asyncrl.cli import plot as command
from asyncrl.errors import InputError
from asyncrl.results.curves import mean_and_margin
from tests.support.commands import ROOT


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(folder, points, name=None, tail="", **settings):
    Path(folder).mkdir(parents=True)
    Path(folder, "config.yaml").write_text(json.dumps({"env": "CartPole-v1", **settings}))
    Path(folder, "provenance.jsonl").write_text(json.dumps({"name": name}) + "\n")
    rows = [x if isinstance(x, dict) else {"step": x[0], "return_mean": x[1]} for x in points]
    Path(folder, "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in rows) + tail)


def plot(words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["asyncrl-plot", *words.split(), "--out", "x.csv"])
        assert command._plot() == 0
    with Path("x.csv").open() as file:
        return list(csv.reader(file))[1:]


def labels(words):
    return sorted({(row[1], int(row[-1])) for row in plot(words)})


def numbers(words):
    return [[float(cell or "nan") for cell in row[3:]] for row in plot(words)]


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (3, 4.303), (10, 2.262), (1001, 1.962)])
def test_the_margin_is_students(count, t):
    values = np.random.default_rng(0).normal(size=count)
    error = values.std(ddof=1) / np.sqrt(count)
    assert mean_and_margin(np.append(values, np.nan))[1] / error == pytest.approx(t, abs=1e-3)


def test_seeds_are_interpolated_and_never_continued():
    run("runs/a", [(0, 0), (10, 10)], seed=1)
    run("runs/b", [(0, 2), (4, None), (5, 7), (20, 22)], seed=2, save_every=5)
    wanted = [[x, x + 1, x + 1 - 12.706, x + 1 + 12.706, 2] for x in (0, 5, 10)]
    np.testing.assert_allclose(numbers("runs"), [*wanted, [20, 22, np.nan, np.nan, 1]], atol=1e-3)


def test_a_torn_line_and_a_run_without_rows_are_left_out(capsys):
    run("a", [(1, 5), (2, 6)], tail='{"step": 3, "return_mean": 1')
    run("b", [], seed=1)
    assert [row[:2] for row in numbers("a/metrics.jsonl b a")] == [[1, 5], [2, 6]]
    assert "b has nothing to draw" in capsys.readouterr().err


def test_an_evaluation_stands_where_its_weights_did_and_any_metric_is_an_axis():
    played = {"eval/step": 40, "eval/time": 4, "eval/return_mean": 7}
    rows = [{"step": 50, "entropy": 2, "return_mean": 1, **played}]
    run("a", [*rows, {"entropy": 1, "return_mean": 5}, {"entropy": 2, "return_mean": 2}])
    assert [row[:2] for row in numbers("a")] == [[50, 1], [40, 7]]
    assert [row[:2] for row in numbers("a --x entropy --metric return_mean")] == [[1, 5], [2, 1.5]]


def test_smoothing_is_centred():
    run("a", list(enumerate([0, 3, 0, 9])))
    assert [row[1] for row in numbers("a --smooth 3")] == [0, 1, 4, 9]


def test_a_long_run_is_averaged_down_not_sampled():
    run("a", [(step, step % 2) for step in range(50_000)])
    means = [row[1] for row in numbers("a")]
    assert len(means) <= 503 and means == pytest.approx([0.5] * len(means), abs=0.02)


def test_groups_are_named_by_what_sets_them_apart():
    for seed in (1, 2):
        run(f"r/a{seed}", [(1, 1)], seed=seed, algo="a3c")
        for rate in (0.1, 0.2):
            run(f"r/p{seed}{rate}", [(1, 1)], seed=seed, algo="ppo", **{"algo.clip": rate})
    assert labels("r") == [("a3c", 2), ("ppo, algo.clip=0.1", 2), ("ppo, algo.clip=0.2", 2)]
    assert labels("r --group-by algo") == [("a3c", 2), ("ppo", 4)]
    assert labels("r --group-by seed") == [("seed=1", 3), ("seed=2", 3)]
    run("named", [(1, 1)], name="=mine", algo="dqn")
    assert labels("named r/a1") == [("'=mine", 1), ("a3c", 1)]
    run("other", [(1, 1)], env="Pong")
    assert [row[0] for row in plot("other r/a1 --group-by algo")] == ["Pong", "CartPole-v1"]


def test_a_label_has_every_difference_and_a_seed_under_two_names_is_two_experiments():
    run("r/a", [(1, 1)], name="ppo", **{"algo.gamma": 0.9, "env.reward_scale": 2})
    run("r/b", [(1, 1)], name="ppo")
    wanted = ["env.reward_scale=1.0, algo.gamma=0.99", "env.reward_scale=2.0, algo.gamma=0.9"]
    assert [label for label, _ in labels("r")] == wanted
    run("ppo", [(1, 1)], algo="ppo")
    assert labels("r/b ppo") == [("a3c", 1), ("ppo", 1)]
    for name, seed in (("before", 1), ("before", 2), ("after", 1), ("later", 3)):
        run(f"{name}/{seed}", [(1, 1)], name=name, seed=seed)
    assert labels("before after") == [("after", 1), ("before", 2)]
    assert labels("before later") == [("a3c", 3)]


def test_a_crowded_legend_goes_below_the_panels():
    for number in range(8):
        run(f"r/{number}", [(0, 0), (9, number)], name=f"group {number}", steps=1 + number)
    plot("r --out many.png")
    plot("r/0 --out one.png")
    assert Image.open("many.png").height > Image.open("one.png").height + 150


def test_each_format_shows_the_users_text_as_it_is():
    for seed in (1, 2):
        run(f"r/{seed}", [(0, 0), (9, seed)], name="_$\\frac{$ <b>", seed=seed)
    plot("r --out new/x.svg --out x.PNG --out x.pdf")
    assert "_$\\frac{$ &lt;b&gt; (2 runs)" in Path("new/x.svg").read_text()
    assert Path("x.pdf").read_bytes().startswith(b"%PDF")
    pixels = np.asarray(Image.open("x.PNG").convert("RGB"))
    assert (pixels == [0, 114, 178]).all(axis=-1).sum() > 500


def test_stored_runs_plot():
    assert len({row[0] for row in plot(str(ROOT / "tests/fixtures/format-1"))}) >= 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a --metric retrun_mean", "Did you mean 'return_mean'"),
        ("a --x zzz", "The metrics are: return_mean, step"),
        ("a --group-by algo.gama", "Did you mean 'algo.gamma'"),
        ("a --out x.gif", "should end in .png"),
        ("a --out a/config.yaml/x.png", "cannot write"),
        ("a --smooth 0", "--smooth is 0"),
        ("empty", "holds none"),
        ("new", "no run has written a row"),
    ],
)
def test_bad_input(words, message):
    run("a", [(1, 1)])
    run("new", [])
    Path("empty").mkdir()
    with pytest.raises(InputError, match=message):
        plot(words)
    assert not Path("x.csv").exists()
