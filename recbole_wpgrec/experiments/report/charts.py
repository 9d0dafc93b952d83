"""The report's figures. The page shows the same drawings that are saved for a paper."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recbole_wpgrec.experiments.report.summary import Row, Summary

_METRIC, _LABEL = "ndcg@10", "NDCG@10"
_GROUPS = 5
_SPREAD = "Bars are the standard deviation over seeds."
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # names stay text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "lines.markersize": 5,
    "errorbar.capsize": 2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "wpgrec",  # the same figure gives the same file
}
_UNDATED: Any = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Styled = list[tuple[Row, dict[str, Any]]]


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    files: dict[str, bytes]  # by format


def charts(summary: Summary) -> list[Chart]:
    looks = zip(cycle(f"C{n}" for n in range(10)), cycle("osD^vPX"))
    rows = [
        (row, {"color": colour, "marker": marker})
        for row, (colour, marker) in zip(summary.rows, looks, strict=False)
        if row.finished
    ]
    by_length = partial(_by_group, "history_length", "Items in the history")
    by_popularity = partial(_by_group, "target_popularity", "Training users of the target")
    kinds: list[tuple[str, str, Callable[[Axes, Styled], None]]] = [
        ("curves", "Learning curves, one for each seed.", _learning_curves),
        ("history", f"Accuracy by history length. {_SPREAD}", by_length),
        ("popularity", f"Accuracy by item popularity. {_SPREAD}", by_popularity),
        ("coverage", f"Accuracy against coverage. {_SPREAD}", _against_coverage),
    ]
    if not any(row.finished[0].result["valid"] for row, _ in rows):
        del kinds[0]
    return [Chart(name, caption, _render(draw, rows)) for name, caption, draw in kinds if rows]


def _render(draw: Callable[[Axes, Styled], None], rows: Styled) -> dict[str, bytes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.2, 3))
        axes = figure.add_subplot()
        draw(axes, rows)
        axes.set_ylim(0, 1.08 * axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1)
        keys = [Line2D([], [], **style) for _, style in rows]
        names = [row.title for row, _ in rows]
        axes.legend(keys, names, loc="upper left", bbox_to_anchor=(1.02, 1), fancybox=False)
        box = figure.get_tightbbox().padded(0.08)
        files = {kind: BytesIO() for kind in _UNDATED}
        for kind, file in files.items():
            figure.savefig(file, format=kind, bbox_inches=box, metadata=_UNDATED[kind])
    return {kind: file.getvalue() for kind, file in files.items()}


def _learning_curves(axes: Axes, rows: Styled) -> None:
    for row, style in rows:
        for outcome in row.finished:
            points = [epoch for epoch in outcome.result["curve"] if epoch["valid"]]
            seconds, scores = [p["seconds"] for p in points], [p["valid"][_METRIC] for p in points]
            axes.plot(seconds, scores, linewidth=1, markevery=slice(-1, None), **style)
    axes.set(xscale="log", xlabel="Wall time (s)", ylabel=f"Validation {_LABEL}")
    low, high = axes.get_xlim()
    axes.set_xlim(low / 1.5, high * 1.5)  # so that at least two numbers fall on the axis
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def _by_group(column: str, x_label: str, axes: Axes, rows: Styled) -> None:
    """Accuracy in groups of about equally many users, cut at the same places for every model."""
    values = rows[0][0].finished[0].users[column]
    cuts = np.unique(np.ceil(values.quantile(np.arange(1, _GROUPS) / _GROUPS))).astype(int)
    cuts = cuts[cuts > values.min()]
    lows = [int(values.min()), *cuts]
    labels = [
        f"{low}–{high - 1}" if high - 1 > low else f"{low}"
        for low, high in zip(lows, cuts, strict=False)
    ]
    labels.append(f"{lows[-1]}+")
    groups = range(len(labels))
    for row, style in rows:
        means = [
            users[_METRIC].groupby(np.digitize(users[column], cuts)).mean().reindex(groups)
            for users in (outcome.users for outcome in row.finished)
        ]
        axes.errorbar(groups, np.mean(means, 0), _deviation(means), linewidth=1, **style)
    axes.set_xticks(groups, labels)
    axes.set(xlabel=x_label, ylabel=f"Test {_LABEL}")


def _against_coverage(axes: Axes, rows: Styled) -> None:
    for row, style in rows:
        x, y = [outcome.coverage for outcome in row.finished], row.values(_METRIC)
        axes.errorbar(np.mean(x), y.mean(), _deviation(y), _deviation(x), linewidth=1, **style)
    axes.set(xlabel="Share of the catalogue in the top-10 lists", ylabel=f"Test {_LABEL}")
    axes.update_datalim([(0, 0)])
    axes.autoscale_view()
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))


def _deviation(by_seed: Any) -> Any:
    return np.std(by_seed, 0, ddof=1) if len(by_seed) > 1 else None
