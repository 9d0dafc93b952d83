import numpy as np
import pytest
from scipy import stats

from recbole_wpgrec.evaluation.significance import holm, paired_gain


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm(np.array([0.7, 0.6])).tolist() == [1, 1]


def test_gain_agrees_with_scipy():
    rng = np.random.default_rng(1)
    baseline = rng.exponential(size=600)
    model = baseline + rng.normal(0.05, 0.4, 600)
    gain = paired_gain(model, baseline)
    interval = stats.bootstrap(
        (model, baseline), lambda a, b, axis: a.mean(axis) / b.mean(axis) - 1, paired=True,
        method="percentile", n_resamples=4000, random_state=0,
    ).confidence_interval  # fmt: skip
    assert gain.gain == pytest.approx(model.mean() / baseline.mean() - 1)
    assert gain.p == pytest.approx(stats.ttest_rel(model, baseline).pvalue)
    assert (gain.low, gain.high) == pytest.approx(tuple(interval), abs=0.004)


def test_equal_models_show_no_gain():
    hits = np.array([0.0, 1, 0, 0])
    gain = paired_gain(hits, hits)
    assert (gain.gain, gain.low, gain.high, gain.p) == (0, 0, 0, 1)


def test_a_gain_over_nothing_is_undefined():
    assert np.isnan(paired_gain(np.array([0.0, 1, 1]), np.zeros(3)).gain)
