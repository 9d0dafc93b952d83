import math
from collections import Counter

import numpy as np
import pytest
import torch
from support import as_lists, histories_of, wpgrec_settings
from torch.testing import assert_close

from recbole_wpgrec.nn import lags
from recbole_wpgrec.nn.builder import build_network
from recbole_wpgrec.nn.lags import LagGraphs
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.nn.withholding import Withheld

ITEMS = 30
RNG = np.random.default_rng(0)
USERS = [RNG.integers(1, ITEMS - 2, length).tolist() for length in (0, 1, 2, 5, 9, 25, 70)]
LAG_RANGES = [(1, 1), (2, 2), (3, 4), (5, 16)]
AGE_RANGES = [(1, 1), (2, 2), (3, 4), (5, 8), (9, 50)]


def dense_graphs():
    degrees = Counter(item for items in USERS for item in items)
    ranges = [r for low, high in LAG_RANGES for r in ((low, high), (-high, -low))] + [(0, 0)]
    graphs = torch.zeros(ITEMS, ITEMS, len(ranges))
    for items in USERS:
        for s, i in enumerate(items):
            for t, j in enumerate(items):
                for graph, (low, high) in enumerate(ranges):
                    if low <= t - s <= high:
                        graphs[i, j, graph] += 20 / math.sqrt(degrees[i] * degrees[j])
    return graphs.log1p()


@pytest.mark.parametrize("rows_at_once", [7, 10_000])
def test_evidence_equals_sums_over_dense_graphs(monkeypatch, rows_at_once):
    monkeypatch.setattr(lags, "_ROWS_AT_ONCE", rows_at_once)
    graphs, dense = LagGraphs.of(histories_of(*USERS), ITEMS, limit=ITEMS), dense_graphs()
    histories = [[ITEMS - 1], *USERS[1:]]  # the first item has no edges
    candidates = torch.stack([1 + torch.randperm(ITEMS - 1)[:11] for _ in histories])
    candidates[:, 0] = 0  # a tiny catalogue's shortlist can hold the padding item
    found = graphs.evidence(histories_of(*histories), candidates)
    for row, history, own in zip(found, histories, candidates, strict=True):
        groups = [history[::-1][low - 1 : high] for low, high in AGE_RANGES]
        sums = [dense[group].sum(0)[own] / math.sqrt(len(group) or 1) for group in groups]
        assert_close(row, torch.cat(sums, dim=1), rtol=1e-3, atol=1e-3)  # half precision


def test_an_item_keeps_its_heaviest_edges():
    graphs, totals = LagGraphs.of(histories_of(*USERS), ITEMS, limit=3), dense_graphs().sum(2)
    for item, kept in enumerate(graphs.neighbours.split(graphs.offsets.diff().tolist())):
        heaviest = totals[item].topk(3).values
        assert_close(totals[item, kept], heaviest[heaviest > 0])


@pytest.mark.parametrize("exclude_history", [True, False])
def test_corrected_scores_keep_the_candidates_ahead_and_ignore_batch_mates(
    monkeypatch, exclude_history
):
    monkeypatch.setattr("recbole_wpgrec.nn.correction.CANDIDATES", 8)
    settings = wpgrec_settings(lag_neighbours=9, use_graph=False, exclude_history=exclude_history)
    network, histories = build_network(settings, ITEMS), histories_of(*USERS[1:4])
    torch.nn.init.normal_(network.correction.mlp[-1].weight)
    scorer = Scorer(network, None, LagGraphs.of(histories_of(*USERS), ITEMS, 9))
    plain, scores = scorer.users(histories) @ scorer.items.T, scorer.scores(histories)
    [(_, shortlist)] = scorer.shortlists(histories, plain)

    assert (scores >= plain).all()
    assert (scores > plain).sum(1).tolist() == [7, 7, 7]  # the least correction is zero
    for history, candidates, row in zip(USERS[1:4], shortlist.items.tolist(), scores, strict=True):
        assert set(history) & set(candidates) == (set() if exclude_history else set(history))
        assert_close(scorer.scores(histories_of(history))[0], row)


def test_the_newest_items_are_withheld_from_the_graphs():
    network = build_network(wpgrec_settings(lag_neighbours=ITEMS), ITEMS)
    withheld = Withheld(network, histories_of(*USERS), seed=0)
    earlier = [items[:length] for items, length in zip(USERS, (0, 1, 2, 4, 8, 23, 63), strict=True)]
    assert as_lists(withheld.earlier) == earlier
    assert len(withheld.positions) == 1 + 1 + 2 + 7
    expected = LagGraphs.of(histories_of(*earlier), ITEMS, ITEMS)
    assert_close(withheld.lags.tensors(), expected.tensors())
