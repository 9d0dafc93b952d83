import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recbole_wpgrec.evaluation.ranking import exclude, top_k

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


def test_padding_and_history_are_never_listed():
    history = torch.tensor([0, 1]), torch.tensor([1, 3])
    masked = exclude(torch.tensor([[9.0, 8, 7, 6], [9, 6, 7, 8]]), history)
    assert top_k(masked, 3)[1].tolist() == [[2, 3, 0], [2, 1, 0]]


def test_a_nan_score_is_an_error():
    with pytest.raises(FloatingPointError, match="NaN"):
        top_k(torch.tensor([[0.0, 5, 4, 3, math.nan]]), 1)
