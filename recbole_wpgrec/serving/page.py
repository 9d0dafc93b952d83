"""One user's page: history, subbands, attention, gate weights and the reasons for the list."""

from html import escape
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.nn.wavelet import WaveletPackets
from recbole_wpgrec.pages import fragment, write_page
from recbole_wpgrec.serving.catalogue import Titles
from recbole_wpgrec.serving.explanation import Explanation
from recbole_wpgrec.serving.recommender import Recommender

_TICK_WIDTH, _MOST_TICKS = 28, 60
_LAYOUT = {"template": "simple_white", "margin": {"t": 30, "r": 10, "b": 45, "l": 60}}


def explain(
    model: Recommender | str | Path,
    user: object,
    out: str | Path,
    k: int = 10,
    titles: Titles | None = None,
    **reading: Any,
) -> Explanation:
    """Write the page of a known `user` to `out`, as one offline HTML file."""
    recommender = model if isinstance(model, Recommender) else Recommender.load(model)
    found = Explanation.of(recommender, user, k, titles, ReadOptions.read(reading))
    bands = _band_names(recommender.scorer.network.filter_bank, len(found.gate))
    gate = go.Figure(go.Bar(x=bands, y=found.gate.tolist(), texttemplate="%{y:.2f}"))
    charts = {
        "subbands": _over_time(found, bands, found.magnitudes),
        "attention": _over_time(found, bands, found.attention),
        "gate": gate.update_layout(_LAYOUT, height=240, yaxis_range=[0, 1], xaxis_title="Band"),
    }
    fragments = {name: fragment(figure) for name, figure in charts.items()}
    write_page(Path(out), "explain.html", found=found, **fragments)
    return found


def _band_names(filter_bank: object, count: int) -> list[str]:
    """A wavelet packet is named by its path in the tree, and any other filter by its number."""
    if count == 1:
        return ["all"]
    if not isinstance(filter_bank, WaveletPackets):
        return [f"filter {band + 1}" for band in range(count)]
    return ["".join(path) for path in product("LH", repeat=count.bit_length() - 1)]


def _over_time(found: Explanation, bands: list[str], values: np.ndarray) -> go.Figure:
    total, tau = len(found.history), found.tau
    seen = values.shape[1] - 2 * tau
    boundary = ["boundary token"] * tau
    labels, positions = found.history[-seen:], range(total - seen + 1, total + 1)
    names = [*boundary, *map(escape, labels), *boundary]  # plotly reads tags
    ticks = [escape(x if len(x) <= _TICK_WIDTH else f"{x[: _TICK_WIDTH - 1]}…") for x in labels]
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
        _LAYOUT, height=280 + 25 * len(bands), xaxis_title="The history, oldest first"
    )
    step = -(-seen // _MOST_TICKS)
    figure.update_xaxes(tickvals=[*positions][::-step], ticktext=ticks[::-step], tickangle=-60)
    for edge in (total - seen + 0.5, total + 0.5):
        figure.add_vline(edge, line={"dash": "dot", "width": 1.5, "color": "#c60"}, opacity=1)
    return figure.update_yaxes(autorange="reversed")
