from math import log, log1p

import numpy as np
import pytest
from support import histories_of, timed

from recbole_wpgrec.nn.evidence.dated import Clock
from recbole_wpgrec.nn.evidence.repeats import Repeats

# Everyone takes item 1 on every visit, and item 2 only on the first.
LOG = timed([], *[[(1, 0), (2, 0), (1, 10), (1, 20)]] * 50, [])
CLOCK = Clock(end=100, span=100, gap=10)


def features(histories, *candidates):
    repeats = Repeats.of(CLOCK.dated(LOG), 4)
    return repeats.features(CLOCK.dated(histories), np.array([candidates] * len(histories)))


def test_an_item_that_comes_again_is_lifted_and_an_unknown_one_is_not():
    staple, one_off, unsold, new = features(timed([(1, 0)]), 1, 2, 3, 9)[0, :, 6:8]
    assert (staple > 0).all()
    assert (one_off < 0).all()
    assert [*unsold, *new] == [0] * 4


def test_an_own_item_has_its_ages_and_its_interval():
    history = timed([(9, 0), (9, 10), (2, 20), (9, 20), (2, 50), (3, 60)])
    overdue, on_time, once, never = features(history, 9, 2, 3, 1)[0, :, :6]
    assert overdue == pytest.approx([log1p(2), log1p(4), 1, log1p(100) / 2, log(4.25 / 1.25), 0])
    assert on_time == pytest.approx([log1p(1), log1p(2), 1, log1p(25) / 2, log(1.25 / 3.25), 1])
    assert (once.tolist(), never.tolist()) == ([0, 0, 1, 0, 0, 0], [0] * 6)


def test_loyalty_counts_items_that_come_again_in_the_very_next_visit():
    histories = timed([(1, 0), (2, 0), (1, 1), (1, 2), (2, 2)], [(2, 0)])
    assert features(histories, 1)[:, 0, 8] / 5 == pytest.approx([2 / (3 + 5), 0])


def test_a_history_without_times_comes_at_the_usual_pace():
    dated = timed([(1, 80), (1, 90), (2, 100)])
    assert features(histories_of([1, 1, 2]), 1, 2) == pytest.approx(features(dated, 1, 2))
