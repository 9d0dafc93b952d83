"""This code beside another checkout's, through the commands that both have."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import ours, steps
from benchmarks.harness import ROOT, Bench, Row

_LONG_WINDOW = 200  # the WPGRec authors' on ML-1M


def _both(bench: Bench, name: str, measure: Callable[[Path], float]) -> Row:
    theirs, seconds = measure(bench.checkout), measure(ROOT)
    cells = {"the checkout": f"{theirs:,.2f}", "this code": f"{seconds:,.2f}"}
    return {"measure": name} | cells | {"ratio": f"{theirs / seconds:.1f}"}


def _flags(bench: Bench, out: Path) -> list[str]:
    return [f"--out={out}", f"--softmax_precision={bench.precision}", "--show_progress=false"]


def version_help(bench: Bench) -> Iterator[Row]:
    """Seconds of `--help`, the median of three"""
    yield _both(
        bench, "`--help`", lambda at: median(bench.wpgrec("--help", checkout=at) for _ in range(3))
    )


def version_epoch(bench: Bench) -> Iterator[Row]:
    """Seconds of a WPGRec epoch at a window of 200 (* extrapolated)"""
    task = json.dumps(ours.epoch_task(bench, "WPGRec", MAX_ITEM_LIST_LENGTH=_LONG_WINDOW))
    yield _both(
        bench,
        f"{bench.dataset} *",
        lambda at: float(bench.python(steps.__file__, task, checkout=at)),
    )


def version_run(bench: Bench) -> Iterator[Row]:
    """Seconds of WPGRecPlus's default run, and its validation NDCG@10"""
    data, ndcgs = [f"--dataset={bench.dataset}", f"--data_path={bench.data_path}"], []

    def run(checkout: Path) -> float:
        with TemporaryDirectory() as folder:
            flags = _flags(bench, Path(folder))
            seconds = bench.wpgrec("run", "--model=WPGRecPlus", *data, *flags, checkout=checkout)
            ndcgs.append(json.loads(Path(folder, "result.json").read_text())["valid"]["ndcg@10"])
        return seconds

    row = _both(bench, bench.dataset, run)
    yield row | {"its NDCG": f"{ndcgs[0]:.4f}", "ours": f"{ndcgs[1]:.4f}"}


def version_fit(bench: Bench, log: Path) -> Iterator[Row]:
    """Seconds of `fit`, and of `recommend` for all users with the model that it made"""
    with TemporaryDirectory() as folder:
        models = {bench.checkout: Path(folder, "theirs"), ROOT: Path(folder, "ours")}
        yield _both(
            bench,
            f"`fit` {log.name}",
            lambda at: bench.wpgrec("fit", log, *_flags(bench, models[at]), checkout=at),
        )
        yield _both(
            bench, "`recommend`", lambda at: bench.wpgrec("recommend", models[at], checkout=at)
        )
