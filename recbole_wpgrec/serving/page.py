"""One user's page: history, subbands, attention, gate weights and the reasons for the list."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.logs import ReadOptions
from recbole_wpgrec.pages import fragment, write_page
from recbole_wpgrec.serving.explanation import Explanation
from recbole_wpgrec.serving.recommender import Recommender

_LAYOUT = {"template": "simple_white", "margin": {"t": 30, "r": 10, "b": 45, "l": 60}}


def explain(
    model: Recommender | str | Path,
    user: object,
    out: str | Path,
    k: int = 10,
    titles: Source | Mapping[Any, str] | None = None,
    **reading: Any,
) -> Explanation:
    """Write the page of a known `user` to `out`, as one offline HTML file."""
    recommender = model if isinstance(model, Recommender) else Recommender.load(model)
    found = Explanation.of(recommender, user, k, titles, ReadOptions.read(reading))
    depth = len(found.gate).bit_length() - 1
    paths = [f"{band:0{depth}b}" for band in range(len(found.gate))]
    bands = [path.replace("0", "L").replace("1", "H") if depth else "all" for path in paths]
    gate = go.Figure(go.Bar(x=bands, y=found.gate.tolist(), texttemplate="%{y:.2f}"))
    charts = {
        "subbands": _over_time(found, bands, found.magnitudes),
        "attention": _over_time(found, bands, found.attention),
        "gate": gate.update_layout(_LAYOUT, height=240, yaxis_range=[0, 1], xaxis_title="Band"),
    }
    fragments = {name: fragment(figure) for name, figure in charts.items()}
    write_page(Path(out), "explain.html", found=found, **fragments)
    return found


def _over_time(found: Explanation, bands: list[str], values: np.ndarray) -> go.Figure:
    total, tau = len(found.history), found.tau
    seen = values.shape[1] - 2 * tau
    boundary = ["boundary token"] * tau
    names = [*boundary, *map(escape, found.history[-seen:]), *boundary]  # plotly reads tags
    heatmap = go.Heatmap(
        z=values.tolist(),
        x=list(range(total - seen - tau + 1, total + tau + 1)),
        y=bands,
        text=[names] * len(bands),
        hovertemplate="%{text}<br>%{y}: %{z:.3f}<extra></extra>",
        colorscale="Blues",
        zmin=0,
        zmax=float(values.max()),
    )
    figure = go.Figure(heatmap).update_layout(
        _LAYOUT, height=150 + 25 * len(bands), xaxis_title="Position in the history"
    )
    for edge in (total - seen + 0.5, total + 0.5):
        figure.add_vline(edge, line={"dash": "dot", "width": 1.5, "color": "#c60"}, opacity=1)
    return figure.update_yaxes(autorange="reversed")
