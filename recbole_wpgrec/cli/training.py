"""The flags that the commands which train have in common."""

from argparse import ArgumentParser
from pathlib import Path

from recbole_wpgrec.files import PROPERTIES


def models_and_keys() -> str:
    ours = sorted(path.stem for path in (PROPERTIES / "model").glob("*.yaml"))
    return (
        f"The models are {', '.join(ours)}; RecBole's, such as SASRec, GRU4Rec, BERT4Rec, "
        "LightGCN, EASE, ItemKNN and Pop; and your own, as module:Class. In the commands that "
        "train, any configuration key is a flag too, such as --epochs=50. The keys and their "
        f"defaults are in the folders model and protocol of {PROPERTIES}, and RecBole's keys "
        "keep their meaning."
    )


def add_training_flags(parser: ArgumentParser) -> None:
    """The command's `main` then receives the configuration keys as `config_dict`."""
    parser.epilog = models_and_keys()
    parser.set_defaults(config_dict={})
    parser.add_argument("--config_files", type=_paths, action="extend", help="YAML files")
    parser.add_argument("--threads", type=int, help="CPU threads for a run")


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="a name, or module:Class (default: WPGRec)")
    parser.add_argument("--dataset", help="a name (default: ml-100k)")


def add_resume_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--resume", action="store_true", help="continue the run in --out")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")


def _paths(text: str) -> list[str]:
    """RecBole separates files by spaces; commas work too."""
    return [text] if Path(text).is_file() else text.replace(",", " ").split()
