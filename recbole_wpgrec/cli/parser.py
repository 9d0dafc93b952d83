"""The commands and their flags."""

from argparse import SUPPRESS, ArgumentParser
from importlib.metadata import version
from pathlib import Path

from recbole_wpgrec.cli.flags import split_list, value_list

SWITCHES = {"--resume", "--overwrite", "--help", "--version"}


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
    prepare.add_argument("--encoding", help="of the file (default: UTF-8)")

    run = command("run", "train and evaluate one model")
    tune = command("tune", "search for hyperparameters on validation data")
    for sub in (run, tune):
        sub.add_argument("--model", help="a name, or module:Class (default: WPGRec)")
        sub.add_argument("--dataset", help="a name (default: ml-100k)")
    run.add_argument("--out", help="a folder for the result, the lists and the model")
    run.add_argument("--resume", action="store_true", help="continue the run in --out")
    run.add_argument("--overwrite", action="store_true", help="replace the run in --out")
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
    return parser
