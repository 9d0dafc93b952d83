"""Train and evaluate one model."""

from argparse import ArgumentParser
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.output import show
from recbole_wpgrec.cli.training import add_model_flags, add_resume_flags, add_training_flags
lazy from recbole_wpgrec import parallel
lazy from recbole_wpgrec.experiments.run import labelled
lazy from recbole_wpgrec.host.training import format_metrics


def add_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--out", help="a folder for the result, the lists and the model")
    add_resume_flags(parser)
    add_training_flags(parser)


def main(**flags: Any) -> None:
    result = recbole_wpgrec.run(**flags)
    part = "test" if result["test"] else "valid"
    if parallel.is_first() and result[part]:
        name = labelled(result["model"], result)
        show(f"{name} on {result['dataset']}, {part}: {format_metrics(result[part])}")
