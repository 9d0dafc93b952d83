"""Write top-k lists as CSV."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.flags import parse_value
from recbole_wpgrec.cli.output import protect_inputs, write
from recbole_wpgrec.cli.reading import add_reading_flags
from recbole_wpgrec.files import format_csv


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="folder", help="written by fit or run")
    parser.add_argument("--topk", dest="k", type=int, help="items in a list (default: 10)")
    parser.add_argument("--titles", help="a table of items and their titles")
    parser.add_argument("--histories", help="a log to make lists for (default: the known users)")
    parser.add_argument("--user", dest="users", action="append", help="only this known user")
    parser.add_argument("--items", help="a file of the items that may be listed")
    parser.add_argument("--exclude_history", type=parse_value, help="default: as in training")
    parser.add_argument("--out", help="a file (default: standard output)")
    add_reading_flags(parser)


def main(model: str, out: str | None = None, **flags: Any) -> None:
    from recbole_wpgrec.serving.saved import MODEL_FILE

    protect_inputs(out, Path(model, MODEL_FILE), *map(flags.get, ("histories", "titles", "items")))
    tables = recbole_wpgrec.Recommender.load(model).batches(**flags)
    write((format_csv(table, header=not n) for n, table in enumerate(tables)), out)
