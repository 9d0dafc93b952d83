from math import log

import numpy as np
import pytest
from support import histories_of, timed

from recbole_wpgrec.nn.evidence.browsing import browsing_features, recent_transitions
from recbole_wpgrec.nn.evidence.dated import Clock
from recbole_wpgrec.nn.evidence.lags import LagGraphs

# Item 2 used to follow item 1. In the newest fifth of the rows, item 3 does.
USERS = timed(*([(1, 2 * user), (2 if user < 40 else 3, 2 * user + 1)] for user in range(50)))
LOG = Clock.of(USERS).dated(USERS)


def features(history, candidates):
    lags, recent = LagGraphs.of(LOG, 5, limit=9), recent_transitions(LOG, 5, limit=9)
    return browsing_features(lags, recent, histories_of(history), np.array([candidates]))[0]


def test_only_the_newest_rows_tie_items_together():
    expected = np.zeros((3, 10))
    expected[2, 0] = np.log1p(log(21))  # forwards from the last item
    assert features([1], [1, 2, 3])[:, :10] == pytest.approx(expected, abs=1e-3)
    expected[0, 3], expected[2, 0] = np.log1p(0.7 * log(21)), 0  # backwards from the one before
    assert features([3, 4], [1, 2, 3])[:, :10] == pytest.approx(expected, abs=1e-3)


def test_a_large_log_has_a_bounded_number_of_recent_rows(monkeypatch):
    monkeypatch.setattr("recbole_wpgrec.nn.evidence.browsing._MOST_ROWS", 5.5)
    assert recent_transitions(LOG, 5, limit=9).counts[:, 0].tolist() == [0, 3, 0, 3, 0]


def test_a_candidates_count_is_compared_with_those_of_the_latest_items():
    usual = (0.7 * log(51) + 0.49 * log(11)) / 2.19  # the last item is new, and was never counted
    [found] = features([3, 1, 0], [2])[:, 10:]
    assert found == pytest.approx([log(41) - usual, log(41), usual - 2], abs=1e-6)
