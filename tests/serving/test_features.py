"""Items that are known by their features, and new ones."""

import numpy as np
import pandas as pd
import pytest
from support import DAY, QUICK, histories_of, read_lists, write_dataset

from recbole_wpgrec import InputError, Recommender, explain, prepare, run
from recbole_wpgrec.cli import main

SMALL = QUICK | {"epochs": 6, "embedding_size": 16, "learning_rate": 0.02}
GENRES = ["western", "musical", "horror", "comedy"]
ITEMS = pd.DataFrame({"item_id": [f"i{n}" for n in range(128)], "genre": GENRES * 32})
UNSEEN = {f"i{n}" for n in range(120, 128)}


def fans(seed=0):
    """Each user keeps to a genre, and to the items that have come out by then."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(100):
        for day in rng.choice(100, 7, replace=False):
            item = 4 * rng.integers(10 + (day + 1) // 5) + user % 4
            rows.append((f"u{user}", f"i{item}", 1_600_000_000 + day * DAY + user))
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    return log.drop_duplicates(["user_id", "item_id"], ignore_index=True)


LOG = fans()


@pytest.fixture(scope="module")
def model():
    return Recommender.fit(LOG, item_features=ITEMS, **SMALL)


def genres(ids):
    return ids.str[1:].astype(int) % 4


def test_an_item_that_is_only_in_the_table_is_listed_for_those_who_like_its_kind(model):
    best = model.recommend(items=UNSEEN, k=1)
    assert (genres(best.item_id) == genres(best.user_id)).mean() > 0.95
    alike = model.similar("i120", k=5)
    assert set(genres(alike.similar_item_id)) == {0}
    listed = explain(model, "u0", "page.html", k=200).listed
    assert {item.label for item in listed if "is new" in str(item.remarks)} >= UNSEEN


def test_a_newer_table_needs_no_training_and_the_model_needs_no_table(model):
    model.save("model")
    newer = pd.DataFrame({"item_id": ["fresh", "blank"], "genre": ["horror", "unheard of"]})
    newer.to_csv("newer.csv", index=False)
    assert main(["recommend", "model", "--item_features=newer.csv", "--topk=999", "--out=o"]) == 0
    scores = pd.read_csv("o").pivot(index="user_id", columns="item_id", values="score")
    assert "blank" not in scores  # nothing is known of it
    by_genre = scores.fresh.groupby(genres(scores.index.to_series())).mean()
    assert by_genre.idxmax() == GENRES.index("horror")

    loaded = Recommender.load("model")
    assert loaded.recommend().equals(model.recommend())
    assert loaded.recommend(item_features=ITEMS[::-1]).equals(model.recommend())
    extended = loaded.with_items(newer)
    assert genres(extended.recommend({"a": ["fresh"]}, k=1).item_id).tolist() == [2]
    assert "fresh" not in loaded.item_vectors().index


def test_new_items_are_ordered_by_likeness_and_by_what_is_unusual_about_the_user(model):
    scorer, history = model.scorer, model.memory.known().histories.take(np.array([0]))
    new, trending = scorer.new_items.numbers, scorer.evidence.trends.trending
    usual = np.mean([scorer.users(histories_of([item]))[0].numpy() for item in trending], axis=0)
    vectors, user = scorer.items[new].numpy(), scorer.users(history)[0].numpy()
    expected = vectors @ (user - usual) + 30 * scorer.new_items.likeness(history)[0]
    expected += (vectors @ user).max() - expected.max()
    assert len(new) > 1
    assert scorer.products(history)[0, new].numpy() == pytest.approx(expected, abs=1e-4)


def test_a_table_that_matches_no_item_is_refused():
    with pytest.raises(InputError, match="describes no item"):
        Recommender.fit(LOG, item_features=ITEMS.assign(item_id="x" + ITEMS.item_id), **SMALL)


@pytest.mark.parametrize("protocol", ["time", None])
def test_nothing_of_the_test_rows_reaches_a_model_with_features(protocol):
    """Other test items leave all weights and counts as they were."""
    if protocol:
        is_test = LOG.timestamp >= LOG.timestamp.sort_values().iloc[int(0.9 * len(LOG))]
        others = np.resize([*sorted(UNSEEN), "undescribed", "i1"], is_test.sum())
    else:
        is_test = LOG.timestamp == LOG.groupby("user_id").timestamp.transform("max")
        others = np.roll(LOG.item_id[is_test], 1)
    changed = LOG.copy()
    changed.loc[is_test, "item_id"] = others
    models = []
    for name, log in (("a", LOG), ("b", changed)):
        prepare(log, name=name, item_features=ITEMS)
        settings = SMALL | {"epochs": 2, "use_item_features": True, "exclude_history": True}
        result = run("WPGRecPlus", name, out=name, config_files=protocol, **settings)
        assert result["use_item_features"]
        tensors = Recommender.load(name).saved.tensors
        models.append({key: x for key, x in tensors.items() if not key.startswith("content.")})
    assert models[0].keys() == models[1].keys()
    assert all(tensor.equal(models[1][key]) for key, tensor in models[0].items())
    listed = set(read_lists("b").item_id)
    assert "undescribed" not in listed
    assert protocol or not listed & UNSEEN  # leave-one-out gives all models the same candidates


def test_a_run_without_its_item_file_says_so():
    write_dataset(LOG)
    with pytest.raises(InputError, match=r"toy\.item"):
        run("WPGRecPlus", "toy", use_item_features=True, **SMALL)
