import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from recbole.config import Config
from recbole.data.dataset import Dataset

from recbole_wpgrec import InputError, prepare
from recbole_wpgrec.data import features
from recbole_wpgrec.data.features import ItemEncoder, words
from recbole_wpgrec.data.items import format_items, read_item_table, read_items
from recbole_wpgrec.data.options import ReadOptions

SHOP = """sku,Description,brand,genres,rating,vector,blurb,url
a,"Red ""mug"", large",17,Home|Film Noir,4.5,0.5 1.5,A mug for tea,https://shop.example/a
b,Red pen,17,Home,,1.5 0.5,A pen for notes,https://shop.example/b
c,Blue pen,3,Film Noir,2,,,https://shop.example/c
d,,,,1,2.5 2.5,Notes on tea,
"""
KINDS = {
    "Description": "text",
    "brand": "category",
    "genres": "categories",
    "item_rating": "number",
    "vector": "vector",
    "blurb_text": "text",
}
LOG = pd.DataFrame({"user": "ann", "item": ["a", "b", "z"]})


def table_of(content, kinds=None, filename="items.csv", **options):
    if isinstance(content, str):
        Path(filename).write_text(content, "utf-8")
        content = filename
    return read_item_table(content, ReadOptions(**options), kinds)


def matrices(encoder, table, item_ids=None):
    encoded = encoder.encode(table, item_ids)
    assert encoded.tokens.format == "csr"
    assert encoded.tokens.dtype == encoded.vectors.dtype == np.float32
    return np.hstack([encoded.tokens.toarray(), encoded.vectors])


def test_the_choice_for_each_column_is_printed_and_can_be_overruled(caplog):
    caplog.set_level("INFO")
    assert table_of(SHOP).kinds == KINDS
    assert "{Description: text, brand: category, genres: categories, rating: number," in caplog.text
    assert "url: ignore}" in caplog.text
    kinds = table_of(SHOP, feature_types="{Brand: number, vector: ignore, url: category}").kinds
    assert (kinds["brand"], kinds.get("vector"), kinds["url"]) == ("number", None, "category")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["173|1|162", "173|2|9", "5|1|162", "7|2|9"], "categories"),
        (["1 2", "3", "1 4 5", "2"], "categories"),
        (["['a b', 'c']", "['c']", "[]", None], "categories"),
        (["Drama, Crime", "Drama", "Crime, Drama", "Crime"], "categories"),
        ([["a"], ["a", "b"], [], None], "categories"),
        ([7, 7, 9, 9], "category"),
        (pd.Categorical(["a", "a", "b", None]), "category"),
        (["Acme Corp", "Acme Corp", "Bee Ltd", "Bee Ltd"], "category"),
        ([1.5, 2, 7, None], "number"),
        (["1,5", "2", "7,25", "n/a"], "number"),
        (["2020-01-03", "2021-05-01", "", "1999-12-31"], "number"),
        (["红色的杯子", "蓝色的杯子", "红笔", "蓝笔"], "text"),
        (["[0.5, 1]", "[2, -1]", "", "[0, 0]"], "vector"),
        ([np.array([0.5, 1]), [2, -1], [np.nan, np.nan], [0, 0]], "vector"),
    ],
)
def test_kinds_by_their_cells(cells, kind):
    assert [*table_of(pd.DataFrame({"id": range(4), "x": cells})).kinds.values()] == [kind]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,250.75", "$3", "1,000"], [1250.75, 3, 1000]),
        (["1.250,75 €", "3,5", "-"], [1250.75, 3.5, np.nan]),
        (["1 250,75", "3", "on request"], [1250.75, 3, np.nan]),
        (["02.01.1970", "03.01.1970", ""], [86_400, 172_800, np.nan]),
        (["Jan 2, 1970", "3 January 1970"], [86_400, 172_800]),
    ],
)
def test_numbers_and_dates_as_people_write_them(cells, expected, caplog):
    table = table_of(pd.DataFrame({"id": range(len(cells)), "price": cells, "brand": "x"}))
    np.testing.assert_array_equal(table.columns["price"], expected)
    assert ("row 3: 'on request' in 'price' is no number" in caplog.text) == ("on request" in cells)


def test_vectors_in_any_shape_are_the_same():
    vectors = np.random.default_rng(0).normal(size=(5, 12)).astype(np.float32)
    lists = pd.DataFrame({"id": range(5), "emb": vectors.tolist()})
    duckdb.from_df(lists).write_parquet("items.parquet")
    wide = pd.DataFrame(vectors).add_prefix("emb_").assign(id=range(5)).sort_index(axis=1)
    shapes = [lists, Path("items.parquet"), lists.to_csv(), wide, wide.to_csv(index=False)]
    shapes.append(lists.to_json(orient="records", lines=True))
    for shape in shapes:
        for kinds in (None, {"emb": "vector"}):
            np.testing.assert_allclose(table_of(shape, kinds).columns["emb"], vectors, atol=1e-7)


def test_items_without_a_row_and_rows_without_an_item(caplog):
    caplog.set_level("INFO")
    table = table_of(SHOP)
    assert table.match(["b", "z", "a"]).tolist() == [1, -1, 0]
    assert "has rows for 2 of the log's 3 items, and for 2 new items" in caplog.text
    assert table.new_ids(["b", "z", "a"]).tolist() == ["c", "d"]
    with pytest.raises(InputError, match=r"describes no item of the log: .*'a'.* \['1'\]"):
        table.match(["1"])
    assert table_of("id,brand\n7,x\n").match(["7.0"]).tolist() == [0]  # as once stored


def test_a_row_without_any_feature_is_like_no_row():
    table = table_of("id,brand,price,v\n1,x,,\n2,,,\n3,,1.5,\n4,,,0.5 0.25\n")
    assert table.ids.tolist() == ["1", "3", "4"]
    stored = table_of(format_items(table, ["1", "2", "9"]).decode(), filename="shop.item")
    assert stored.ids.tolist() == ["1", "3", "4"]


def test_the_last_row_of_an_item_counts(caplog):
    assert table_of("id,brand\n1,old\n2,x\n1,new\n").columns["brand"].tolist() == ["x", "new"]
    assert "1 items, such as '1', have more than one row" in caplog.text


@pytest.mark.parametrize(
    ("content", "types", "message"),
    [
        ("code,brand\n1,x\n", None, "no line names a column of items.*COLUMN: id"),
        ("id\n1\n", None, "nothing of its items but their ids"),
        ("id,brand\n", None, "holds no items"),
        ("id,brand\n,x\n", None, "line 2: an empty cell"),
        ("id,x,x\n1,2,3\n", None, "two columns called 'x'"),
        ("id,v\n1,0.5 1\n2,0.5 1\n3,1 2 3\n", None, "line 4: .* not a vector of 2 numbers"),
        (SHOP, {"genres": "number"}, "line 2: .* is not a number"),
        (SHOP, {"genre": "text"}, "Did you mean genres"),
        (SHOP, {"genres": "txt"}, "cannot be 'txt'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(content, types, message):
    with pytest.raises(InputError, match=message):
        table_of(content, feature_types=types)


def test_the_column_of_ids_can_be_named():
    assert table_of("brand,code\nx,1\n", feature_types={"code": "id"}).ids.tolist() == ["1"]
    assert table_of("x,1\n", feature_types={2: "id"}).ids.tolist() == ["1"]
    assert table_of("1::Toy Story::Comedy|Animation\n").ids.tolist() == ["1"]


@pytest.mark.parametrize("types", [None, {"Description": "categories", "genres": "text"}])
def test_an_atomic_file_keeps_the_choice_and_the_cells(types):
    table = table_of(SHOP, feature_types=types)
    stored = table_of(format_items(table).decode(), filename="shop.item")
    assert stored.kinds == table.kinds
    encoder = ItemEncoder.fit(stored)
    np.testing.assert_array_equal(
        matrices(encoder, stored), matrices(encoder, table_of(SHOP, encoder.kinds))
    )


def test_prepare_writes_a_file_that_recbole_loads():
    Path("items.csv").write_text(SHOP)
    prepare(LOG, name="shop")
    folder = prepare(LOG, name="shop", item_features="items.csv").parent  # added later
    settings = {"data_path": "dataset", "load_col": None, "numerical_features": ["item_rating"]}
    items = Dataset(Config("BPR", "shop", config_dict=settings))
    assert (items.item_num, len(items)) == (1 + 5, 3)  # with `z`, which the table lacks
    assert set(items.field2token_id["genres"]) == {"[PAD]", "Home", "Film_Noir"}
    assert items.field2seqlen["vector"] == 2
    titles = read_items(folder / "shop.item", ReadOptions(), with_titles=True)
    assert titles.title.tolist() == ['Red "mug", large', "Red pen", "Blue pen", "", ""]
    with pytest.raises(InputError, match=r"shop\.item exists and holds other data"):
        prepare(LOG, name="shop", item_features="items.csv", feature_types={"brand": "ignore"})


def test_prepare_writes_nothing_if_the_table_fits_no_item():
    with pytest.raises(InputError, match="describes no item"):
        prepare(LOG, name="shop", item_features=pd.DataFrame({"id": [1], "brand": "x"}))
    assert not Path("dataset").exists()


def test_recboles_own_item_file():
    table = read_item_table(
        Path(Config("BPR", "ml-100k")["data_path"], "ml-100k.item"), ReadOptions()
    )
    assert table.kinds == {"movie_title": "text", "release_year": "category", "class": "categories"}
    assert (len(table.ids), table.columns["class"][0]) == (1682, "Animation Children's Comedy")


def test_tokens_of_two_items_are_weighted_by_their_rarity():
    table = table_of("id,title\n1,Red red mug\n2,red pen\n3,RED pen!\n4,lamp\n")
    encoder = ItemEncoder.fit(table)
    assert encoder.vocabulary == ["title:pen", "title:red"]
    both = 1 + np.log([5 / 3, 5 / 4])
    expected = [[0, 0], [0, 1], both / np.linalg.norm(both), [0, 0]]
    np.testing.assert_allclose(matrices(encoder, table, ["[PAD]", "1", "3", "4"]), expected, 1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße, \uff2e\uff2f.5 Cafe\u0301", "strasse no 5 café"),
        ("हिन्दी किताब", "हिन्दी किताब"),
        ("iPhone手机壳", "iphone 手机 机壳 手 机 壳"),
        ("ノート", "ノー ート"),
        ("แก้ว", "แก ก้ ้ว"),
    ],
)
def test_words_in_any_script(text, expected):
    assert list(words(text)) == expected.split()


def test_near_numbers_are_more_alike_than_far_ones():
    table = table_of(pd.DataFrame({"id": range(64), "price": np.arange(64) ** 2}))
    rows = matrices(ItemEncoder.fit(table), table)
    same_bin, near, far = rows[[1, 8, 40]] @ rows[0]
    assert same_bin == pytest.approx(1)
    assert 0 == far < near < 0.9
    rare = table_of(pd.DataFrame({"id": range(64), "stock": [0] * 2 + [1] * 62}))
    rows = matrices(ItemEncoder.fit(rare), rare)
    assert rows[0] @ rows[-1] == 0


def test_the_vocabulary_and_the_width_are_bounded(monkeypatch):
    monkeypatch.setattr(features, "MAX_TOKENS", 2)
    monkeypatch.setattr(features, "MAX_WIDTH", 3)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(20, 3)) @ random.normal(size=(3, 10))
    table = table_of(pd.DataFrame({"id": range(20), "title": "a b c", "v": vectors.tolist()}))
    encoded = ItemEncoder.fit(table).encode(table)
    assert (encoded.tokens.shape, encoded.vectors.shape) == ((20, 2), (20, 3))
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(encoded.vectors @ encoded.vectors.T, vectors @ vectors.T, atol=1e-4)


def test_a_state_survives_json_with_sorted_keys():
    table = table_of(SHOP + "e,,,,,1.5 0.5,,\n", feature_types={"brand": "vector"})
    encoder = ItemEncoder.fit(table)
    fields, arrays = encoder.state()
    again = ItemEncoder.from_state(json.loads(json.dumps(fields, sort_keys=True)), arrays)
    np.testing.assert_allclose(matrices(again, table), matrices(encoder, table), atol=1e-7)


def test_a_stored_encoder_gives_the_same_matrix_in_every_release():
    """Saved models hold such states. Never adapt this one to a change."""
    fields = {
        "format": 1,
        "kinds": {
            "title": "text",
            "brand": "category",
            "tags": "categories",
            "price": "number",
            "v": "vector",
        },
        "edges": {"price": [[10.0], [5.0, 10.0]]},
        "widths": [["v", 2]],
        "vocabulary": [
            "brand:acme corp",
            "price:0.0",
            "price:1.1",
            "tags:film_noir",
            "title:mug",
            "title:杯子",
        ],
    }
    arrays = {"idf": [1, 1, 1, 2, 3, 3], "centre": [1, 1], "projection": [[1, 0], [0, 2]]}
    encoder = ItemEncoder.from_state(fields, arrays)
    newer = "id,v,extra,price,tags,brand,title\n"
    newer += "new,4 3,x,10,Film Noir|unseen,Acme Corp,MUG-mug 红杯子\n"
    expected = [[0.2, 0.2, 0.2, 0.4, 0.6, 0.6, 0.6, 0.8]]
    np.testing.assert_allclose(matrices(encoder, table_of(newer, encoder.kinds)), expected, 1e-6)

    blank = table_of("id,v,price,tags,brand,title\nnew,,,,,\n", encoder.kinds)
    assert not matrices(encoder, blank).any()
    with pytest.raises(InputError, match="lacks the column 'price'"):
        table_of(newer.replace("price", "cost"), encoder.kinds)
    with pytest.raises(InputError, match="'v' holds 3 numbers, but the model reads 2"):
        encoder.encode(table_of(newer.replace("4 3", "4 3 2"), encoder.kinds))
