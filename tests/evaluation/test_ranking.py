import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recbole_wpgrec.evaluation.ranking import exclude, largest, top_k

scores = st.lists(st.sampled_from([-math.inf, -1.0, 0.0, 0.5, 2.0]), min_size=9, max_size=9)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(scores, min_size=1, max_size=4), st.integers(1, 12))
def test_top_k_equals_a_stable_sort(rows, k):
    masked = exclude(torch.tensor(rows), None)
    values, items = top_k(masked, k)
    for row, found_values, found in zip(
        masked.tolist(), values.tolist(), items.tolist(), strict=True
    ):
        best = sorted((i for i in range(9) if row[i] > -math.inf), key=lambda i: -row[i])[:k]
        assert found == best + [0] * (k - len(best))
        assert found_values == [row[item] for item in found]


@pytest.mark.parametrize("count", [44, 45, 997, 5000])
def test_largest_equals_torchs_topk(count):
    torch.manual_seed(0)
    scores = torch.randn(6, count)
    scores[0, -5:] += 9  # beyond the last whole block
    scores[1] = scores[1].round()
    scores[2, 3:] = -math.inf
    assert largest(scores, 5)[0].equal(scores.topk(5).values)
    values, items = largest(scores, 5, ordered=False)
    assert values.sort(descending=True).values.equal(scores.topk(5).values)
    assert values.equal(scores.gather(1, items))
    assert all(len(set(row)) == 5 for row in items.tolist())
    scores[0, :2], scores[0, 2] = scores[0].max(), math.nan
    assert largest(scores, 2, ordered=False)[0][0].isnan().any()


def test_padding_and_history_are_never_listed():
    history = torch.tensor([0, 1]), torch.tensor([1, 3])
    masked = exclude(torch.tensor([[9.0, 8, 7, 6], [9, 6, 7, 8]]), history)
    assert top_k(masked, 3)[1].tolist() == [[2, 3, 0], [2, 1, 0]]


@pytest.mark.parametrize("count", [5, 500])
def test_a_nan_score_is_an_error(count):
    scores = torch.arange(float(count))[None]
    scores[0, 2] = math.nan
    with pytest.raises(FloatingPointError, match="NaN"):
        top_k(scores, 1)
