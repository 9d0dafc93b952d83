from datetime import date

import numpy as np
import pytest
from support import DAY

from recbole_wpgrec import InputError
from recbole_wpgrec.data.split import SplitRule


def rule(split, order="TO", group_by="user", mode="full"):
    return SplitRule.from_eval_args(
        {"split": split, "order": order, "group_by": group_by, "mode": mode}
    )


def test_leave_one_out_leaves_every_target_a_history():
    users = np.array([0, 1, 2, 3, 0, 1, 2, 0, 1, 0])
    parts = rule({"LS": "valid_and_test"}).assign(users, np.arange(10.0), seed=0)
    by_user = [parts[users == user].tolist() for user in range(4)]
    assert by_user == [[0, 0, 1, 2], [0, 1, 2], [0, 2], [0]]


def test_random_ratio_split_follows_the_seed():
    users, times = np.arange(2000) % 50, np.arange(2000.0)
    ratio = rule({"RS": [0.95, 0.05]}, "RO", "none")
    first, again, other = (ratio.assign(users, times, seed) for seed in (1, 1, 2))
    assert np.bincount(first).tolist() == [1805, 95, 100]
    assert (first == again).all()
    assert (first != other).any()


def test_chronological_ratio_split_holds_out_the_end_of_the_log():
    times = 1_600_000_000 + np.arange(400.0)
    parts = rule({"RS": [0.95, 0.05]}, "TO", "none").assign(np.arange(400) % 7, times, 0)
    assert parts.tolist() == [0] * 361 + [1] * 19 + [2] * 20


def test_ratio_split_by_user():
    parts = rule({"RS": [8, 1, 1]}).assign(np.arange(40) % 2, np.arange(40.0), 0)
    assert parts.tolist() == [0] * 32 + [1] * 4 + [2] * 4


@pytest.mark.parametrize("unit", [1, 1000])
def test_split_by_days_takes_seconds_or_milliseconds(unit):
    times = (1_600_000_000 + DAY * np.array([0, 20, 20.5, 30, 30.5, 40])) * unit
    assert rule({"days": 10}).assign(np.zeros(6, int), times, 0).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("split", [{"days": 10}, {"time": 0.9}, {"RS": [9, 1]}, {"RS": [8, 1, 1]}])
def test_a_split_of_all_rows_by_time_refuses_positions(split):
    with pytest.raises(InputError, match="needs real timestamps"):
        rule(split, "TO", "none").assign(np.zeros(3, int), np.array([1.0, 2, 3]), 0)


@pytest.mark.parametrize(
    ("split", "sizes"),
    [
        ({"time": 0.9}, [80, 10, 10]),
        ({"time": 0.85}, [60, 20, 20]),  # the 85% row's day is held out whole
        ({"time": 0.9, "validation": False}, [90, 0, 10]),
        ({"time": "2024-03-07"}, [50, 10, 40]),
        ({"time": [date(2024, 3, 3), "2024-03-07T01:00+02:00"]}, [20, 40, 40]),
        ({"LS": "test_only"}, [95, 0, 5]),
        ({"RS": [0.9, 0, 0.1]}, [90, 0, 10]),
    ],
)
def test_cuts_in_time_and_splits_without_validation(split, sizes):
    times = 1_709_251_200 + DAY * (np.arange(100) // 10)  # ten rows a day from 1 March 2024
    parts = rule(split).assign(np.arange(100) % 5, times, 0)
    assert parts.tolist() == np.repeat([0, 1, 2], sizes).tolist()


@pytest.mark.parametrize(
    "arguments",
    [
        ({"LS": "valid_and_test"}, "RO"),
        ({"LS": "valid_and_test"}, "TO", "user", "uni100"),
        ({"RS": [1, 0]},),
        ({"RS": [1]},),
        ({"days": -1},),
        ({"RS": [1, 1, 0]},),
        ({"time": 1},),
        ({"time": "03/04/2024"},),
        ({"time": 0.9, "visits": 0},),
        ({"time": 0.9, "valid": False},),
        ({"time": 0.9}, "RO"),
        ({"days": 3, "LS": "valid_and_test"},),
        (None,),
    ],
)
def test_impossible_rules_are_refused(arguments):
    with pytest.raises(InputError, match="eval_args"):
        rule(*arguments)
