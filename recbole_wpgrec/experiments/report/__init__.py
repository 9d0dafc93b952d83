"""A comparison's `results.csv`, `table.md`, `table.tex` and `report.html`."""

from pathlib import Path

from recbole_wpgrec.experiments.plan import Experiment
from recbole_wpgrec.experiments.report.charts import charts
from recbole_wpgrec.experiments.report.summary import Outcome, Summary, long_table
from recbole_wpgrec.experiments.report.tables import tables
from recbole_wpgrec.files import write_csv
from recbole_wpgrec.pages import write_page


def write_report(
    folder: Path, experiment: Experiment, outcomes: list[Outcome], missing: int
) -> None:
    """`missing` counts the cells that other shards have not finished."""
    write_csv(folder / "results.csv", long_table(outcomes))
    datasets = dict.fromkeys(outcome.cell.dataset for outcome in outcomes)
    summaries = [Summary.of(dataset, outcomes, experiment.published) for dataset in datasets]
    content = {
        "title": experiment.title + (f" (incomplete: {missing} cells to come)" if missing else ""),
        "datasets": [{"tables": tables(each), "charts": charts(each)} for each in summaries],
    }
    for name in ("table.md", "table.tex", "report.html"):
        write_page(folder / name, name, **content)
