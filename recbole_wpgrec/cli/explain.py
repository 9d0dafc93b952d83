"""Draw what the model makes of one user."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.output import protect_inputs, show
from recbole_wpgrec.cli.reading import add_reading_flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="folder", help="written by fit or run")
    parser.add_argument("--user", required=True, help="a known user's id")
    parser.add_argument("--out", required=True, help="an HTML file")
    parser.add_argument("--topk", dest="k", type=int, help="items in a list (default: 10)")
    parser.add_argument("--titles", help="a table of items and their titles")
    add_reading_flags(parser)


def main(model: str, out: str, **flags: Any) -> None:
    from recbole_wpgrec.serving.saved import MODEL_FILE

    protect_inputs(out, Path(model, MODEL_FILE), flags.get("titles"))
    recbole_wpgrec.explain(model=model, out=out, **flags)
    show(out)
