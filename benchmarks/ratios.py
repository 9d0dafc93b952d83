"""Our figures beside the peers'. Each function yields a table's rows for one dataset."""

from collections.abc import Iterator

from benchmarks import ours, recbole_peer, rectools_peer
from benchmarks.harness import Bench, Row

MODELS = ("WPGRec", "WPGRecPlus")


def epoch(bench: Bench) -> Iterator[Row]:
    """Seconds a training epoch, and the softmax's operations over it as a share of the peak rate"""
    theirs, their_rows = bench.fresh(recbole_peer.epoch)
    for precision in ours.precisions():
        seconds, rows, operations = bench.fresh(ours.epoch, precision)
        if rows != their_rows:
            raise RuntimeError(f"{bench.dataset}: the two models train on unequally many rows")
        peak = bench.fresh(ours.product_rate, precision)
        yield {
            "dataset": bench.dataset,
            "softmax": precision,
            "SASRec": f"{theirs:,.0f}",
            "WPGRec": f"{seconds:.1f}",
            "ratio": f"{theirs / seconds:.1f}",
            "share of the peak": f"{operations / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s",
        }


def quality(bench: Bench) -> Iterator[Row]:
    """Seconds of training until a peer's best validation NDCG@10"""
    peers = {"RecBole": recbole_peer} | ({"RecTools": rectools_peer} if bench.rectools else {})
    curves = {name: bench.fresh(peer.curve) for name, peer in peers.items()}
    bests = {name: max(curve, key=lambda point: point[1]) for name, curve in curves.items()}
    own = bench.fresh(ours.curve, max(ndcg for _, ndcg in bests.values()))
    for name, (theirs, goal) in bests.items():
        seconds = next((seconds for seconds, ndcg in own if ndcg >= goal), float("inf"))
        yield {
            "dataset": bench.dataset,
            "peer": name,
            "its best": f"{goal:.4f}",
            "its time": f"{theirs:,.0f}",
            "it ran for": f"{curves[name][-1][0]:,.0f}",
            "WPGRecPlus": f"{seconds:.1f}",
            "ratio": f"{theirs / seconds:.1f}",
        }


def loading(bench: Bench) -> Iterator[Row]:
    """Seconds to load, split and batch"""
    theirs, seconds = bench.fresh(recbole_peer.loading), bench.fresh(ours.loading)
    yield {
        "dataset": bench.dataset,
        "RecBole": f"{theirs:.1f}",
        "ours": f"{seconds:.1f}",
        "ratio": f"{theirs / seconds:.1f}",
    }


def serving(bench: Bench) -> Iterator[Row]:
    """Users a second, and milliseconds for one history; in brackets, the ratio to the peer"""
    rates = bench.fresh(recbole_peer.serving)
    latency = bench.fresh(rectools_peer.single) if bench.rectools else float("nan")
    table = {"the peer": (*rates, latency)} | {m: bench.fresh(ours.serving, m) for m in MODELS}
    for name, (evaluating, recommending, single) in table.items():
        ratios = [evaluating / rates[0], recommending / rates[1], latency / single]
        notes = [f" ({ratio:.1f})" if name in MODELS else "" for ratio in ratios]
        yield {
            "dataset": bench.dataset,
            "model": name,
            "evaluation": f"{evaluating:,.0f}{notes[0]}",
            "batch `recommend`": f"{recommending:,.0f}{notes[1]}",
            "one history": f"{1000 * single:.1f}{notes[2]}",
        }


def memory(bench: Bench) -> Iterator[Row]:
    """Peak gigabytes of loading, some training, fitting the correction and evaluating"""
    for model in MODELS:
        peaks = {window: bench.fresh(ours.peak_memory, model, window) for window in (50, 200)}
        cells = {f"window {window}": f"{peak:.2f}" for window, peak in peaks.items()}
        yield {"dataset": bench.dataset, "model": model} | cells
