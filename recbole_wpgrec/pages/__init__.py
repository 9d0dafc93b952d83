"""Filling the templates. In the HTML ones, all text is escaped."""

from pathlib import Path

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from recbole_wpgrec.files import write_text
from recbole_wpgrec.pages import escaping

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(markdown=escaping.markdown, latex=escaping.latex)
_TEMPLATES.globals.update(plotly=lambda: Markup(get_plotlyjs()))


def fragment(figure: go.Figure) -> Markup:
    """A chart for a page that extends `page.html`."""
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
    return Markup(figure.to_html(**options))


def write_page(path: Path, template: str, **content: object) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(content))
