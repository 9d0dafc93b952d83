"""What `fit` measures is what the future brings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DAY, QUICK, random_log

from recbole_wpgrec import Recommender, explain, run

SMALL = QUICK | {"epochs": 3, "embedding_size": 16}
LOG = random_log()
START = 1_600_000_000


def table(**histories):
    rows = [(user, item) for user, items in histories.items() for item in items]
    return pd.DataFrame(rows, columns=["user", "item"])


def orders(users=90, items=300, staples=4, seed=0):
    """Eight orders a user: three of their staples, two random items and, of late, a hit."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        own = rng.choice(items, staples, replace=False)
        for day in rng.choice(100, 8, replace=False):
            basket = {*rng.choice(own, min(staples, 3), replace=False), *rng.choice(items, 2)}
            basket |= {"hit"} if day > 55 and rng.random() < 0.5 else set()
            rows += [
                (f"u{user}", f"i{item}", START + day * DAY) for item in sorted(basket, key=str)
            ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


ORDERS = orders()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("shop")
    Recommender.fit(ORDERS, out=out, **SMALL)
    return out


def test_the_printed_figure_is_that_of_lists_made_from_outside(folder):
    cut = ORDERS.timestamp.sort_values().iloc[int(0.9 * len(ORDERS))]
    measured, figures = Recommender.load(folder / "held-out"), {}
    assert len(measured.memory.histories.items) == (ORDERS.timestamp < cut).sum()
    gains = 1 / np.log2(np.arange(2, 12))
    for (user, time), visit in ORDERS[ORDERS.timestamp >= cut].groupby(["user_id", "timestamp"]):
        history = ORDERS[(ORDERS.user_id == user) & (ORDERS.timestamp < time)]
        hits = measured.recommend(history).item_id.isin(visit.item_id)
        figures.setdefault(user, []).append(hits @ gains / gains[: len(visit)].sum())
    expected = np.mean([np.mean(values) for values in figures.values()])
    held_out = json.loads((folder / "result.json").read_text())["held_out"]
    assert held_out["WPGRecPlus"]["ndcg@10"] == pytest.approx(expected, abs=1e-3)
    report = " ".join(Recommender.load(folder).report.split())
    assert f"later visits of {len(figures)} users" in report
    assert f"NDCG@10 of {held_out['WPGRecPlus']['ndcg@10']:.3f} (95% interval" in report


def test_the_model_is_level_with_the_best_rule_even_on_a_small_log(folder):
    figures = Recommender.load(folder).held_out["ndcg@10"]
    assert figures["WPGRecPlus"] > 0.95 * figures.drop("WPGRecPlus").max()
    assert figures["OwnFrequent"] > 2 * figures["Trending"]


def test_the_order_of_a_visits_lines_and_duplicates_change_no_list(folder):
    model = Recommender.load(folder)
    messy = pd.concat([ORDERS, ORDERS[::3]]).sample(frac=1, random_state=0)
    again = Recommender.fit(messy, **SMALL)
    assert again.held_out.equals(model.held_out)
    assert again.recommend().equals(model.recommend())
    lists = model.recommend(messy).sort_values(["user_id", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(lists.drop(columns="source"), model.recommend(), atol=1e-4)


def test_noise_with_doubled_rows_scores_like_noise_and_fit_says_so():
    noise = orders(staples=0).query("item_id != 'ihit'")
    model = Recommender.fit(pd.concat([noise, noise]), **SMALL)
    assert model.held_out["recall@10"]["WPGRecPlus"] < 0.1
    assert "no better than" in " ".join(model.report.split())


def test_explain_says_what_was_bought_before_and_what_is_trending(folder):
    found = explain(folder, "u1", "page.html")
    remarks = {item.label: " ".join(item.remarks) for item in found.listed}
    counts = ORDERS[ORDERS.user_id == "u1"].item_id.value_counts()
    assert f"had it before: {counts.iloc[0]} times" in remarks[counts.index[0]]
    assert "trending: number 1" in remarks["ihit"]
    assert "trending: number 1" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (LOG.assign(timestamp=LOG.timestamp.rank()), "has no real times"),
        (LOG.assign(timestamp=LOG.groupby("user_id").timestamp.transform("min")), "lacks return"),
    ],
)
def test_without_visits_to_come_fit_says_that_it_predicts_the_next_row(caplog, log, cause):
    model = Recommender.fit(log, **SMALL | {"epochs": 1})
    assert cause in caplog.text
    assert "no forecast" in " ".join(model.report.split())


def test_repeats_count_in_a_young_log_of_mostly_first_orders():
    once = ORDERS.sample(frac=13, replace=True, random_state=0, ignore_index=True)
    once["user_id"] = "guest" + (once.index // 5).astype(str)
    once["timestamp"] = once.groupby("user_id").timestamp.transform("first")
    log = pd.concat([ORDERS, once])
    assert log.duplicated(["user_id", "item_id"]).mean() < 0.05
    assert not Recommender.fit(log, **SMALL | {"epochs": 1}).saved.config["exclude_history"]


def test_the_papers_model_chooses_its_epochs_on_validation_visits():
    model = Recommender.fit(LOG, out="out", model="WPGRec", **SMALL)
    first = json.loads(Path("out/held-out/result.json").read_text())
    assert first["valid"]
    assert first["refit"]
    assert model.recommend().user_id.nunique() == 40


def test_the_newest_interactions_count():
    """An item that occurs only in rows that were held out is still learned."""
    newest = LOG.groupby("user_id", as_index=False).timestamp.max()[:15]
    log = pd.concat([LOG, newest.assign(item_id="before"), newest.assign(item_id="after")])
    model = Recommender.fit(log, predict="item", **SMALL | {"epochs": 24, "learning_rate": 0.02})
    assert model.recommend(table(new=["i1", "before"]), k=1).item_id.tolist() == ["after"]


def test_held_out_popularity_is_that_of_a_run(toy):
    figures = Recommender.fit(toy, predict="item", **SMALL | {"epochs": 1}).held_out
    assert (
        figures.loc["popularity"].to_dict()
        == run("Pop", "toy", **QUICK | {"eval_args": {"split": {"LS": "test_only"}}})["test"]
    )


def test_common_repeats_are_recommended_unless_a_flag_says_otherwise(caplog):
    caplog.set_level("INFO")
    rng = np.random.default_rng(0)
    staples = {f"u{n}": rng.choice(80, 2, replace=False) for n in range(60)}
    log = table(**{user: np.tile(items, 4) for user, items in staples.items()})
    model = Recommender.fit(log, **SMALL)
    assert "83.3% of returning users' rows repeat an earlier item. Lists may hold" in caplog.text
    assert model.held_out["hit@10"]["WPGRecPlus"] > 0.95
    assert model.recommend(users=["u0"], k=1).item_id.tolist() == [str(staples["u0"][0])]
    others = model.recommend(users=["u0"], exclude_history=True).item_id
    assert not set(others.map(int)) & set(staples["u0"])
    overruled = Recommender.fit(log, exclude_history=True, **SMALL | {"epochs": 1})
    assert overruled.held_out["hit@10"]["WPGRecPlus"] == 0
