"""Run models on datasets with several seeds, and write a table and a report."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.flags import split_list, value_list
from recbole_wpgrec.cli.output import write
from recbole_wpgrec.cli.training import add_training_flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", nargs="?", help="a YAML file, or a shipped one's name")
    parser.add_argument("--models", type=split_list, help="such as WPGRec,SASRec")
    parser.add_argument("--datasets", type=split_list, help="such as lastfm,ml-100k")
    parser.add_argument("--seeds", type=value_list, help="default: 42,43,44")
    parser.add_argument("--out", required=True, help="a folder for the cells and the tables")
    parser.add_argument("--jobs", type=int, help="cells that run at once (default: 1)")
    parser.add_argument("--shard", help="i/n: run only the i-th of n shares of the cells")
    parser.add_argument("--tune", type=int, help="trials for each model before its seeds run")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the cells that had other settings"
    )
    add_training_flags(parser)


def main(out: str, **flags: Any) -> int:
    results = recbole_wpgrec.compare(out=out, **flags)
    write([Path(out, "table.md").read_bytes()])
    return 1 if results.attrs["failures"] else 0
