"""Models that earlier versions saved give the lists that they gave then.

Each folder under fixtures/format-*/ holds a model, and its known users' lists as lists.csv or
test_topk.csv. It may also hold histories.csv, and their lists as histories_lists.csv. A fixture is
never made again: a new format gets new folders.
"""

from pathlib import Path

import pandas as pd
import pytest

from recbole_wpgrec import Recommender

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = sorted(path.parent for path in FIXTURES.glob("format-*/*/model.safetensors"))
FITTED = FIXTURES / "format-1" / "fit-repeats"  # its lists may repeat, and its ids are like 7.0


def each(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda f: f"{f.parent.name}/{f.name}")


def read(path):
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}, keep_default_na=False)


def assert_same_lists(found, expected):
    found, expected = (
        table.sort_values(["user_id", "rank"], ignore_index=True) for table in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


@each(MODELS)
def test_known_users_get_their_lists_also_from_a_new_copy(folder):
    [expected] = [read(p) for p in folder.iterdir() if p.name in ("lists.csv", "test_topk.csv")]
    model = Recommender.load(folder)
    model.save("copy")
    for each_model in (model, Recommender.load("copy")):
        assert_same_lists(each_model.recommend(k=int(expected["rank"].max())), expected)


@each([folder for folder in MODELS if (folder / "histories.csv").exists()])
def test_new_histories_get_their_lists_from_a_file_and_from_its_frame(folder):
    expected, path = read(folder / "histories_lists.csv"), folder / "histories.csv"
    model, k = Recommender.load(folder), int(expected["rank"].max())
    for histories in (path, pd.read_csv(path)):
        lists = model.recommend(histories, k)
        for table in (lists, expected):  # the reader takes 7.0 for 7
            table["user_id"] = table.user_id.str.removesuffix(".0")
        assert_same_lists(lists, expected)


def test_an_empty_history_gets_the_popular_items():
    lists = Recommender.load(FITTED).recommend({"new": []}, k=3)
    assert lists.item_id.tolist() == ["2.0", "7.0", "1.0"]
    assert lists.score.tolist() == pytest.approx([14 / 66, 9 / 66, 6 / 66])
    assert set(lists.source) == {"popular"}


def test_ids_keep_their_stored_spelling():
    model, known = Recommender.load(FITTED), read(FITTED / "lists.csv")
    assert_same_lists(model.recommend(users=["7.0"], k=3), known[known.user_id == "7.0"])
    assert set(model.recommend(items=["3.0", "11.0"]).item_id) == {"3.0", "11.0"}


def test_the_figures_of_the_fit_are_kept():
    model = Recommender.load(FITTED)
    assert model.held_out["ndcg@10"].round(4).to_dict() == {
        "WPGRecPlus": 0.5013,
        "popularity": 0.4671,
    }
    assert "0.5013" in model.report
