"""Each command and its Python entry, on a small and a larger log."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import recbole_wpgrec as api
from benchmarks.harness import Bench, Row, seconds
from benchmarks.logs import Size, write_log
from recbole_wpgrec.host.assembly import configure, create_trainer, load_data
from recbole_wpgrec.host.evaluation import rank

SIZES = Size(5_000, 300, 400), Size(100_000, 8_000, 4_000)
LIST_METRICS = ["HitCount", "Popularity", "Diversity", "Coverage", "Congestion"]

_PLUS = {"epochs": 2, "show_progress": False}
_FLAGS = "--epochs=2 --show_progress=false"
ENTRIES = {
    "prepare log.csv --name=log": lambda: api.prepare("log.csv", name="log"),
    f"run --model=WPGRecPlus --dataset=log {_FLAGS}": lambda: api.run("WPGRecPlus", "log", **_PLUS),
    "compare --models=Pop,ItemKNN --datasets=log --seeds=1 --out=compared": lambda: api.compare(
        models=["Pop", "ItemKNN"], datasets="log", seeds=1, out="compared"
    ),
    "tune --model=ItemKNN --dataset=log --trials=3 --out=tuned": lambda: api.tune(
        "ItemKNN", "log", trials=3, out="tuned"
    ),
    f"fit log.csv --out=model {_FLAGS}": lambda: api.Recommender.fit(
        "log.csv", out="model", **_PLUS
    ),
    "recommend model": lambda: api.Recommender.load("model").recommend(),
    "similar model": lambda: api.Recommender.load("model").similar(),
    "explain model --user=1 --out=page.html": lambda: api.explain("model", "1", "page.html"),
}


def commands(bench: Bench) -> Iterator[Row]:
    """Seconds of each command, and in brackets of its Python entry after the imports"""
    columns = {str(size): (_in_shell(bench, size), bench.fresh(_in_python, size)) for size in SIZES}
    for name in [*ENTRIES, "user_vectors", "metrics"]:
        yield {"command": f"`{name.split()[0]}`"} | {
            size: (f"{shell[name]:.1f} " if name in shell else "") + f"({python[name]:.2f})"
            for size, (shell, python) in columns.items()
        }


def _in_shell(bench: Bench, size: Size) -> dict[str, float]:
    with TemporaryDirectory() as folder, chdir(folder):
        write_log(size, Path("log.csv"))
        return {line: bench.wpgrec(*line.split()) for line in ENTRIES}


def _in_python(bench: Bench, size: Size) -> dict[str, float]:
    for name in api.__all__:
        getattr(api, name)
    with TemporaryDirectory() as folder, chdir(folder):
        write_log(size, Path("log.csv"))
        times = {line: seconds(entry) for line, entry in ENTRIES.items()}
        config = configure("Pop", "log", {"metrics": LIST_METRICS})
        loaders = load_data(config)
        ranking = rank(create_trainer(config, loaders.train.dataset).model, loaders.test)
        vectors = api.Recommender.load("model").user_vectors
        return times | {"user_vectors": seconds(vectors), "metrics": seconds(ranking.metrics)}
