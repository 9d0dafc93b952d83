"""Write top-k lists as CSV."""

from argparse import ArgumentParser
from typing import Any

from recbole_wpgrec.cli.flags import parse_value
from recbole_wpgrec.cli.output import write
from recbole_wpgrec.cli.reading import add_interval_flag
from recbole_wpgrec.cli.serving import add_list_flags, add_serving_flags, load
from recbole_wpgrec.files import format_csv


def add_flags(parser: ArgumentParser) -> None:
    add_serving_flags(parser)
    parser.add_argument("--user", dest="users", action="append", help="only this user; repeatable")
    parser.add_argument("--histories", help="a log to make lists for (default: the known users)")
    parser.add_argument(
        "--append", action="store_true", help="add --histories to what the model knows of each user"
    )
    parser.add_argument("--exclude_history", type=parse_value, help="default: as in training")
    add_interval_flag(parser)
    add_list_flags(parser)


def main(folder: str, model: str | None = None, out: str | None = None, **flags: Any) -> None:
    tables = load(folder, model, out, flags).batches(**flags)
    write((format_csv(table, header=not n) for n, table in enumerate(tables)), out)
