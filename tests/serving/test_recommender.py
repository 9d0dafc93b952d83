import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import QUICK, as_lists, histories_of, random_log, read_lists, sequences

from recbole_wpgrec import InputError, Recommender, explain, run
from recbole_wpgrec.cli import main
from recbole_wpgrec.evaluation import ranking

SMALL = QUICK | {"epochs": 3, "embedding_size": 16}
ODD_IDS = [
    *("007", "7", "NA", "1234567890123456789", "Émile Zola", "[PAD]", "-5", "=SUM(A1)"),
    *('a "b", c', "tab\there", "two\nlines", "back\\slash\\", "<script>alert(1)</script>"),
]
LOG = random_log()
ODD_LOG = LOG.replace(
    {
        field: dict(zip(LOG[field].value_counts().index, ODD_IDS, strict=False))
        for field in ("user_id", "item_id")
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    Recommender.fit(ODD_LOG, out=out, predict="item", **SMALL | {"epochs": 12})
    return out


@pytest.fixture(scope="module")
def model(folder):
    return Recommender.load(folder)


@pytest.fixture(scope="module")
def timed():
    return Recommender.fit(LOG, **SMALL)


def table(**histories):
    rows = [(user, item) for user, items in histories.items() for item in items]
    return pd.DataFrame(rows, columns=["user", "item"])


def test_fit_beats_popularity_and_then_trains_on_every_row(folder, model):
    figures = model.held_out["ndcg@10"]
    assert figures["WPGRecPlus"] > 2 * figures["popularity"] > 0
    first = json.loads((folder / "held-out" / "result.json").read_text())
    assert first["test"]["ndcg@10"] == figures["WPGRecPlus"]
    assert model.scorer.evidence.lags.counts[:, 0].sum() == len(ODD_LOG)
    users, histories = model.memory.known()
    known = [model.items.ids[items].tolist() for items in as_lists(histories)]
    assert dict(zip(users, known, strict=True)) == sequences(ODD_LOG)


@pytest.mark.parametrize(
    ("name", "use_graph"), [("WPGRec", True), ("WPGRecPlus", False), ("WPGRecPlus", True)]
)
def test_lists_equal_those_of_the_evaluation_and_need_no_dataset(toy, name, use_graph):
    run(name, "toy", out="run", use_graph=use_graph, **SMALL)
    shutil.rmtree("dataset")
    expected = read_lists("run").sort_values(["user_id", "rank"], ignore_index=True)
    found = Recommender.load("run").recommend(k=20)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


def test_ids_come_back_exactly_and_k_may_exceed_the_catalogue(model):
    lists = model.recommend(k=10**9).groupby("user_id").item_id.agg(set).to_dict()
    catalogue = set(ODD_LOG.item_id)
    assert lists == {user: catalogue - set(items) for user, items in sequences(ODD_LOG).items()}


def test_a_known_users_history_as_a_table_gives_the_same_list(model, monkeypatch):
    expected = model.recommend()
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 7 * len(model.items.ids))
    batches = list(model.batches(ODD_LOG))
    assert [batch.user_id.nunique() for batch in batches] == [7] * 5 + [5]
    found = pd.concat(batches).sort_values(["user_id", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(found, expected.assign(source="model"), atol=1e-4)


def test_unknown_items_are_skipped_and_an_empty_history_gets_the_popular_ones(model, caplog):
    lists = model.recommend(table(a=["007", "new", "7"], b=["new"], c=["007", "7"]), k=3)
    a, b, c = (rows for _, rows in lists.groupby("user_id"))
    assert a.item_id.tolist() == c.item_id.tolist()
    assert lists.source.tolist() == ["model"] * 3 + ["popular"] * 3 + ["model"] * 3
    counts = ODD_LOG.item_id.value_counts()
    assert counts[b.item_id].tolist() == counts.head(3).tolist()
    assert "Skipped 2 of 6 rows" in caplog.text
    assert "1 of the users, such as ['b'], have no known item" in caplog.text


def test_an_unknown_user_gets_the_trending_items_and_fails_no_other(timed):
    lists = timed.recommend(users=["u1", "nobody", "u2"], k=3)
    assert lists.source.tolist() == ["model"] * 3 + ["trending"] * 3 + ["model"] * 3
    assert lists.item_id[:3].tolist() == timed.recommend(users=["u1"], k=3).item_id.tolist()
    newest = LOG.nlargest(len(LOG) - int(0.9 * len(LOG)), "timestamp").item_id.value_counts()
    assert newest[lists.item_id[3:6]].tolist() == newest.head(3).tolist()


def test_a_user_who_has_had_every_item_is_named(model, caplog):
    lists = model.recommend({"sated": set(ODD_LOG.item_id), "hungry": ["007"]})
    assert set(lists.user_id) == {"hungry"}
    assert "such as ['sated'], get no list" in caplog.text


@pytest.mark.parametrize(("fixture", "log"), [("model", ODD_LOG), ("timed", LOG)])
def test_appended_rows_give_the_lists_of_the_whole_histories(request, fixture, log):
    model, end = request.getfixturevalue(fixture), LOG.timestamp.max()
    known = log.user_id.iloc[0]
    today = pd.DataFrame({"user_id": [known, "new", known], "item_id": ["i3", "i4", "i5"]})
    today["timestamp"] = end + np.array([60, 70, 9000])
    whole = pd.concat([log[log.user_id == known][[*today]], today])
    appended = model.recommend(today, append=True)
    pd.testing.assert_frame_equal(appended, model.recommend(whole), atol=1e-4)
    assert not appended.equals(model.recommend(today))

    other = next(user for user in log.user_id if user != known)
    chosen = model.recommend(today, append=True, users=[other])
    assert chosen.item_id.tolist() == model.recommend(users=[other]).item_id.tolist()


def test_appending_rows_that_the_model_knows_changes_nothing(timed):
    again = timed.recommend(LOG.sort_values("user_id"), append=True)
    pd.testing.assert_frame_equal(again.drop(columns="source"), timed.recommend(), atol=1e-4)


def test_excluded_items_are_never_listed(timed):
    before = timed.recommend(k=12)
    barred = before.item_id.value_counts().index[:2].tolist()
    after = timed.recommend(users=[*before.user_id.unique(), "nobody"], exclude_items=barred)
    expected = before[~before.item_id.isin(barred)].groupby("user_id").head(10)
    assert after.item_id[:-10].tolist() == expected.item_id.tolist()
    assert not after.item_id.isin(barred).any()


def test_similar_items_and_vectors(model):
    items, users = model.item_vectors(), model.user_vectors({"a": ["007", "7"], "b": []})
    unit = items.div(np.linalg.norm(items, axis=1), axis=0)
    expected = (unit @ unit.loc["007"]).drop("007").nlargest(4)
    found = model.similar("007", k=4)
    assert [*found] == ["item_id", "rank", "similar_item_id", "score"]
    assert found.similar_item_id.tolist() == expected.index.tolist()
    assert found.score.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert model.similar(k=2).item_id.value_counts().to_dict() == dict.fromkeys(items.index, 2)

    history = histories_of(model.items.numbers(["007", "7"]))
    products = model.scorer.products(history)[0, model.items.numbers(items.index)]
    assert (items @ users.loc["a"]).to_numpy() == pytest.approx(products.numpy(), abs=1e-5)
    assert users.loc["b"].isna().all()


def test_threads_that_share_a_model_get_the_lists_of_one(timed):
    users = LOG.user_id.unique().tolist()
    expected = [timed.recommend(users=[user]) for user in users]
    fresh, interval = Recommender(timed.saved), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda user: fresh.recommend(users=[user]), users))
    finally:
        sys.setswitchinterval(interval)
    assert all(map(pd.DataFrame.equals, found, expected, strict=True))


def test_a_loaded_model_outlives_its_file_and_draws_no_random_number(model):
    model.save("copy")
    state, loaded = torch.get_rng_state(), Recommender.load("copy")
    assert torch.get_rng_state().equal(state)
    path = Path("copy/model.safetensors")
    path.write_bytes(bytes(path.stat().st_size))  # in place, as cp does
    assert loaded.recommend().equals(model.recommend())


def test_serving_imports_no_recbole(folder):
    program = f"""
import sys, numpy, scipy.sparse
from recbole_wpgrec.cli import main
for command in ("recommend", "similar", "explain --user=007"):
    assert main([*command.split(), {str(folder)!r}, "--out=out"]) == 0
assert not {{"recbole", "duckdb", "sklearn"}} & sys.modules.keys()
assert not hasattr(scipy.sparse.dok_matrix, "_update") and "float" not in vars(numpy)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_histories_as_a_dictionary(model):
    expected = model.recommend(table(a=["007", "7"], b=["new"]))
    assert model.recommend({"a": ["007", 7], "b": []}).equals(expected)
    for histories in (["007", "7"], {"a": "007"}):
        with pytest.raises(InputError, match=r"[Ee]xpected a"):
            model.recommend(histories)


def test_allowed_items_and_titles(model):
    everything = model.recommend(table(a=["NA"]), k=100).item_id
    allowed, titles = ["7", "NA", "[PAD]", "007", "new"], {7: "Seven", "[PAD]": "Pad"}
    lists = model.recommend(table(a=["NA"], b=["new"]), items=allowed, titles=titles)
    assert lists.item_id[:3].tolist() == [item for item in everything if item in allowed]
    assert set(lists.item_id[3:]) == set(allowed) - {"new"}
    assert lists.set_index("item_id").title[3:].to_dict() == {
        "7": "Seven", "[PAD]": "Pad", "007": "", "NA": ""
    }  # fmt: skip


def test_save_and_load_and_no_overwriting_unasked(model):
    model.save("copy")
    assert Recommender.load("copy").recommend().equals(model.recommend())
    assert Recommender.load("copy").held_out.equals(model.held_out)
    for again in (lambda: model.save("copy"), lambda: Recommender.fit(LOG, out="copy")):
        with pytest.raises(InputError, match="holds a run"):
            again()
    with pytest.raises(InputError, match="no run to resume"):
        Recommender.fit(LOG, out="copy", resume=True)
    model.save("copy", overwrite=True)


def test_explain_names_the_past_items_whose_removal_costs_most(model):
    user = "<script>alert(1)</script>"
    found = explain(model, user, "page.html", k=2, titles={"007": "<b>Bond</b>"})
    history = sequences(ODD_LOG)[user]
    assert len(found.history) == len(history)
    assert found.attention.shape == found.magnitudes.shape == (4, min(len(history), 6) + 4)
    assert found.attention.sum(1) == pytest.approx(1)
    assert found.gate.sum() == pytest.approx(1)

    def log_probability(items, item):
        lists = model.recommend(table(a=items), k=100, exclude_history=False)
        scores = lists.set_index("item_id").score
        return scores[item] - np.logaddexp.reduce(scores)

    best = model.recommend(users=[user], k=1).item_id[0]
    falls = [
        log_probability(history, best) - log_probability([i for i in history if i != past], best)
        for past in history
    ]
    assert found.listed[0].reasons[0][1] == pytest.approx(max(falls), abs=1e-4)

    explain(model, user, "page.html", k=100, titles={"007": "<b>Bond</b>"})
    page = Path("page.html").read_text("utf-8")
    assert "&lt;b&gt;Bond" in page
    assert "<b>Bond" not in page
    assert user not in page


def test_the_commands(capsysbinary):
    LOG.to_csv("log.csv.gz", sep=";", index=False)
    Path("titles.csv").write_text("item,title\ni1,=1+1\ni2,-5\n")
    Path("items.txt").write_text("i1\ni2\n")
    Path("new.csv").write_text("user,item\n@SUM(A1),i3\n")
    assert main(["fit", "log.csv.gz", "--out", "model", "--epochs=1", "--embedding_size=8"]) == 0
    assert re.search(
        rb"(?s)WPGRecPlus +\d\.\d{4}.*\npopularity +0\.", capsysbinary.readouterr().out
    )

    assert main(["recommend", "model", "--topk=2"]) == 0
    printed = capsysbinary.readouterr().out
    assert printed.splitlines()[0] == b"user_id,rank,item_id,score"
    assert len(printed.splitlines()) == 81
    assert main(["recommend", "model", "--topk=2", "--out=lists.csv"]) == 0
    assert Path("lists.csv").read_bytes() == printed

    flags = ["--histories=new.csv", "--titles=titles.csv", "--items=items.txt", "--out=lists.csv"]
    assert main(["recommend", "model", *flags]) == 0
    lists = pd.read_csv("lists.csv")
    assert (set(lists.user_id), set(lists.title)) == ({"'@SUM(A1)"}, {"'=1+1", "-5"})
    assert main(["recommend", "model", *flags, "--append", "--exclude_items=items.txt"]) == 0
    assert pd.read_csv("lists.csv").empty
    Path("today.csv").write_text("user,item,quantity\nu1,i3,2\nu2,i4,-1\n")
    flags = ["--histories=today.csv", "--time_column=none", "--val_interval={quantity: '(0,9)'}"]
    assert main(["recommend", "model", *flags, "--append", "--out=lists.csv"]) == 0
    assert set(pd.read_csv("lists.csv").user_id) == {"u1"}
    assert main(["similar", "model", "--item=i1", "--topk=3", "--out=lists.csv"]) == 0
    assert pd.read_csv("lists.csv").item_id.tolist() == ["i1"] * 3
    assert main(["explain", "model", "--user=u1", "--out=u1.html"]) == 0
    assert "Gate weights" in Path("u1.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend nowhere", "does not exist"),
        ("recommend MODEL --topk=0", "topk = 0"),
        ("recommend log.csv", "cannot be read (Not a directory)"),
        ("recommend MODEL --append", "--append needs --histories"),
        ("recommend MODEL --item_features=log.csv", "reads no item features"),
        ("recommend MODEL --model=WPGRec", "class is WPGRecPlus, not WPGRec"),
        ("similar MODEL --item=nothing", "does not know the item 'nothing'"),
        ("fit log.csv --out=new --use_item_features=true", "--item_features"),
        ("fit log.csv --out=new --predict=visit --time_column=none", "no real times"),
        ("recommend MODEL --items=log.csv --exclude_history=2", "true or false"),
        ("recommend MODEL --histories=log.csv --out=log.csv", "one of this command's inputs"),
        ("recommend MODEL --out=.", "not a plain file"),
        ("recommend MODEL --epochs=3", "no flag --epochs"),
        ("explain MODEL --user=nobody --out=x.html", "does not know the user"),
        ("fit log.csv --out=new --model=SASRec", "not SASRec"),
        ("fit log.csv --out=new --epocs=3", "Did you mean epochs"),
        ("fit log.csv --out=new --core=1000", "Nothing is left"),
        ("fit log.csv --out=new --date_order=soon", "date_order"),
        ("fit log.csv --out=new --user_column=timestamp", "No user has 3"),
        ("fit missing.csv --out=new", "missing.csv: No such file"),
    ],
)
def test_bad_input_is_refused_and_changes_no_file(folder, capsys, command, message):
    LOG.to_csv("log.csv", index=False)
    before = Path("log.csv").read_bytes()
    assert main([str(folder) if word == "MODEL" else word for word in command.split()]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == {Path("log.csv"): before}
