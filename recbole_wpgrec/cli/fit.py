"""Train on your own log, and report held-out accuracy."""

from argparse import ArgumentParser
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.output import show
from recbole_wpgrec.cli.reading import add_filter_flags, add_item_flags, add_reading_flags
from recbole_wpgrec.cli.training import add_resume_flags, add_training_flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "log", metavar="file", help="a table of users, items and times; a folder of them; or -"
    )
    parser.add_argument("--out", required=True, help="a folder for the model")
    parser.add_argument(
        "--predict",
        choices=("visit", "item"),
        help="what a list is for: the user's next visit (the default, given real times), or the "
        "next row, which may belong to the same order",
    )
    add_resume_flags(parser)
    add_training_flags(parser)
    add_filter_flags(parser)
    add_item_flags(parser)
    add_reading_flags(parser)


def main(**flags: Any) -> None:
    show(recbole_wpgrec.Recommender.fit(**flags).report)
