"""Time us beside RecBole's and RecTools' SASRec, on the same data and threads."""

import argparse
from itertools import chain

from benchmarks import commands, ratios, scale
from benchmarks.harness import Bench, print_table

RATIOS = {
    measure.__name__: measure
    for measure in (ratios.epoch, ratios.quality, ratios.loading, ratios.serving, ratios.memory)
}
GENERATED = {"commands": commands.commands, "scale": scale.scale}  # these make their own data
MEASURES = RATIOS | GENERATED


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--measures", nargs="+", choices=MEASURES, default=[*MEASURES], help="the tables to make")
    add("--datasets", nargs="+", default=["ml-100k"], help="prepared ones")
    add("--data_path", default="dataset", help="where they are")
    add("--threads", type=int, default=1, help="for every model")
    add("--window", type=int, default=50, help="for every model, but WPGRecPlus's in `quality`")
    add("--minutes", type=float, default=30, help="the limit of a peer's training")
    add("--rows", type=int, default=4096, help="RecBole's rates come from this many; 0 is all")
    add("--rectools", metavar="PYTHON", help="of an environment with rectools[torch]")
    conditions = vars(parser.parse_args())
    measures, datasets = conditions.pop("measures"), conditions.pop("datasets")
    benches = [Bench(dataset, **conditions) for dataset in datasets]
    for name in measures:
        if name in RATIOS:
            rows = chain.from_iterable(map(RATIOS[name], benches))
        else:
            rows = GENERATED[name](benches[0])
        print_table(MEASURES[name].__doc__, rows)


if __name__ == "__main__":
    main()
