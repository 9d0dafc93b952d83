"""Time us beside the peers and beside another version, on the same data and threads."""

import argparse
import warnings
from itertools import chain
from pathlib import Path

from benchmarks import commands, fast, ratios, scale, versions
from benchmarks.harness import Bench, print_table

FOR_EACH_DATASET = (
    *(fast.fast_epoch, fast.fast_quality),
    *(ratios.epoch, ratios.quality, ratios.loading, ratios.serving, ratios.memory),
    *(versions.version_epoch, versions.version_run),
)
ONCE = (versions.version_help, commands.commands, scale.scale, scale.scale_fit)
MEASURES = {each.__name__: each for each in (*FOR_EACH_DATASET, versions.version_fit, *ONCE)}


def _path(text: str) -> Path:
    return Path(text).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--measures", nargs="+", choices=MEASURES, required=True, help="the tables to make")
    add("--datasets", nargs="+", default=["ml-100k"], help="prepared ones")
    add("--data_path", type=_path, default="dataset", help="where they are")
    add("--logs", type=_path, nargs="+", default=[], help="for version_fit")
    add("--threads", type=int, default=Bench.threads, help="for every model")
    add(
        "--precision", choices=["float32", "bfloat16"], default=Bench.precision, help="of softmaxes"
    )
    add("--window", type=int, default=Bench.window, help="where settings are not tuned ones")
    add("--seconds", type=float, default=Bench.seconds, help="of steps, to extrapolate an epoch")
    add("--minutes", type=float, default=Bench.minutes, help="the limit of a peer's training")
    add("--users", type=int, default=Bench.users, help="to extrapolate a ranking")
    add("--tuned", type=_path, default=Bench.tuned, help="holds the peers' MODEL-DATASET.yaml")
    add("--models", nargs="+", default=Bench.models, help="for the fast_ measures")
    add("--stock", action="store_true", help="for quality: SASRec in RecBole's way is a peer too")
    add("--checkout", type=_path, help="another version's code, for the version_ measures")
    add("--checkout_python", type=_path, metavar="PYTHON", help="if it needs its own environment")
    add("--rectools", type=_path, metavar="PYTHON", help="of an environment with rectools[torch]")
    return parser


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    conditions = vars(parser.parse_args(arguments))
    names, datasets, logs = map(conditions.pop, ("measures", "datasets", "logs"))
    checkout, conditions["models"] = conditions["checkout"], tuple(conditions["models"])
    has_code = checkout and (checkout / "recbole_wpgrec").is_dir()
    if not has_code and any(name.startswith("version_") for name in names):
        parser.error("the version_ measures need a --checkout that holds recbole_wpgrec")
    if "version_fit" in names and not logs:
        parser.error("version_fit needs --logs")

    benches = [Bench(dataset, **conditions) for dataset in datasets]
    print(f"Threads: {benches[0].threads}. Softmax: {benches[0].precision}.")
    for measure in map(MEASURES.get, names):
        if measure in ONCE:
            tables = [measure(benches[0])]
        elif measure in FOR_EACH_DATASET:
            tables = map(measure, benches)
        else:
            tables = (measure(benches[0], log) for log in logs)
        print_table(measure.__doc__, chain.from_iterable(tables))


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # RecBole's
    main()
