"""Draw what the model makes of one user."""

from argparse import ArgumentParser
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.output import show
from recbole_wpgrec.cli.serving import add_serving_flags, load


def add_flags(parser: ArgumentParser) -> None:
    add_serving_flags(parser)
    parser.add_argument("--user", required=True, help="a known user's id")
    parser.add_argument("--out", required=True, help="an HTML file")


def main(folder: str, out: str, model: str | None = None, **flags: Any) -> None:
    recbole_wpgrec.explain(load(folder, model, out, flags), out=out, **flags)
    show(out)
