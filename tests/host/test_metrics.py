"""The second protocol's metrics against their definitions, from the files alone."""

from itertools import combinations, product
from statistics import mean

import pytest
from support import DAY, QUICK, read_lists, write_dataset

from recbole_wpgrec import InputError, run


@pytest.mark.parametrize("model", ["WPGRec", "ItemKNN", "Pop"])
@pytest.mark.parametrize("k", [10, 20])
def test_metrics_equal_brute_force(toy, model, k):
    log = toy.copy()
    log.loc[log.timestamp.nlargest(3).index, "item_id"] = "new"
    write_dataset(log)
    result = run(model, "toy", out="run", config_files="days", **QUICK)

    age = (log.timestamp.max() - log.timestamp) / DAY
    train = log[age >= 20]
    known = log.user_id.isin(train.user_id) & log.item_id.isin(train.item_id)
    targets = log[known & (age < 10)].groupby("user_id").item_id.agg(set)
    assert result["dropped"]["test"] == (~known & (age < 10)).sum() >= 3
    lists = read_lists("run").query("rank <= @k").groupby("user_id").item_id.agg(set)
    assert lists.index.equals(targets.index)

    by_item = train.groupby("item_id")
    degrees, ratings = by_item.user_id.nunique(), by_item.rating.mean()
    counts = [sum(item in items for items in lists) for item in degrees.index]
    expected = {
        "popularity": mean(int(degrees[item]) for items in lists for item in items),
        "diversity": mean(1 - len(a & b) / k for a, b in combinations(lists, 2)),
        "coverage": mean(count > 0 for count in counts),
        "congestion": mean(abs(a - b) for a, b in product(counts, counts)) / (2 * mean(counts)),
        "hitcount": mean(len(lists[user] & targets[user]) for user in lists.index),
        "rating": mean(mean(ratings[item] for item in items) for items in lists),
    }
    assert {name: result["test"][f"{name}@{k}"] for name in expected} == pytest.approx(expected)


def test_recboles_list_metrics_do_not_count_the_padding(toy):
    test = run(
        "EASE", "toy", metrics=["Coverage", "ItemCoverage", "Congestion", "GiniIndex"], **QUICK
    )["test"]
    assert test["itemcoverage@10"] == pytest.approx(test["coverage@10"])
    assert test["giniindex@10"] == pytest.approx(test["congestion@10"])


@pytest.mark.parametrize("protocol", ["days", "ratio"])
def test_without_ratings_their_metric_is_left_out(toy, protocol):
    write_dataset(toy.drop(columns="rating"))
    figures = run("Pop", "toy", config_files=protocol, **QUICK)["test"]
    assert "coverage@10" in figures
    assert "rating@10" not in figures
    with pytest.raises(InputError, match="toy has no column rating:float"):
        run("Pop", "toy", config_files=protocol, valid_metric="Rating@10")


def test_a_split_by_days_needs_real_timestamps(toy):
    write_dataset(toy.assign(timestamp=toy.groupby("user_id").cumcount()))
    with pytest.raises(InputError, match="needs real timestamps"):
        run("Pop", "toy", eval_args={"split": {"days": 10}})
