import math
from collections import Counter

import numpy as np
import pytest
from support import as_lists, assemble

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.models.pctm import count_transitions


def test_scores_follow_the_formula_beyond_the_window(toy):
    trainer, _, valid, _ = assemble("PCTM", prior_strength=20, popularity_weight=-0.3)
    train, item_count = as_lists(valid.dataset.split.train), valid.dataset.item_num
    counts, popularity = Counter(), Counter(item for items in train for item in items)
    for items in train:
        for place, before in enumerate(items):
            for distance, after in enumerate(items[place + 1 : place + 11], 1):
                counts[before, after] += distance**-0.5

    def score(history, item):
        weights = 0.6 ** np.arange(len(history))[::-1]
        evidence = [math.log(1 + counts[past, item] * (item_count - 1) / 20) for past in history]
        return np.average(evidence, weights=weights) - 0.3 * math.log(max(popularity[item], 1))

    expected = [[score(h, item) for item in range(item_count)] for h in as_lists(valid.histories)]
    inputs = valid.collate_fn(np.arange(len(expected)))[0]
    np.testing.assert_allclose(trainer.model.full_sort_predict(inputs), expected, atol=1e-12)


def test_items_of_one_visit_do_not_follow_each_other(toy):
    items, times = np.array([1, 2, 3, 1, 2]), np.array([0.0, 0, 1, 2, 3])
    train = Histories.from_lengths(items, np.array([0, 4, 1]), times)
    settings = assemble("PCTM", distance_power=1)[0].model.settings
    assert count_transitions(train, 4, settings).toarray()[1:, 1:].tolist() == [
        [0.5, 0, 1],
        [0.5, 0, 1],
        [1, 0, 0],
    ]


def test_a_prior_of_zero_is_refused(toy):
    with pytest.raises(InputError, match="prior_strength"):
        assemble("PCTM", prior_strength=0)
