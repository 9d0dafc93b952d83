"""Users follow what a site shows them, which changes with time and often goes by popularity."""

import numpy as np

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.nn.evidence.dated import Dated
from recbole_wpgrec.nn.evidence.lags import AGES, LagGraphs

BROWSING_FEATURES = 2 * len(AGES) + 3  # of the recent transitions, and of popularity

_RECENT_SHARE, _MOST_ROWS = 0.2, 500_000
_COMPARED, _DECAY = 8, 0.7  # the newest items of a history, and the weight of each older one


def recent_transitions(log: Dated, item_count: int, limit: int) -> LagGraphs:
    """The lag graphs of the log's newest rows alone."""
    share = min(_RECENT_SHARE, _MOST_ROWS / len(log.items))
    return LagGraphs.of(log.only(log.ages < share), item_count, limit)


def browsing_features(
    lags: LagGraphs, recent: LagGraphs, histories: Histories, candidates: Ints
) -> Floats:
    """How strongly a history leads to each candidate of late, and how far apart their counts are.

    Returns (rows, candidates, BROWSING_FEATURES).
    """
    latest = histories.newest(_COMPARED)
    weights = _DECAY ** np.arange(_COMPARED) * (histories.lengths[:, None] > np.arange(_COMPARED))
    own, listed = (np.log1p(lags.counts[items, 0]) for items in (latest, candidates))
    usual = np.average(own, 1, weights, keepdims=True)
    gaps = np.broadcast_arrays(abs(listed - usual), abs(listed - own[:, :1]), usual - 2)
    return np.dstack([np.log1p(recent.ties(histories, candidates)), *gaps]).astype(np.float32)
