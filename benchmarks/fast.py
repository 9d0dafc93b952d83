"""RecBole's own model classes with fast training, beside the same in RecBole's way."""

import math
from collections.abc import Iterator
from functools import cache

from benchmarks import ours
from benchmarks.harness import Bench, Curve, Row, best_of, curve_of, time_to

BATCH_SIZES = (256, 2048)  # the BSARec paper's, and RecBole's default


@cache
def epoch_of(bench: Bench, model: str, *, fast: bool) -> tuple[float, float]:
    """Return an epoch's seconds at the faster batch size, and the gigabytes at the larger."""
    way = {"MAX_ITEM_LIST_LENGTH": bench.window, "fast_training": fast}
    tasks = [ours.epoch_task(bench, model, train_batch_size=size, **way) for size in BATCH_SIZES]
    return bench.fresh(ours.epochs, *tasks)


def fast_epoch(bench: Bench) -> Iterator[Row]:
    """Seconds an epoch (* extrapolated) and peak gigabytes, with RecBole's default settings"""
    for model in bench.models:
        (slow, slow_peak), (fast, peak) = (epoch_of(bench, model, fast=w) for w in (False, True))
        yield {
            "dataset": bench.dataset,
            "model": model,
            "RecBole's way *": f"{slow:,.1f}",
            "fast *": f"{fast:.1f}",
            "ratio": f"{slow / fast:.1f}",
            "RecBole's way, GB": f"{slow_peak:.2f}",
            "fast, GB": f"{peak:.2f}",
        }


@cache
def training_of(bench: Bench, model: str, *, fast: bool) -> tuple[Curve, bool]:
    """Return the curve under the tuned settings, and whether it ends at an early stop.

    Validating after each epoch keeps the times from being rounded up to several.
    """
    settings = bench.tuned_settings(model)
    patience = settings.get("eval_step", 1) * settings.get("stopping_step", 10)
    settings |= {"eval_step": 1, "stopping_step": patience, "time_limit": 60 * bench.minutes}
    result = bench.fresh(ours.result, model, settings | {"fast_training": fast})
    return curve_of(result), result["converged"]


def fast_quality(bench: Bench) -> Iterator[Row]:
    """Each way's best validation NDCG@10 († at the time limit), and seconds to RecBole's way's"""
    for model in bench.models:
        ways = {"RecBole's way": False, "fast": True}
        trainings = {name: training_of(bench, model, fast=fast) for name, fast in ways.items()}
        (stock_curve, _), _ = trainings.values()
        goal = best_of(stock_curve)[1]
        row, times = {"dataset": bench.dataset, "model": model}, []
        for name, (curve, converged) in trainings.items():
            times.append(seconds := time_to(goal, curve))
            epochs = sum(time <= seconds for time, _ in curve)
            row[f"{name}: best"] = f"{best_of(curve)[1]:.4f}" + ("" if converged else " †")
            took = f"{seconds:,.1f} ({epochs})" if math.isfinite(seconds) else "not reached"
            row[f"{name}: seconds (epochs)"] = took
        yield row | {"ratio": f"{times[0] / times[1]:.1f}" if math.isfinite(times[1]) else "none"}
