import numpy as np
import pytest
from support import timed

from recbole_wpgrec.nn.evidence.dated import Clock
from recbole_wpgrec.nn.evidence.seasons import Seasons

# At time 0 item 1 has three rows in four, and item 2 the rest. At time 9 item 3 has them all.
LOG = timed(*[[(1, 0)]] * 300, *[[(2, 0)]] * 100, *[[(3, 9)]] * 400)
NEW = 7
dated = Clock.of(LOG).dated


def features(*histories, candidates):
    candidates = np.array([candidates] * len(histories))
    return Seasons.of(dated(LOG), 5).features(dated(timed(*histories)), candidates)


def test_a_user_is_expected_to_take_what_sold_at_the_time():
    early, late = features([(2, 0), (4, 0)], [(3, 99)], candidates=[1, 2, 3])
    expected = np.exp(2 * (np.stack([early[:, 0], late[:, 0]]) - 1)) - 0.02
    assert expected == pytest.approx(np.array([[1.5, 0.5, 0], [0, 0, 1]]), abs=0.01)
    assert np.exp(early[:, 2]) == pytest.approx([0.2 / 1.7, 1.2 / 0.7, 1], abs=0.01)


def test_an_older_visit_weighs_less_in_the_second_of_each_pair():
    [[item]] = features([(1, 0), (3, 9)], candidates=[1])
    assert np.exp(2 * (item[:2] - 1)) - 0.02 == pytest.approx([0.75, 0.7 * 0.75], abs=0.01)


def test_an_own_item_tells_how_its_sales_have_changed_since():
    [found] = features([(1, 0), (3, 0)], candidates=[1, 2, 3])
    assert found[:, 4] == pytest.approx([np.log(0.1 / 300.1), 0, np.log(400.1 / 0.1)], rel=1e-4)


def test_a_row_of_a_large_visit_counts_for_less():
    log = timed([(1, 0)], [(2, 0), (3, 0), (4, 0), (5, 0)])
    counts = np.exp(1.5 * (Seasons.of(dated(log), 6).of_late[:, 0] + 1)) - 0.3
    assert counts == pytest.approx([0, 20, 5, 5, 5, 5], abs=1e-4)


def test_new_items_are_told_apart():
    [found] = features([(NEW, 10)], candidates=[NEW, NEW + 1])
    assert np.expm1(found[:, 5]) == pytest.approx([20, 0])
