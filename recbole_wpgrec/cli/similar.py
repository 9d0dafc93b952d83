"""Write the items that are like a given one, or like each, as CSV."""

from argparse import ArgumentParser
from typing import Any

from recbole_wpgrec.cli.output import write
from recbole_wpgrec.cli.serving import add_list_flags, add_serving_flags, load
from recbole_wpgrec.files import format_csv


def add_flags(parser: ArgumentParser) -> None:
    add_serving_flags(parser)
    parser.add_argument("--item", action="append", help="only for this item; repeatable")
    add_list_flags(parser)


def main(folder: str, model: str | None = None, out: str | None = None, **flags: Any) -> None:
    write([format_csv(load(folder, model, out, flags).similar(**flags))], out)
