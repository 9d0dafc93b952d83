"""RecBole's own datasets, which were written for an older pandas."""

from pathlib import Path

import pandas as pd
import pytest
from recbole.config import Config
from recbole.data import create_dataset

import recbole_wpgrec  # noqa: F401

ITEMS = """item_id:token\tbrand:token\tprice:float\ttags:token_seq\tsizes:float_seq
007\tacme\t1\tred big\t1 5
7\t\t\t\t
8\tacme\t3\tred\t3
"""


@pytest.fixture(params=[False, True], ids=["stock", "protocol"])
def load(request):
    """Item 9 has no row in the table, and item 7 has empty cells."""
    folder = Path("dataset/gaps")
    folder.mkdir(parents=True)
    rows = "".join(f"1\t{item}\t{n}\n" for n, item in enumerate(["007", "7", "8", "9"]))
    (folder / "gaps.inter").write_text("user_id:token\titem_id:token\ttimestamp:float\n" + rows)
    (folder / "gaps.item").write_text(ITEMS)

    def load(**settings):
        settings |= {"load_col": None, "exact_protocol": request.param}
        settings["filter_inter_by_user_or_item"] = False
        dataset = create_dataset(Config("BPR", "gaps", config_dict=settings))
        return dataset, dataset.item_feat.iloc[dataset.token2id("item_id", ["007", "7", "8", "9"])]

    return load


def test_gaps_are_filled_and_sequences_keep_their_rows(load):
    dataset, items = load()
    assert items.brand.tolist() == [1, 0, 1, 0]
    assert items.price.tolist() == [1, 2, 3, 2]
    tags = [dataset.id2token("tags", cell).tolist() for cell in items.tags]
    assert tags == [["red", "big"], [], ["red"], []]


def test_sequences_of_numbers_are_normalised_cell_by_cell(load):
    _, items = load(normalize_field=["sizes"])
    assert [cell.tolist() for cell in items.sizes] == [[0, 1], [], [0.5], []]


def test_pandas_is_unchanged_for_other_callers():
    assert pd.Series([[1, 2], [3], []]).agg(len) == 3
