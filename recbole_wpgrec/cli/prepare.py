"""Write a dataset that RecBole reads."""

from argparse import ArgumentParser
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.output import show
from recbole_wpgrec.cli.reading import add_filter_flags, add_item_flags, add_reading_flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="a file, a folder, a quoted pattern, or - for standard input. Without it, a benchmark "
        "is downloaded",
    )
    parser.add_argument("--name", required=True, help="the dataset's name")
    parser.add_argument("--data_path", help="the folder of all datasets (default: dataset)")
    add_filter_flags(parser)
    add_item_flags(parser)
    add_reading_flags(parser)


def main(**flags: Any) -> None:
    show(recbole_wpgrec.prepare(**flags))
