"""Search for hyperparameters on validation data."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.output import write
from recbole_wpgrec.cli.training import add_model_flags, add_training_flags


def add_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--out", required=True, help="a folder for the study and best.yaml")
    parser.add_argument("--trials", type=int, help="in all, earlier ones included (default: 20)")
    parser.add_argument("--space", help="a YAML file of choices and ranges, or `paper`")
    parser.add_argument(
        "--overwrite", action="store_true", help="start anew if --out had other settings"
    )
    add_training_flags(parser)


def main(out: str, **flags: Any) -> None:
    recbole_wpgrec.tune(out=out, **flags)
    write([Path(out, "best.yaml").read_bytes()])
