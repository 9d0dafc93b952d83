"""The commands and their flags."""

from argparse import SUPPRESS, ArgumentParser
from importlib.metadata import version
from pathlib import Path

from recbole_wpgrec.cli.flags import parse_value, split_list, value_list

SWITCHES = {"--resume", "--overwrite", "--help", "--version"}

_READING = {
    "encoding": "default: UTF-8",
    "user_column": "a name or, without a header, a number from 1",
    "item_column": "likewise",
    "time_column": "likewise, or `none` for the order of the rows",
    "rating_column": "likewise; only prepare reads ratings",
    "title_column": "likewise, in --titles",
    "date_order": "dmy, mdy or ymd, where the dates leave it open",
    "timezone": "of times that name none, such as Europe/Paris",
}


def _paths(text: str) -> list[str]:
    """RecBole separates files by spaces; commas work too."""
    return [text] if Path(text).is_file() else text.replace(",", " ").split()


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("wpgrec", description="WPGRec for RecBole.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=version("recbole-wpgrec"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, trains: bool = True) -> ArgumentParser:
        epilog = "Any configuration key is a flag too, such as --epochs=50." if trains else None
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            allow_abbrev=False,
            argument_default=SUPPRESS,  # the defaults are those of the Python functions
        )
        if trains:
            sub.add_argument("--config_files", type=_paths, action="extend", help="YAML files")
            sub.add_argument("--threads", type=int, help="CPU threads for a run")
        return sub

    prepare = command("prepare", "write a dataset that RecBole reads", trains=False)
    prepare.add_argument("file", nargs="?", help="without it, a benchmark is downloaded")
    prepare.add_argument("--name", required=True, help="the dataset's name")
    prepare.add_argument("--data_path", help="the folder of all datasets (default: dataset)")

    run = command("run", "train and evaluate one model")
    tune = command("tune", "search for hyperparameters on validation data")
    for sub in (run, tune):
        sub.add_argument("--model", help="a name, or module:Class (default: WPGRec)")
        sub.add_argument("--dataset", help="a name (default: ml-100k)")
    run.add_argument("--out", help="a folder for the result, the lists and the model")
    tune.add_argument("--out", required=True, help="a folder for the study and best.yaml")
    tune.add_argument("--trials", type=int, help="in all, earlier ones included (default: 20)")
    tune.add_argument("--space", help="a YAML file of choices and ranges, or `paper`")

    compare = command("compare", "run models × datasets × seeds and write a table and a report")
    compare.add_argument("experiment", nargs="?", help="a YAML file, or a shipped one's name")
    compare.add_argument("--models", type=split_list, help="such as WPGRec,SASRec")
    compare.add_argument("--datasets", type=split_list, help="such as lastfm,ml-100k")
    compare.add_argument("--seeds", type=value_list, help="default: 42,43,44")
    compare.add_argument("--out", required=True, help="a folder for the cells and the tables")
    compare.add_argument("--jobs", type=int, help="cells that run at once (default: 1)")
    compare.add_argument("--shard", help="i/n: run only the i-th of n shares of the cells")

    fit = command("fit", "train on your own log, and report held-out accuracy")
    fit.add_argument("log", metavar="file", help="a table of users, items and times")
    fit.add_argument("--out", required=True, help="a folder for the model")
    for sub in (run, fit):
        sub.add_argument("--resume", action="store_true", help="continue the run in --out")
        sub.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    for sub in (prepare, fit):
        sub.add_argument("--core", type=int, help="keep only users and items with so many rows")

    recommend = command("recommend", "write top-k lists as CSV", trains=False)
    explain = command("explain", "draw what the model makes of one user", trains=False)
    for sub in (recommend, explain):
        sub.add_argument("model", metavar="folder", help="written by fit or run")
        sub.add_argument("--topk", dest="k", type=int, help="items in a list (default: 10)")
        sub.add_argument("--titles", help="a table of items and their titles")
    recommend.add_argument("--histories", help="a log to make lists for (default: the known users)")
    recommend.add_argument("--user", dest="users", action="append", help="only this known user")
    recommend.add_argument("--items", help="a file of the items that may be listed")
    recommend.add_argument("--exclude_history", type=parse_value, help="default: as in training")
    recommend.add_argument("--out", help="a file (default: standard output)")
    explain.add_argument("--user", required=True, help="a known user's id")
    explain.add_argument("--out", required=True, help="an HTML file")

    for sub in (prepare, fit, recommend, explain):
        reading = sub.add_argument_group("reading tables")
        for flag, meaning in _READING.items():
            reading.add_argument(f"--{flag}", help=meaning)
    return parser
