import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from support import QUICK, assemble, read_lists, sequences, write_dataset
from torch import nn
from tqdm import tqdm

from recbole_wpgrec import InputError, run
from recbole_wpgrec.host import evaluation
from recbole_wpgrec.host.assembly import merge_settings
from recbole_wpgrec.host.training import train_epochs


class OwnModel(GeneralRecommender):
    """A user's model, with a key of its own and without `full_sort_predict`."""

    input_type = InputType.POINTWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.bias = nn.Parameter(nn.Linear(1, self.n_items).bias * (config["bias_scale"] or 1))

    def calculate_loss(self, interaction):
        return (self.predict(interaction) - interaction["label"]).square().mean()

    def predict(self, interaction):
        return self.bias[interaction[self.ITEM_ID]]


MODELS = ["WPGRec", "BSARec", "SASRec", "GRU4Rec", "BERT4Rec", "Caser", "CORE", "FEARec"]
MODELS += ["LightSANs", "SRGNN", "LightGCN", "SGL", "BPR", "ItemKNN", "EASE", "Pop", OwnModel]


def held_out(loader):
    """Each user's targets and exclusions, by id."""
    users, items = (loader.dataset.field2id_token[field] for field in ("user_id", "item_id"))
    found = {}
    for inputs, (excluded_rows, excluded), target_rows, targets in loader:
        for row, user in enumerate(inputs["user_id"]):
            pairs = (targets[target_rows == row], excluded[excluded_rows == row])
            found[users[user]] = [items[numbers.numpy()].tolist() for numbers in pairs]
    return found


@pytest.mark.parametrize("model", MODELS)
def test_every_model_gets_the_same_targets_and_exclusions(toy, model):
    _, _, valid_data, test_data = assemble(model)
    truth = sequences(toy)
    assert held_out(valid_data) == {user: [[s[-2]], s[:-2]] for user, s in truth.items()}
    assert held_out(test_data) == {user: [[s[-1]], s[:-1]] for user, s in truth.items()}

    run(model, "toy", out="run", **QUICK | {"epochs": 1})
    lists = read_lists("run").groupby("user_id").item_id.agg(set)
    assert {
        user: len(items - {*truth[user][:-1]}) for user, items in lists.items()
    } == dict.fromkeys(truth, 20)


@pytest.mark.parametrize("split", ["ratio", "days"])
def test_general_and_sequential_models_share_the_other_splits(toy, split):
    general, sequential = (assemble(m, **merge_settings(split)) for m in ("BPR", "SASRec"))
    for part in (2, 3):
        assert held_out(general[part]) == held_out(sequential[part])
    for inputs, (rows, history), *_ in sequential[3]:
        for row, window in enumerate(inputs["item_id_list"]):
            assert window[window > 0].tolist() == history[rows == row][-6:].tolist()


def test_training_rows_are_every_prefix_of_the_training_items(toy):
    dataset = assemble("SASRec")[1].dataset
    rows, ids = dataset[:], dataset.field2id_token["item_id"]
    found = [
        (ids[window[:length].numpy()].tolist(), ids[target], window[length:].sum())
        for window, length, target in zip(
            rows.item_id_list, rows.item_length, rows.item_id, strict=True
        )
    ]
    expected = [
        (s[:n][-6:], s[n], 0) for s in sequences(toy).values() for n in range(1, len(s) - 2)
    ]
    assert sorted(found) == sorted(expected)
    assert dataset.inter_feat["item_id_list"].equal(rows.item_id_list)


@pytest.mark.parametrize("start", [1_600_000_000, 1_600_000_000_000_000_000])
@pytest.mark.parametrize("rm_dup_inter", [None, "first"])
def test_order_is_exact_and_equal_times_keep_file_order(start, rm_dup_inter):
    offsets = [3, 2, 1, *[0] * 40]  # all one number in float32
    items = [f"i{n}" for n in range(len(offsets))]
    path = write_dataset(
        pd.DataFrame({"user_id": "u", "item_id": items, "timestamp": [start + n for n in offsets]})
    )
    path.write_text(path.read_text() + "\n  \n\t\t\n")
    test_data = assemble("SASRec", rm_dup_inter=rm_dup_inter)[3]
    assert held_out(test_data) == {"u": [["i0"], [*items[3:], "i2", "i1"]]}


def test_a_repeated_target_is_a_counted_miss_unless_history_is_allowed(caplog):
    rows = [(f"u{user}", item, time) for user in range(3) for time, item in enumerate("abcda")]
    write_dataset(pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]))
    assert run("Pop", "toy", **QUICK)["test"]["hit@20"] == 0
    assert "3 of 3 test targets repeat an excluded item" in caplog.text
    assert run("Pop", "toy", exclude_history=False, **QUICK)["test"]["hit@20"] == 1


def test_pop_is_true_popularity(toy):
    run("Pop", "toy", out="run", **QUICK)
    counts = Counter(item for items in sequences(toy).values() for item in items[:-2])
    lists = read_lists("run")
    expected = lists.item_id.map(counts) / max(counts.values())
    assert lists.score.tolist() == pytest.approx(expected.tolist())


def test_pop_on_the_bundled_dataset():
    assert run("Pop", "ML-100K", show_progress=False)["test"]["hit@10"] == 81 / 943


def test_data_path_is_used_for_the_bundled_name(toy):
    write_dataset(toy, "ml-100k", "elsewhere")
    assert run("Pop", "ml-100k", data_path=Path("elsewhere"), **QUICK)["items"] == 60


def test_ids_are_text(toy):
    odd = {
        "i1": "NA",
        "i2": "007",
        "i3": "7",
        "i4": "[PAD]",
        "i5": 'é "x"',
        "i6": "-5",
        "i7": "=1+1",
    }
    write_dataset(toy.replace({"item_id": odd, "user_id": {"u0": "null"}}))
    run("Pop", "toy", out="run", topk=100, **QUICK)
    lists = read_lists("run")
    assert set(lists.item_id) == set(toy.item_id.replace(odd | {"i7": "'=1+1"}))
    assert "null" in set(lists.user_id)


def test_a_file_saved_on_windows_gives_the_same_lists(toy):
    run("EASE", "toy", out="a", **QUICK)
    path = Path("dataset/toy/toy.inter")
    path.write_bytes(
        b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n").replace(b"\t", b" \t")
    )
    run("EASE", "toy", out="b", **QUICK)
    assert read_lists("a").equals(read_lists("b"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user_id:token\titem_id:token\nu\ti\n", "needs a column timestamp:float"),
        ("user_id,item_id,timestamp\nu,i,1\n", "line 1: expected distinct fields"),
        ("{header}", "holds no interactions"),
        ("{header}u\ti\t1\n\nu\tj\t\n", 'line 4: an empty cell in column "timestamp"'),
        ("{header}u\ti\tnoon\n", 'line 2: "noon" in column "timestamp"'),
        ("{header}u\ti\t1\n\tj\t2\n", 'line 3: an empty cell in column "user_id"'),
        ("{header}u\ti\t1\nu\tj\t2\t3\n", "line 3"),
        ("{header}u\ti\t1\t3\n", "line 2 has more cells"),
        ("{header}u\ti\t1\nu\tj\t2\n", "has no validation rows"),
    ],
)
def test_a_bad_atomic_file_is_refused(toy, content, message):
    header = "user_id:token\titem_id:token\ttimestamp:float\n"
    Path("dataset/toy/toy.inter").write_text(content.format(header=header))
    with pytest.raises(InputError, match=message):
        run("Pop", "toy")


def test_sequence_columns_and_filters_still_work(toy):
    path = write_dataset(toy.assign(tags="a b"))
    path.write_text(path.read_text().replace("tags:float", "tags:token_seq"))
    dataset = assemble("GRU4Rec", load_col=None, val_interval={"rating": "[2,inf)"})[1].dataset
    assert len(dataset.split.items) == (toy.rating >= 2).sum()
    assert dataset[:3]["tags_list"].shape == (3, 6, 2)


def test_a_knowledge_graph_model_is_split_after_its_own_filter(toy):
    linked = sorted(set(toy.item_id) - {"i1", "i2"})
    links = ["item_id:token\tentity_id:token", *(f"{item}\te{item}" for item in linked)]
    triples = ["head_id:token\trelation_id:token\ttail_id:token", *(f"e{i}\tr\tx" for i in linked)]
    Path("dataset/toy/toy.link").write_text("\n".join(links))
    Path("dataset/toy/toy.kg").write_text("\n".join(triples))
    truth = sequences(toy[toy.item_id.isin(linked)])
    assert held_out(assemble("CKE")[3]) == {user: [[s[-1]], s[:-1]] for user, s in truth.items()}


def test_a_plateau_stops_training(toy):
    trainer, train_data, valid_data, _ = assemble("BPR", epochs=50, stopping_step=3)
    trainer.optimizer.param_groups[0]["lr"] = 0
    epochs = list(train_epochs(trainer, train_data, valid_data, show_progress=False))
    assert [epoch.is_best for epoch in epochs] == [True, False, False, False]
    assert epochs[-1].stopped_by == "patience"


def test_a_users_model_may_read_keys_of_its_own(toy):
    assert run(OwnModel, "toy", bias_scale=2, **QUICK)["config"]["bias_scale"] == 2
    with pytest.raises(InputError, match="Did you mean bias_scale"):
        run(OwnModel, "toy", bias_scal=2)


@pytest.mark.parametrize("model", ["GRU4RecF", "SASRecF", "FDSA"])
def test_a_model_reads_its_item_features_and_meets_the_same_test(toy, model):
    with pytest.raises(InputError, match=r"\['class'\] of .*toy.item, which does not exist"):
        assemble(model)
    described = sorted(set(toy.item_id) - {"i1"} | {"never sold"})
    rows = ["item_id:token\tclass:token_seq", *(f"{i}\tany {len(i)}" for i in described)]
    Path("dataset/toy/toy.item").write_text("\n".join(rows))
    test_data = assemble(model)[3]
    assert held_out(test_data) == held_out(assemble("Pop")[3])
    dataset = test_data.dataset
    classes = dataset.item_feat["class"][dataset.token2id("item_id", "i12")]
    assert dataset.id2token("class", classes).tolist() == ["any", "3"]
    assert run(model, "toy", **QUICK | {"epochs": 1})["items"] == toy.item_id.nunique()


def test_a_spawned_worker_gives_the_same_batches(toy):
    train_data = assemble("GRU4Rec", shuffle=False)[1]
    expected = next(iter(train_data))["item_id_list"]
    train_data = assemble("GRU4Rec", shuffle=False, worker=1)[1]
    train_data.multiprocessing_context = "spawn"
    assert next(iter(train_data))["item_id_list"].equal(expected)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_ranking_shows_progress_only_on_a_terminal(toy, capsys, monkeypatch, is_terminal):
    trainer, *_, test_data = assemble("Pop")
    monkeypatch.setattr(
        evaluation, "tqdm", lambda *a, **options: tqdm(*a, **options | {"delay": 0})
    )
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    evaluation.rank(trainer.model, test_data, show_progress=True)
    assert ("Rank" in capsys.readouterr().err) == is_terminal
