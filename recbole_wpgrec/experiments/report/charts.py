"""The report's charts."""

from html import escape
from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.colors import qualitative

from recbole_wpgrec.experiments.report.summary import Row, Summary
from recbole_wpgrec.pages import fragment

_METRIC, _LABEL = "ndcg@10", "NDCG@10"
_GROUPS = 5

Styled = list[tuple[Row, dict]]


def _figure(title: str, x_title: str, y_title: str, traces: list[go.Scatter]) -> go.Figure:
    return go.Figure(traces).update_layout(
        title=title,
        xaxis_title=x_title,
        yaxis_title=y_title,
        yaxis_rangemode="tozero",
        template="simple_white",
        showlegend=True,
        margin={"t": 50, "r": 10, "b": 50, "l": 60},
        height=380,
    )


def _learning_curves(rows: Styled) -> go.Figure:
    traces = []
    for row, style in rows:
        for outcome in row.finished:
            points = [epoch for epoch in outcome.result["curve"] if epoch["valid"]]
            traces.append(
                go.Scatter(
                    x=[epoch["seconds"] for epoch in points],
                    y=[epoch["valid"][_METRIC] for epoch in points],
                    mode="lines" if len(points) > 1 else "markers",
                    showlegend=outcome is row.finished[0],
                    **style,
                )
            )
    figure = _figure("Learning curves, one a seed", "Wall time (s)", f"Validation {_LABEL}", traces)
    return figure.update_xaxes(type="log", dtick=1)


def _by_group(rows: Styled, column: str, title: str, x_title: str) -> go.Figure:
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
    traces = []
    for row, style in rows:
        users = pd.concat([outcome.users for outcome in row.finished])
        means = users[_METRIC].groupby(np.digitize(users[column], cuts)).mean()
        traces.append(go.Scatter(x=labels, y=means.reindex(range(len(labels))).tolist(), **style))
    return _figure(title, x_title, f"Test {_LABEL}", traces).update_xaxes(type="category")


def _against_coverage(rows: Styled) -> go.Figure:
    traces = [
        go.Scatter(
            x=[np.mean([outcome.coverage for outcome in row.finished])],
            y=[row.values(_METRIC).mean()],
            mode="markers",
            marker_size=12,
            **style,
        )
        for row, style in rows
    ]
    x_title = "Share of the catalogue in the top-10 lists"
    figure = _figure("Accuracy against coverage", x_title, f"Test {_LABEL}", traces)
    return figure.update_xaxes(tickformat=".0%", rangemode="tozero")


def charts(summary: Summary) -> list[Markup]:
    """HTML fragments that need plotly's script on the page."""
    looks = zip(cycle(qualitative.D3), cycle(["circle", "square", "diamond"]))
    rows: Styled = []
    for row, (colour, symbol) in zip(summary.rows, looks, strict=False):
        name = escape(row.name, quote=False)  # plotly reads tags in names
        style = {"name": name, "legendgroup": name, "marker_symbol": symbol}
        if row.finished:
            rows.append((row, style | {"line_color": colour, "marker_color": colour}))
    if not rows:
        return []
    figures = [
        _learning_curves(rows),
        _by_group(rows, "history_length", "Accuracy by history length", "Items in the history"),
        _by_group(
            rows, "target_popularity", "Accuracy by item popularity", "Training users of the target"
        ),
        _against_coverage(rows),
    ]
    return [fragment(figure) for figure in figures]
