"""A comparison's `results.csv`, `table.md`, `table.tex` and `report.html`."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from recbole_wpgrec.experiments.plan import Experiment
from recbole_wpgrec.files import write_csv, write_text
from recbole_wpgrec.report import escaping
from recbole_wpgrec.report.charts import charts
from recbole_wpgrec.report.summary import Outcome, Summary, long_table
from recbole_wpgrec.report.tables import tables

_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(markdown=escaping.markdown, latex=escaping.latex)


def write_report(folder: Path, experiment: Experiment, outcomes: list[Outcome]) -> None:
    write_csv(folder / "results.csv", long_table(outcomes))
    datasets = dict.fromkeys(outcome.cell.dataset for outcome in outcomes)
    summaries = [Summary.of(dataset, outcomes, experiment.published) for dataset in datasets]
    content = {
        "title": experiment.title,
        "datasets": [{"tables": tables(each), "charts": charts(each)} for each in summaries],
        "plotly": Markup(get_plotlyjs()),
    }
    for name in ("table.md", "table.tex", "report.html"):
        write_text(folder / name, _TEMPLATES.get_template(name).render(content))
