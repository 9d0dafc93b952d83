"""The results as tables of text, which the templates set in Markdown, LaTeX and HTML."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from recbole_wpgrec.experiments.report.summary import SIGNIFICANCE, Row, Summary
from recbole_wpgrec.experiments.space import format_choice
from recbole_wpgrec.host.stock import metrics_dict

_MARKS = {
    "time_limit": ("†", "not converged: stopped by the time limit"),
    "epochs": ("‡", "not converged: stopped by the epoch limit"),
}
_PLACES = "The best is bold, the second best underlined."
_STAR = (
    "* better than the best baseline that trained on the same rows, with "
    f"p < {SIGNIFICANCE} in a paired t-test over users, Holm-corrected on each dataset."
)
_JUDGED = (
    "Judged: {users:,} users, {visits:,} visits and {targets:,} targets, of which no model could "
    "list {unlistable_share:.1%}."
)
_EXTRAS = {
    "refit": "refit: after validation had chosen, a new model trained on the training and "
    "validation rows together, and was tested.",
    "use_item_features": "item features: the model also read a table of the items.",
}


class Entry(NamedTuple):
    text: str
    place: int = 0  # 1 for the best, 2 for the second best
    mark: str = ""


@dataclass(frozen=True)
class Table:
    name: str  # for a reference to it
    caption: str
    header: list[str]
    sections: list[list[list[Entry]]]  # groups of rows, with a rule between them
    notes: list[str]
    groups: list[tuple[str, int]] = field(default_factory=list)  # over all columns but the first
    ends_in_prose: bool = False  # the last column needs line breaks

    @property
    def label(self) -> str:
        return "tab:" + re.sub(r"[^A-Za-z0-9._-]", lambda c: f"-{ord(c[0]):x}-", self.name)

    @property
    def flat_header(self) -> list[str]:
        """For a format that has one line of headings."""
        over = ["", *(name for name, width in self.groups for _ in range(width))]
        return [f"{a} {b}".strip() for a, b in zip_longest(over, self.header, fillvalue="")]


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


def _marks(row: Row) -> str:
    return " ".join(_MARKS[cause][0] for cause in sorted(row.cut_short_by))


def _figure(text: str, row: Row, metric: str, summary: Summary) -> Entry:
    return Entry(text, summary.places(metric)[row.name], "*" * summary.is_significant(row, metric))


def _published(figures: dict[str, float], metrics: list[str]) -> list[Entry]:
    return [Entry(_number(figures[m], figures[m]) if m in figures else "") for m in metrics]


def _notes(summaries: list[Summary], reading: str) -> list[str]:
    rows = [*summary.rows for summary in summaries]
    results = [row.finished[0].result for row in rows if row.finished]
    firsts = [row.finished[0].result for each in summaries for row in each.measured[:1]]
    papers = (*summary.published for summary in summaries)
    notes = [
        *(result["protocol"] + "." for result in firsts),
        reading,
        *([_STAR] if any(summary.contrasts for summary in summaries) else []),
        *(note for key, note in _EXTRAS.items() if any(result.get(key) for result in results)),
        *(" ".join(_MARKS[cause]) + "." for row in rows for cause in sorted(row.cut_short_by)),
        *_tuning_notes(rows),
        *(f"{outcome.cell} failed: {outcome.failure}" for row in rows for outcome in row.failed),
        *(f"{paper.name} (published): {paper.source}" for paper in papers),
    ]
    return list(dict.fromkeys(notes))


def _tuning_notes(rows: list[Row]) -> list[str]:
    by_trials: dict[int, dict[str, None]] = {}
    for row in (row for row in rows if row.finished):
        by_trials.setdefault(row.tuning.trials if row.tuning else 0, {})[row.title] = None
    return [
        (f"Tuned on validation data, in {trials} trials" if trials else "Not tuned here")
        + f": {'; '.join(names)}."
        for trials, names in sorted(by_trials.items(), reverse=True)
        if any(by_trials)
    ]


def _measured(row: Row, summary: Summary) -> list[Entry]:
    name = Entry(f"{row.title} {_marks(row)}".strip())
    seeds = Entry(f"{len(row.finished)}" + (f" ({len(row.failed)} failed)" if row.failed else ""))
    if not row.finished:
        return [name, seeds, *[Entry("failed")] * (len(summary.metrics) + 2)]
    results = [outcome.result for outcome in row.finished]
    return [
        name,
        seeds,
        *(
            _figure(_mean_and_deviation(row.values(metric)), row, metric, summary)
            for metric in summary.metrics
        ),
        Entry(f"{np.mean([result['fit_seconds'] for result in results]):,.1f}"),
        Entry(f"{max(result['peak_memory_mb'] for result in results):,.0f}"),
    ]


def results_table(summary: Summary) -> Table:
    dataset, metrics, blank = summary.dataset, summary.metrics, Entry("")
    published = [
        [
            Entry(f"{p.name} (published)"),
            blank,
            *_published(p.figures[dataset], metrics),
            blank,
            blank,
        ]
        for p in summary.published
    ]
    reading = (
        f"Test figures, mean ± standard deviation over seeds. {_PLACES} Training time includes "
        "validation."
    )
    notes = _notes([summary], reading)
    for row in summary.measured[:1]:
        if judged := row.finished[0].result.get("judged"):
            notes.insert(1, _JUDGED.format_map(judged))
    header = ["Model", "Seeds", *map(metric_label, metrics), "Training (s)", "Memory (MB)"]
    sections = [[_measured(row, summary) for row in summary.rows], published]
    return Table(dataset, dataset, header, [rows for rows in sections if rows], notes)


def overview(summaries: list[Summary]) -> Table:
    """The table of a paper: a row for each model, and the metrics asked for on each dataset."""
    shown = [summary for summary in summaries if summary.asked_metrics]
    titles = dict.fromkeys(row.title for summary in shown for row in summary.measured)
    papers = dict.fromkeys(paper.name for summary in shown for paper in summary.published)
    measured = [[Entry(title)] for title in titles]
    published = [[Entry(f"{name} (published)")] for name in papers]
    for summary in shown:
        metrics, rows = summary.asked_metrics, {row.title: row for row in summary.measured}
        for title, entries in zip(titles, measured, strict=True):
            entries += [_mean(rows.get(title), metric, summary) for metric in metrics]
        figures = {paper.name: paper.figures[summary.dataset] for paper in summary.published}
        for name, entries in zip(papers, published, strict=True):
            entries += _published(figures.get(name, {}), metrics)
    return Table(
        "results",
        "All datasets",
        ["Model", *(metric_label(metric) for each in shown for metric in each.asked_metrics)],
        [rows for rows in (measured, published) if rows],
        _notes(summaries, f"Test figures, the mean over seeds. {_PLACES}"),
        groups=[(summary.dataset, len(summary.asked_metrics)) for summary in shown],
    )


def _mean(row: Row | None, metric: str, summary: Summary) -> Entry:
    if row is None:
        return Entry("")
    mean = row.values(metric).mean()
    entry = _figure(_number(mean, mean), row, metric, summary)
    return entry._replace(mark=entry.mark + _marks(row))


def chosen_settings(summary: Summary) -> Table | None:
    rows, notes = [], []
    for row in summary.measured:
        if tuning := row.tuning:
            texts = [
                row.title,
                str(tuning.trials),
                f"{tuning.score:.4f}",
                format_choice(tuning.choice),
            ]
            rows.append(list(map(Entry, texts)))
            notes.append(f"Searched for {row.title}: {tuning.space}.")
    if not rows:
        return None
    metric = summary.measured[0].finished[0].cell.config["valid_metric"]
    header = ["Model", "Trials", f"Validation {metric}", "Settings"]
    caption = f"Appendix: the settings chosen on {summary.dataset}"
    return Table(f"{summary.dataset}-settings", caption, header, [rows], notes, ends_in_prose=True)


def gains_table(summary: Summary) -> Table | None:
    rows = []
    for contrast in summary.contrasts:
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
    return Table(f"{summary.dataset}-gains", caption, header, [rows], [note]) if rows else None


def of(summary: Summary) -> list[Table]:
    return [table for table in (results_table(summary), gains_table(summary)) if table]
