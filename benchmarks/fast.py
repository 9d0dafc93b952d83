"""RecBole's own model classes with fast training, beside the same in RecBole's way."""

from collections.abc import Iterator
from functools import cache

from benchmarks import ours
from benchmarks.harness import Bench, Row, best_of, curve_of, time_to

MODELS = ("SASRec", "GRU4Rec")
BATCH_SIZES = (256, 2048)  # the BSARec paper's, and RecBole's default


@cache
def epoch_of(bench: Bench, model: str, fast: bool) -> tuple[float, float]:
    """Return an epoch's seconds at the faster batch size, and the gigabytes at the larger."""
    way = {"MAX_ITEM_LIST_LENGTH": bench.window, "fast_training": fast}
    tasks = [ours.epoch_task(bench, model, train_batch_size=size, **way) for size in BATCH_SIZES]
    return bench.fresh(ours.epochs, *tasks)


def fast_epoch(bench: Bench) -> Iterator[Row]:
    """Seconds an epoch (* extrapolated) and peak gigabytes, with RecBole's default settings"""
    for model in MODELS:
        (slow, slow_peak), (fast, peak) = (epoch_of(bench, model, way) for way in (False, True))
        yield {
            "dataset": bench.dataset,
            "model": model,
            "RecBole's way *": f"{slow:,.1f}",
            "fast *": f"{fast:.1f}",
            "ratio": f"{slow / fast:.1f}",
            "RecBole's way, GB": f"{slow_peak:.2f}",
            "fast, GB": f"{peak:.2f}",
        }


def fast_quality(bench: Bench) -> Iterator[Row]:
    """Each way's best validation NDCG@10 († at the time limit), and seconds to RecBole's way's"""
    for model in MODELS:
        settings = bench.tuned_settings(model) | {"time_limit": 60 * bench.minutes}
        settings |= {"eval_step": 1, "stopping_step": _patience(settings)}
        results = [
            bench.fresh(ours.result, model, settings | {"fast_training": way})
            for way in (False, True)
        ]
        slow, goal = best_of(curve_of(results[0]))
        fast = time_to(goal, curve_of(results[1]))
        bests = [f"{r['valid']['ndcg@10']:.4f}" + ("" if r["converged"] else " †") for r in results]
        yield {
            "dataset": bench.dataset,
            "model": model,
            "best, RecBole's way": bests[0],
            "best, fast": bests[1],
            "seconds, RecBole's way": f"{slow:,.1f}",
            "seconds, fast": f"{fast:,.1f}",
            "ratio": f"{slow / fast:.1f}",
        }


def _patience(settings: dict) -> int:
    """In epochs. Validating after each one keeps the times from being rounded up to several."""
    return settings.get("eval_step", 1) * settings.get("stopping_step", 10)
