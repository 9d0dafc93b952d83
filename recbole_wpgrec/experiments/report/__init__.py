"""A comparison's `results.csv`, `table.md`, `table.tex`, `report.html` and `figures/`."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from recbole_wpgrec.experiments.plan import Experiment
from recbole_wpgrec.experiments.report import tables
from recbole_wpgrec.experiments.report.charts import charts
from recbole_wpgrec.experiments.report.summary import Outcome, Summary, long_table
from recbole_wpgrec.files import replacing, write_csv
from recbole_wpgrec.pages import write_page

_PAGES = ("table.md", "table.tex", "report.html")
REPORT_FILES = ("results.csv", *_PAGES)


def write_report(
    folder: Path, experiment: Experiment, outcomes: list[Outcome], missing: int
) -> None:
    """`missing` counts the cells that other shards have not finished."""
    write_csv(folder / "results.csv", long_table(outcomes))
    datasets = dict.fromkeys(outcome.cell.dataset for outcome in outcomes)
    summaries = [Summary.of(dataset, outcomes, experiment) for dataset in datasets]
    title = experiment.title + (f" (incomplete: {missing} cells to come)" if missing else "")
    sections: list[dict[str, Any]] = [
        {"tables": [tables.overview(summaries)] if summaries[1:] else [], "charts": []},
        *({"tables": tables.of(each), "charts": _write_charts(folder, each)} for each in summaries),
        {"tables": [*filter(None, map(tables.chosen_settings, summaries))], "charts": []},
    ]
    for name in _PAGES:
        write_page(folder / name, name, title=title, sections=[s for s in sections if s["tables"]])


def _write_charts(folder: Path, summary: Summary) -> list[dict[str, str]]:
    """Return what the page needs to show each."""
    shown = []
    for chart in charts(summary):
        stem = f"figures/{summary.dataset}-{chart.name}"
        for kind, content in chart.files.items():
            with replacing(folder / f"{stem}.{kind}") as scratch:
                scratch.write_bytes(content)
        svg = b64encode(chart.files["svg"]).decode()
        shown.append({"caption": chart.caption, "stem": stem, "svg": svg})
    return shown
