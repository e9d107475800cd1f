"""The manual's tables and curves, from what scores.py has measured."""

import re
from statistics import median

from harness import ROOT
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

DOCS = ROOT / "docs"
MEDIANS = ("steps", "seconds", "random")
"""These parts of a result are shown as the median of the seeds."""
OVER_SCORES = {"median": median, "worst": min}


def publish(tables, results):
    """A case that has not been measured has no row."""
    for table in tables:
        cases = table.named_cases.items()
        rows = [(case, runs) for name, case in cases if (runs := results.runs(name))]
        mark, page = f"<!-- scores: {table.name} -->", DOCS / table.page
        text = "\n".join([mark, *lines_of(table, rows)]) if rows else mark
        page.write_text(re.sub(re.escape(mark) + r"(\n\|.*)*", text, page.read_text()))
        curves = [(case, run["curve"]) for case, runs in rows for run in runs if "curve" in run]
        if table.curves_over and curves:
            draw(curves, table.curves_over, DOCS / f"images/{table.name}.png")


def lines_of(table, rows):
    columns = {"problem": [x.problem for x, _ in rows], "method": [x.method for x, _ in rows]}
    columns["limit"] = [re.sub("m$", " min", case.limit) for case, _ in rows]
    for key, heading in table.columns.items():
        columns[heading] = [cell(key, runs) for _, runs in rows]
    for key in ("commit", "processor"):
        columns[key] = [", ".join(dict.fromkeys(x[key] for x in runs)) for _, runs in rows]
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    lines = [
        f"| {' | '.join(cells)} |" for cells in [columns, *zip(*columns.values(), strict=True)]
    ]
    return [lines[0], "|---" * len(columns) + "|", *lines[1:]]


def cell(key, runs):
    if key in OVER_SCORES:
        return number(OVER_SCORES[key](run["score"] for run in runs)) if len(runs) > 1 else ""
    values = [run[key] for run in runs if key in run]
    if key in MEDIANS and values:
        values = [median(values)]
    return "; ".join(number(x) for x in values)


def number(x):
    if abs(x) >= 1e6:
        return f"{x / 1e6:.1f}M"
    return (f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}").replace("-", "−")


def draw(curves, over, path):
    """A panel for each problem, a colour for each method and a line for each seed."""
    problems = list(dict.fromkeys(case.problem for case, _ in curves))
    methods = list(dict.fromkeys(case.method for case, _ in curves))
    rows = (len(problems) + 1) // 2
    figure = Figure(figsize=(4.5 * min(len(problems), 2), 3.2 * rows), layout="constrained")
    for place, problem in enumerate(problems, 1):
        axes, lines = figure.add_subplot(rows, min(len(problems), 2), place), {}
        for case, curve in (x for x in curves if x[0].problem == problem):
            xs = [steps if over == "steps" else seconds / 60 for seconds, steps, _ in curve]
            colour = f"C{methods.index(case.method)}"
            [lines[case.method]] = axes.plot(xs, [x[2] for x in curve], colour, linewidth=1)
        axes.set(title=problem, xlabel=over, ylabel="mean of the last 100 episodes", xlim=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(lines.values(), lines, fontsize="small", frameon=False)
    figure.savefig(path, dpi=110)
