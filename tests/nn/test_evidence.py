import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import as_lists, histories_of, timed, wpgrec_settings
from torch.testing import assert_close

from recbole_wpgrec.data.features import Features
from recbole_wpgrec.models.curriculum import Curriculum
from recbole_wpgrec.nn.builder import build_network
from recbole_wpgrec.nn.content import DescribedEmbeddings
from recbole_wpgrec.nn.correction import Examples
from recbole_wpgrec.nn.embeddings import ItemEmbeddings
from recbole_wpgrec.nn.evidence import Evidence, Shortlist, feature_count, lags
from recbole_wpgrec.nn.evidence.angles import Angles
from recbole_wpgrec.nn.evidence.dated import Clock
from recbole_wpgrec.nn.evidence.habits import Habits
from recbole_wpgrec.nn.evidence.lags import LagGraphs
from recbole_wpgrec.nn.evidence.likeness import NewItems, likeness
from recbole_wpgrec.nn.evidence.trends import Trends
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.nn.withholding import withheld_periods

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


def random_features():
    rng = np.random.default_rng(1)
    tokens = rng.random((ITEMS, 9), np.float32) * (rng.random((ITEMS, 9)) < 0.3)
    vectors = rng.random((ITEMS, 4), np.float32)
    tokens[0], vectors[0] = 0, 0
    return Features(sp.csr_matrix(tokens), vectors)


@pytest.mark.parametrize("rows_at_once", [7, 10_000])
def test_sums_equal_those_over_dense_graphs(monkeypatch, rows_at_once):
    monkeypatch.setattr(lags, "_ROWS_AT_ONCE", rows_at_once)
    graphs, dense = LagGraphs.of(histories_of(*USERS), ITEMS, limit=ITEMS), dense_graphs()
    histories = [[ITEMS - 1], *USERS[1:]]  # the first item has no edges
    candidates = torch.stack([1 + torch.randperm(ITEMS - 1)[:11] for _ in histories])
    candidates[:, 0] = 0  # a tiny catalogue's shortlist can hold the padding item
    found = torch.from_numpy(graphs.sums(histories_of(*histories), candidates.numpy()))
    for row, history, own in zip(found, histories, candidates, strict=True):
        groups = [history[::-1][low - 1 : high] for low, high in AGE_RANGES]
        sums = [dense[group].sum(0)[own] / math.sqrt(len(group) or 1) for group in groups]
        assert_close(row, torch.cat(sums, dim=1), rtol=1e-3, atol=1e-3)  # half precision


def test_a_step_equals_a_product_with_the_dense_graph():
    graph = dense_graphs() @ torch.tensor([1, 0.7, 0.7, 0.5, 0.5, 0.35, 0.35, 0.25, 0])
    graph = graph.numpy()
    graphs = LagGraphs.of(histories_of(*USERS), ITEMS, limit=ITEMS)
    found = graphs.step(histories_of([3, 8], [0]), np.array([2, 0.5, 1]))
    assert found == pytest.approx(np.stack([2 * graph[3] + graph[8] / 2, graph[0]]), rel=1e-3)
    assert graphs.totals == pytest.approx(graph.sum(1), rel=1e-3)


def test_an_item_keeps_its_heaviest_edges():
    graphs, totals = LagGraphs.of(histories_of(*USERS), ITEMS, limit=3), dense_graphs().sum(2)
    for item, kept in enumerate(np.split(graphs.neighbours, graphs.offsets[1:-1])):
        heaviest = totals[item].topk(3).values
        assert_close(totals[item, kept].sort(descending=True).values, heaviest[heaviest > 0])


def test_habits_count_a_users_own_items_by_visit_and_by_age():
    histories = timed([(4, 0), (7, 0), (4, 600), (9, 1200)], [(7, 50)])
    habits = Habits.of(Clock(end=1200, span=3600, gap=600).dated(histories))
    features = np.expm1(habits.features(np.array([[4, 9, 5], [4, 7, 8]])))
    by_visits, in_last_visit, count, by_age = (features[..., n] for n in (1, 2, 3, 5))
    assert by_visits == pytest.approx(np.array([[0.25 + 0.5, 1, 0], [0, 1, 0]]))
    assert in_last_visit == pytest.approx(np.array([[0, 1, 0], [0, 1, 0]]))
    assert count == pytest.approx(np.array([[2, 1, 0], [0, 1, 0]]))
    assert by_age[0] == pytest.approx([0.25 + 0.5, 1, 0])  # it halves in a sixth of the span
    assert as_lists(habits.favourites(2)) == [[9, 4], [7]]


def test_the_trend_follows_the_newest_rows():
    log = timed(*([(1, time)] for time in range(300)), *([(2, 300 + time)] for time in range(30)))
    assert Trends.of(log, 4).trending.tolist() == [2, 1]


def test_likeness_equals_dense_cosines():
    features, history, candidates = random_features(), USERS[5], np.array([[3, 1, 20]])
    rows = np.hstack([features.tokens.toarray(), features.vectors])
    cosines = rows[candidates[0]] @ rows[history[::-1][:16]].T
    expected = [*cosines.T[:2], cosines[:, 2:].mean(1), cosines[:, 2:].max(1)]
    found = likeness(features, histories_of(history), candidates)[0] / 3
    assert found == pytest.approx(np.column_stack(expected), rel=1e-5)


def test_new_items_are_compared_with_the_whole_history():
    features, weights = random_features(), np.array([0.9, 3]) / np.hypot(0.9, 3)
    settings = wpgrec_settings(taste_decay=0.9, new_taste_weight=3.0)
    rows = np.hstack([features.tokens.toarray(), features.vectors])
    found = NewItems(features, np.array([27, 28, 29]), settings).likeness(histories_of([4, 28]))[0]
    assert found == pytest.approx(weights @ rows[[4, 28]] @ rows[27:].T * [1, 0, 1], rel=1e-5)


def test_described_embeddings_and_their_gradients_equal_the_dense_ones():
    features, items = random_features(), np.array([5, 2, 17])
    stage = DescribedEmbeddings(ItemEmbeddings(ITEMS, 6), features, 6, hidden_share=0)
    tokens, vectors = torch.tensor(features.tokens.toarray()), torch.tensor(features.vectors)
    dense = (stage.ids.weight + tokens @ stage.tokens + vectors @ stage.projection)[items]
    found, expected = (
        (x, *torch.autograd.grad(x.square().sum(), [*stage.parameters()]))
        for x in (stage(items), dense)
    )
    assert_close(found, expected)


@pytest.mark.parametrize("history", [[4], [9, ITEMS + 1], USERS[5]], ids=["one", "new", "long"])
def test_angles_equal_their_definition(history):
    vectors = torch.randn(ITEMS + 2, 6, generator=torch.Generator().manual_seed(0))
    candidates, scores = np.array([3, 28, ITEMS]), torch.tensor([1.0, 0.0, -1.0])
    graphs = LagGraphs.of(histories_of(*USERS), ITEMS, limit=ITEMS)
    found = Angles(vectors, graphs).features(histories_of(history), candidates[None], scores[None])

    degrees = Counter(*user for user in USERS)
    pairs = Counter(*pairwise(user) for user in USERS)
    lengths, chances = vectors.norm(dim=1).numpy(), scores.softmax(0).numpy()

    def cosine(i, j):
        return float(vectors[i] @ vectors[j]) / (lengths[i] * lengths[j])

    def to_neighbours(item, side):
        own = {pair: n for pair, n in pairs.items() if pair[side] == item}
        weights = [
            math.log1p(20 * n / (degrees[i] * degrees[j]) ** 0.5) for (i, j), n in own.items()
        ]
        return np.dot(weights, [cosine(*pair) for pair in own]) / (sum(weights) + 2)

    latest = history[::-1][:16]
    steps = [cosine(*pair) for pair in pairwise(latest)] + [0]
    of_history = [
        3 * steps[0],
        3 * np.mean(steps),
        3 * to_neighbours(latest[0], side=0),
        np.mean([graphs.popularity[item, 0] if item < ITEMS else 0 for item in latest]),
        4 + chances @ np.log(chances),
    ]
    for item, row in zip(candidates, found[0], strict=True):
        own = [3 * cosine(item, other) for other in latest]
        padded = [*own, *[0] * (16 - len(own))]
        rivals = [cosine(item, other) * (other != item) for other in candidates]
        expected = [
            *(*padded[:2], np.mean(own), max(padded)),
            *(5 * chances @ rivals, 10 * np.mean(rivals)),
            3 * math.log(lengths[item] / lengths[[*degrees]].mean()),
            3 * to_neighbours(item, side=1),
        ]
        assert row == pytest.approx(expected + of_history, abs=2e-3)


def test_a_committee_fits_each_member_and_gives_their_mean():
    settings = wpgrec_settings(lag_neighbours=9, use_graph=False, correction_count=3)
    committee = build_network(settings, ITEMS).correction
    features = torch.randn(256, 8, feature_count(settings))
    scores, best = torch.zeros(256, 8), features[..., 0].argmax(1)
    committee.fit(Examples(scores, features.half(), torch.eye(8)[best]))

    shortlist = Shortlist(None, scores, features)
    first, second, third = (member(shortlist) for member in committee)
    assert_close(committee(shortlist), (first + second + third) / 3)
    assert not torch.allclose(first, second)
    assert all((own.argmax(1) == best).float().mean() > 0.8 for own in (first, second, third))


def corrected_scorer(**changes):
    settings = wpgrec_settings(lag_neighbours=9, candidates=8, use_graph=False, **changes)
    network = build_network(settings, ITEMS)
    torch.nn.init.normal_(network.correction.mlp[-1].weight)
    return Scorer(network, None, Evidence.of(settings, histories_of(*USERS), ITEMS, None))


@pytest.mark.parametrize("exclude_history", [True, False])
@pytest.mark.parametrize(
    "changes",
    [{}, {"two_hops": True, "use_trends": True, "use_angles": True}, {"regression_items": 20}],
)
def test_corrections_lower_no_score_and_ignore_batch_mates(exclude_history, changes):
    scorer = corrected_scorer(exclude_history=exclude_history, **changes)
    histories = histories_of(*USERS[1:4])
    plain, scores = scorer.users(histories) @ scorer.items.T, scorer.scores(histories)
    [(_, shortlist)] = scorer.shortlists(histories, plain)

    assert (scores >= plain).all()
    assert (scores > plain).sum(1).tolist() == [7, 7, 7]  # the least correction is zero
    for history, candidates, row in zip(USERS[1:4], shortlist.items.tolist(), scores, strict=True):
        assert set(history) & set(candidates) == (set() if exclude_history else set(history))
        assert_close(scorer.scores(histories_of(history))[0], row)


def test_pairs_get_their_scores_in_the_catalogue(monkeypatch):
    monkeypatch.setattr("recbole_wpgrec.nn.scoring.rows_at_once", lambda _: 4)
    scorer, histories, items = corrected_scorer(), histories_of(*USERS[1:]), torch.arange(1, 7)
    assert_close(scorer.pair_scores(histories, items), scorer.scores(histories)[range(6), items])


def test_without_times_each_users_newest_items_are_withheld():
    kept = (0, 1, 2, 4, 8, 23, 63)
    [(counted, queries)] = withheld_periods(histories_of(*USERS), seed=0, epochs=1)
    earlier = [items[:length] for items, length in zip(USERS, kept, strict=True)]
    assert as_lists(counted) == earlier
    later = [item for items, length in zip(USERS, kept, strict=True) for item in items[length:]]
    assert queries.targets.items.tolist() == later


def test_every_users_last_item_is_withheld_however_many_users_there_are(monkeypatch):
    monkeypatch.setattr("recbole_wpgrec.nn.withholding._TARGETS", 2)
    [(counted, _)] = withheld_periods(histories_of(*USERS), seed=0, epochs=1)
    assert counted.lengths.tolist() == [0, 1, 2, 4, 8, 24, 69]


@pytest.mark.parametrize(
    ("length", "epochs", "kept"),
    [(9, 6, [6, 6, 7, 7, 8, 8]), (9, 3, [8, 8, 8]), (4, 6, [2, 2, 2, 3, 3, 3]), (2, 6, [2] * 6)],
)
def test_a_long_schedule_first_withholds_older_items_too(length, epochs, kept):
    history = [*range(1, length + 1)]
    periods = withheld_periods(histories_of(history), seed=0, epochs=epochs)
    for (counted, queries), count in zip(periods, kept, strict=True):
        assert counted.items.tolist() == history[:count]
        assert queries.targets.items.tolist() == history[count : count + 1]


def test_with_times_each_period_is_asked_of_counts_that_end_before_it():
    log = timed(*([(1 + (u + t) % 9, 10 * t + u) for t in range(20)] for u in range(5)))
    periods = withheld_periods(log, seed=0, epochs=4)
    assert [(len(rows.items), len(queries)) for rows, queries in periods] == [
        (60, 10), (70, 10), (80, 10), (90, 10)
    ]  # fmt: skip
    for rows, queries in periods:
        assert rows.times.max() < queries.targets.times.min()

    settings = wpgrec_settings(lag_neighbours=9, use_graph=False, use_time=True)
    curriculum = Curriculum(build_network(settings, ITEMS), log, epochs=12, seed=0)
    sizes = [len(curriculum.known(epoch).items) for epoch in range(8)]
    assert sizes == [60, 60, 60, 70, 80, 90, 100, 100]
