import numpy as np
import pytest
from support import histories_of

from recbole_wpgrec.nn.evidence.regression import Regression

ITEMS = 30
RNG = np.random.default_rng(0)
USERS = [[], *(RNG.integers(1, ITEMS - 2, RNG.integers(1, 30)).tolist() for _ in range(200))]


def ridge_weights(popular):
    """One regression for each item, solved apart from the others."""
    had = np.array([[item in user for item in popular] for user in USERS], float)
    weights, ridge = np.zeros((ITEMS, ITEMS)), 50 + 2 * had.sum(0).mean()
    for n, item in enumerate(popular):
        others = np.delete(had, n, axis=1)
        gram = others.T @ others + ridge * np.eye(len(popular) - 1)
        weights[np.delete(popular, n), item] = np.linalg.solve(gram, others.T @ had[:, n])
    return weights


@pytest.mark.parametrize("limit", [1, 10, 1000])
def test_features_equal_separate_ridge_regressions_among_the_popular_items(limit):
    users = {item: sum(item in user for user in USERS) for item in range(1, ITEMS - 2)}
    weights = ridge_weights(sorted(users, key=users.get, reverse=True)[:limit])
    histories = [[3], [5, 28, 5, 9], RNG.integers(1, ITEMS, 70).tolist()]
    candidates = np.stack([RNG.permutation(ITEMS)[:20] for _ in histories])
    regression = Regression.of(histories_of(*USERS), ITEMS, limit)
    found = np.sinh(regression.features(histories_of(*histories), candidates))
    for history, listed, row in zip(histories, candidates, found, strict=True):
        whole = 4 * weights[[*set(history)]].sum(0)
        recent = sum(20 * 0.9**age * weights[item] for age, item in enumerate(history[::-1][:50]))
        assert row == pytest.approx(np.column_stack([whole, recent])[listed], abs=2e-3)
