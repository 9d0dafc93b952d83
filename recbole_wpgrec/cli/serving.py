"""What the commands that open a saved model have in common."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recbole_wpgrec.cli.output import protect_inputs
from recbole_wpgrec.cli.reading import add_reading_flags
from recbole_wpgrec.folders import MODEL_FILE
lazy from recbole_wpgrec.host.registry import find_model
lazy from recbole_wpgrec.serving.recommender import Recommender

_INPUTS = ("histories", "titles", "items", "exclude_items", "item_features")


def add_serving_flags(parser: ArgumentParser) -> None:
    parser.add_argument("folder", help="written by fit or run")
    parser.add_argument("--model", help="the model's class as module:Class, if it is your own")
    parser.add_argument("--topk", dest="k", type=int, help="items in a list (default: 10)")
    parser.add_argument("--titles", help="a table of items and their titles")
    add_reading_flags(parser)


def add_list_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--items", help="a file of the items that may be listed")
    parser.add_argument("--exclude_items", help="a file of items never to list")
    parser.add_argument("--item_features", help="a newer table of items, with new ones to list")
    parser.add_argument("--out", help="a file (default: standard output)")


def load(folder: str, model: str | None, out: str | None, flags: dict[str, Any]) -> Recommender:
    protect_inputs(out, Path(folder, MODEL_FILE), *map(flags.get, _INPUTS))
    if model is None:
        return Recommender.load(folder)
    return Recommender.load(folder, find_model(model))
