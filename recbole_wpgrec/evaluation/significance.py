"""Whether one model beats another on the same users."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

RESAMPLES = 2000
_VALUES_AT_ONCE = 2**22

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Gain:
    """The relative gain of a mean over users, its 95% bootstrap interval and a p-value."""

    gain: float
    low: float
    high: float
    p: float


def paired_gain(model: Floats, baseline: Floats) -> Gain:
    """Compare each user's figure under two models, with a two-sided paired t-test."""
    differences = model - baseline
    if len(model) < 2 or not baseline.any():
        return Gain(np.nan, np.nan, np.nan, _paired_p(differences))
    with warnings.catch_warnings(action="ignore"):  # a resample may miss all the baseline's hits
        gains = stats.bootstrap(
            (differences, baseline),
            lambda more, base, axis: more.sum(axis) / base.sum(axis),
            n_resamples=RESAMPLES,
            batch=max(_VALUES_AT_ONCE // len(model), 1),
            paired=True,
            method="percentile",
            random_state=0,
        ).bootstrap_distribution
    low, high = np.nanquantile(gains, [0.025, 0.975], method="nearest")
    return Gain(differences.sum() / baseline.sum(), low, high, _paired_p(differences))


def _paired_p(differences: Floats) -> float:
    if len(differences) < 2 or not differences.any():
        return 1.0
    return float(stats.ttest_1samp(differences, 0).pvalue) if np.ptp(differences) else 0.0


def holm(p_values: Floats) -> Floats:
    """Adjust a family of p-values by Holm's step-down rule."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
