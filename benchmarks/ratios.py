"""Our figures beside the peers'. Each function yields a table's rows for one dataset."""

from collections.abc import Iterator

from benchmarks import ours, recbole_peer, rectools_peer
from benchmarks.fast import epoch_of, training_of
from benchmarks.harness import Bench, Row, best_of, time_to

MODELS = ("WPGRec", "WPGRecPlus")
_SOUND = 0.9  # of our tuned SASRec's best; a peer below it has not learned enough to be compared


def epoch(bench: Bench) -> Iterator[Row]:
    """Seconds an epoch (* extrapolated), and of the softmax's products alone at the peak rate"""
    theirs, _ = epoch_of(bench, "SASRec", fast=False)
    task = ours.epoch_task(bench, "WPGRec", MAX_ITEM_LIST_LENGTH=bench.window)
    seconds, _ = bench.fresh(ours.epochs, task)
    (rows, items), width = ours.size_of(bench), ours.config_of(bench, "WPGRec")["embedding_size"]
    products = 3 * 2 * rows * items * width / bench.fresh(ours.product_rate)  # with two gradients
    yield {
        "dataset": bench.dataset,
        "SASRec, RecBole's way *": f"{theirs:,.1f}",
        "WPGRec *": f"{seconds:.1f}",
        "ratio": f"{theirs / seconds:.1f}",
        "the products": f"{products:.1f}",
        "WPGRec over them": f"{seconds / products:.1f}",
    }


def quality(bench: Bench) -> Iterator[Row]:
    """Seconds of training until a tuned SASRec's best validation NDCG@10"""
    peers = {"ours": training_of(bench, "SASRec", fast=True)}
    if bench.stock:
        peers["RecBole's way"] = training_of(bench, "SASRec", fast=False)
    if bench.rectools:
        peers["RecTools"] = bench.fresh(rectools_peer.tuned_curve)
    bests = {name: best_of(curve) for name, (curve, _) in peers.items()}
    own = bench.fresh(ours.curve, max(ndcg for _, ndcg in bests.values()))
    for name, (theirs, goal) in bests.items():
        seconds = time_to(goal, own)
        is_sound = peers[name][1] and goal >= _SOUND * bests["ours"][1]
        yield {
            "dataset": bench.dataset,
            "SASRec": name,
            "its best": f"{goal:.4f}",
            "its time": f"{theirs:,.1f}",
            "WPGRecPlus": f"{seconds:.1f}",
            "ratio": f"{theirs / seconds:.1f}" if is_sound else "none: the peer has not converged",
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
    """Peak gigabytes of a run of one epoch, with its checkpoint and files"""
    for model in MODELS:
        peaks = {window: bench.fresh(ours.peak_memory, model, window) for window in (50, 200)}
        cells = {f"window {window}": f"{peak:.2f}" for window, peak in peaks.items()}
        yield {"dataset": bench.dataset, "model": model} | cells
