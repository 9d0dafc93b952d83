"""The results as tables of text, which the templates set in Markdown, LaTeX and HTML."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from recbole.evaluator.register import metrics_dict

from recbole_wpgrec.experiments.report.summary import Row, Summary

_MARKS = {
    "time_limit": ("†", "not converged: stopped by the time limit"),
    "epochs": ("‡", "not converged: stopped by the epoch limit"),
}


class Entry(NamedTuple):
    text: str
    place: int = 0  # 1 for the best, 2 for the second best


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    sections: list[list[list[Entry]]]  # groups of rows, with a rule between them
    notes: list[str]


def metric_label(metric: str) -> str:
    name, at, k = metric.partition("@")
    label = metrics_dict[name].__name__ if name in metrics_dict else name
    return f"{'HR' if name == 'hit' else label}{at}{k}"


def _number(value: float, like: float) -> str:
    return f"{value:.{4 if like < 10 else 1}f}"


def _mean_and_deviation(values: np.ndarray) -> str:
    mean = values.mean()
    return _number(mean, mean) + (
        f" ± {_number(values.std(ddof=1), mean)}" if len(values) > 1 else ""
    )


def _measured(row: Row, summary: Summary) -> list[Entry]:
    name = Entry(" ".join([row.name, *(_MARKS[cause][0] for cause in sorted(row.cut_short_by))]))
    seeds = Entry(f"{len(row.finished)}" + (f" ({len(row.failed)} failed)" if row.failed else ""))
    if not row.finished:
        return [name, seeds, *[Entry("failed")] * (len(summary.metrics) + 2)]
    results = [outcome.result for outcome in row.finished]
    return [
        name,
        seeds,
        *(
            Entry(_mean_and_deviation(row.values(metric)), summary.places(metric)[row.name])
            for metric in summary.metrics
        ),
        Entry(f"{np.mean([result['fit_seconds'] for result in results]):,.1f}"),
        Entry(f"{max(result['peak_memory_mb'] for result in results):,.0f}"),
    ]


def results_table(summary: Summary) -> Table:
    published = []
    for paper in summary.published:
        figures = paper.figures[summary.dataset]
        texts = [_number(figures[m], figures[m]) if m in figures else "" for m in summary.metrics]
        published.append(list(map(Entry, [f"{paper.name} (published)", "", *texts, "", ""])))

    causes = sorted({cause for row in summary.rows for cause in row.cut_short_by})
    notes = [
        *(row.finished[0].result["protocol"] + "." for row in summary.measured[:1]),
        "Test figures, mean ± standard deviation over seeds. The best is bold, the second best "
        "underlined. Training time includes validation.",
        *(" ".join(_MARKS[cause]) + "." for cause in causes),
        *(f"{o.cell} failed: {o.failure}" for row in summary.rows for o in row.failed),
        *(f"{paper.name} (published): {paper.source}" for paper in summary.published),
    ]
    header = ["Model", "Seeds", *map(metric_label, summary.metrics), "Training (s)", "Memory (MB)"]
    sections = [[_measured(row, summary) for row in summary.rows], published]
    return Table(summary.dataset, header, [rows for rows in sections if rows], notes)


def gains_table(summary: Summary) -> Table | None:
    rows = []
    for contrast in summary.contrasts():
        gain = contrast.gain
        texts = [contrast.model, metric_label(contrast.metric), contrast.baseline]
        if np.isnan(gain.gain):
            texts += ["undefined", ""]
        else:
            texts += [f"{gain.gain:+.1%}", f"{gain.low:+.1%} to {gain.high:+.1%}"]
        rows.append(list(map(Entry, [*texts, "< 0.001" if gain.p < 0.001 else f"{gain.p:.3f}"])))
    header = ["Model", "Metric", "Best baseline", "Gain", "95% interval", "p (Holm)"]
    note = (
        "Each user's figure is averaged over the seeds. The interval is a bootstrap over users; "
        "p is from a paired t-test over users, Holm-corrected over this table."
    )
    caption = f"{summary.dataset}: gain over the best baseline"
    return Table(caption, header, [rows], [note]) if rows else None


def tables(summary: Summary) -> list[Table]:
    return [table for table in (results_table(summary), gains_table(summary)) if table]
