import numpy as np
import pytest
import support
from support import histories_of

from recbole_wpgrec.data.queries import later_visits
from recbole_wpgrec.data.visits import as_visits, repeat_share
from recbole_wpgrec.evaluation import rules
from recbole_wpgrec.evaluation.ranking import exclude, top_k


def timed(*users):
    """Histories from each user's {time: items}."""
    return support.timed(
        *([(item, time) for time, items in user.items() for item in items] for user in users)
    )


TRAIN = timed({1: [1], 2: [2], 3: [3]}, {1: [1], 2: [2], 4: [4]}, {2: [1], 3: [5], 9: [6]})


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Trending", [6, 1, 2, 3, 4, 5]),
        ("OwnFrequent", [5, 2, 3, 6, 1, 4]),
        ("OwnRecent", [2, 5, 3, 6, 1, 4]),
        ("Transitions", [1, 3, 4, 6, 2, 5]),
        ("OwnRecentTransitions", [2, 5, 3, 1, 4, 6]),
    ],
)
def test_each_rules_list(rule, expected):
    history = timed({1: [5], 2: [5], 3: [3], 4: [7], 5: [7], 6: [2]})
    scores = rules.RULES[rule](TRAIN, 8).scores(history)[:, :7]
    assert top_k(exclude(scores, None), 6)[1].tolist() == [expected]


def test_transitions_weigh_near_and_forward_pairs_most(monkeypatch):
    edges = np.expm1(rules.Transitions(TRAIN, 7).edges.toarray())
    assert edges[[1, 2, 1, 3], [2, 1, 3, 4]] == pytest.approx([2, 1, 2**-0.5, 0])
    monkeypatch.setattr(rules, "_ROWS_AT_ONCE", 2)
    assert np.expm1(rules.Transitions(TRAIN, 7).edges.toarray()) == pytest.approx(edges)
    monkeypatch.setattr(rules, "_EDGES", 0)
    monkeypatch.setattr(rules, "_FEWEST_NEIGHBOURS", 2)
    assert sorted(rules.Transitions(TRAIN, 7).edges[[1]].indices) == [2, 5]


def test_without_times_the_ends_of_the_histories_are_the_trend():
    trend = rules.Trending(histories_of([1, 1, 1, 2], [1, 2], [1, 3]), 4).trend
    assert np.argsort(-trend).tolist() == [2, 3, 1, 0]


def test_later_visits_of_a_log_in_memory():
    log = as_visits(timed({1: [2, 1, 2], 5: [9, 1], 6: [2]}, {5: [9], 6: [1], 7: [2], 8: [1]}))
    assert log.items.tolist() == [1, 2, 1, 9, 2, 9, 1, 2, 1]
    assert repeat_share(log) == pytest.approx(3 / 6)
    queries = later_visits(log, start=5, end=8)
    assert queries.users.tolist() == [0, 0, 1]
    assert queries.targets.items.tolist() == [1, 9, 2, 2]
    assert queries.repeats.tolist() == [True, False, True, False]
    assert queries.histories(np.array([1, 2])).items.tolist() == [1, 2, 1, 1]
    assert queries.summary()["new_users"] == 1
    assert later_visits(log, start=5, most=1).users.tolist() == [0, 1]
