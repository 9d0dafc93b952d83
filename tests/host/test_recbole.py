"""RecBole's own entry points, with the plugin imported."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.general_recommender.bpr import BPR
from recbole.trainer import Trainer
from recbole.utils.case_study import full_sort_scores, full_sort_topk
from support import QUICK, assemble, read_lists, sequences, write_dataset
from torch.testing import assert_close

import recbole_wpgrec
from recbole_wpgrec import InputError
from recbole_wpgrec.files import PROPERTIES
from recbole_wpgrec.models import MODELS

TIMED = {"load_col": {"inter": ["user_id", "item_id", "rating", "timestamp"]}}


@pytest.mark.parametrize(
    ("model", "extra"), [("WPGRec", {}), ("WPGRecPlus", {}), ("SASRec", {"exact_protocol": True})]
)
def test_quick_start_checkpoint_and_case_study_agree_with_our_run(toy, quick_start, model, extra):
    ours = recbole_wpgrec.run(model, "toy", out="run", **QUICK)
    theirs = quick_start.run_recbole(model, "toy", config_dict=QUICK | extra)
    assert theirs["test_result"] == ours["test"]
    assert theirs["best_valid_result"] == ours["valid"]

    [checkpoint] = Path("saved").glob("*.pth")
    _, loaded, dataset, _, _, test_data = quick_start.load_data_and_model(checkpoint)
    users = dataset.token2id("user_id", ["u7", "u3"])
    _, items = full_sort_topk(users, loaded, test_data, k=20)
    lists = read_lists("run").groupby("user_id").item_id.agg(list)
    assert dataset.id2token("item_id", items).tolist() == [lists["u7"], lists["u3"]]
    history = dataset.token2id("item_id", sequences(toy)["u7"][:-1])
    assert full_sort_scores(users, loaded, test_data)[0, history].isneginf().all()


def test_recboles_plain_trainer_teaches_wpgrec_through_calculate_loss(toy):
    trainer, train_data, valid_data, _ = assemble(epochs=4, graph_folds=2)
    plain = Trainer(trainer.config, trainer.model)
    before = plain.evaluate(valid_data, load_best_model=False)["ndcg@10"]
    after, _ = plain.fit(train_data, valid_data, saved=False)
    assert after > 2 * before
    assert all(parameter.grad.abs().max() > 0 for parameter in trainer.model.parameters())


def test_predictions_on_recboles_batches(toy):
    trainer, _, _, test_data = assemble()
    model, (batch, *_) = trainer.model.eval(), next(iter(test_data))
    scores = model.full_sort_predict(batch)
    assert_close(scores, model.scorer.scores(test_data.histories))  # whole histories, not windows
    assert_close(model.predict(batch), scores[torch.arange(len(batch)), batch["item_id"]])

    by_hand = Interaction({field: batch[field] for field in ("item_id_list", "item_length")})
    fits = torch.from_numpy(test_data.histories.lengths <= 6)
    same = torch.isclose(model.full_sort_predict(by_hand), scores, atol=1e-5).all(1)
    assert same.equal(fits)


def test_scores_follow_the_weights(toy):
    trainer, train_data, _, test_data = assemble()
    model, (batch, *_) = trainer.model, next(iter(test_data))
    start = {name: weight.clone() for name, weight in model.state_dict().items()}
    before = model.eval().full_sort_predict(batch)
    trainer._train_epoch(train_data, 0)
    assert not model.eval().full_sort_predict(batch).allclose(before)
    model.load_state_dict(start)
    assert model.full_sort_predict(batch).equal(before)


def test_built_in_models_follow_the_protocol_on_named_datasets_only(toy):
    named, other = Config("BPR", "LastFM"), Config("BPR", "toy")
    assert (named["eval_args"]["split"], named["dataset"]) == ({"LS": "valid_and_test"}, "lastfm")
    assert named["train_neg_sample_args"]["distribution"] == "uniform"
    assert (other["eval_args"]["split"], other["seed"]) == ({"RS": [0.8, 0.1, 0.1]}, 2020)
    assert Config("BPR", "ml-100k", config_dict={"exact_protocol": False})["topk"] == [10]
    assert Config("FM", "ml-100k")["metrics"] == ["AUC", "LogLoss"]


def test_elsewhere_the_plugin_changes_no_result(toy, quick_start):
    """The other process has the repairs, without which RecBole does not start, and no hooks."""
    runs = [
        ("BPR", QUICK),
        ("Pop", QUICK),
        ("SASRec", QUICK | TIMED | {"train_neg_sample_args": None}),
    ]
    patches = Path(recbole_wpgrec.__file__).parent / "host" / "patches.py"
    program = f"""
import pickle, runpy, sys, torch
runpy.run_path({str(patches)!r})["repair"]()
from recbole.quick_start import run_recbole
results = [run_recbole(model, "toy", config_dict=settings) for model, settings in {runs!r}]
assert "recbole_wpgrec" not in sys.modules and not torch.is_anomaly_enabled()
open("stock.pickle", "wb").write(pickle.dumps(results))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    ours = [quick_start.run_recbole(model, "toy", config_dict=dict(s)) for model, s in runs]
    assert ours == pickle.loads(Path("stock.pickle").read_bytes())


def test_list_metrics_work_in_recboles_own_evaluation(toy, quick_start):
    metrics = ["MRR", "ItemCoverage", "AveragePopularity", "Precision"]
    metrics += ["HitCount", "Popularity", "Diversity", "Coverage", "Congestion", "Rating"]
    result = quick_start.run_recbole(
        "LightGCN", "toy", config_dict=QUICK | TIMED | {"metrics": metrics}
    )
    test = result["test_result"]
    assert test["popularity@10"] == test["averagepopularity@10"]
    assert test["hitcount@10"] == pytest.approx(10 * test["precision@10"], abs=1e-3)
    assert test["coverage@10"] == pytest.approx(test["itemcoverage@10"] * 61 / 60, abs=1e-3)
    assert 1 < test["rating@10"] < 5


def test_objective_function_runs_without_ray(toy, quick_start):
    result = quick_start.objective_function(QUICK | {"model": "WPGRec", "dataset": "toy"})
    assert result["best_valid_score"] == result["best_valid_result"]["ndcg@10"]


def test_no_stale_cache_is_read(toy):
    config = Config("BPR", "toy", config_dict={"exact_protocol": True, "save_dataset": True})
    Path("saved").mkdir()
    for name in ("toy-Dataset.pth", "toy-for-BPR-dataloader.pth"):
        Path("saved", name).write_text("stale")
    assert len(data_preparation(config, create_dataset(config))[2].users) == 40


def test_torch_load_stays_safe_for_the_rest_of_the_process():
    torch.save(Path("any object"), "object.pt")
    with pytest.raises(pickle.UnpicklingError):
        torch.load("object.pt")


@pytest.mark.parametrize(
    "settings",
    [
        {"eval_args": {"mode": "uni100"}},
        {"metrics": ["GAUC"]},
        {"epochs": 0},
        {"stopping_step": 0},
        {"learner": "another"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_what_the_protocol_lacks_is_left_to_recbole(settings):
    config = Config("BPR", "ml-100k", config_dict=dict(settings))
    stock = Config("BPR", "ml-100k", config_dict=settings | {"exact_protocol": False})
    assert config.final_config_dict | {"exact_protocol": False} == stock.final_config_dict
    for wish in ({"exact_protocol": True}, {"exclude_history": True}):
        with pytest.raises(InputError, match=next(iter(settings))):
            Config("BPR", "ml-100k", config_dict=settings | wish)


def test_the_log_says_whose_evaluation_it_is(toy, quick_start, caplog):
    write_dataset(toy, "ml-1m")
    write_dataset(toy.drop(columns="timestamp"), "lastfm")
    sampled = QUICK | {"eval_args": {"mode": "uni5"}}
    quick_start.run_recbole("BPR", "ml-1m", config_dict=sampled)
    assert "protocol does not apply. eval_args: mode = 'uni5'" in caplog.text
    quick_start.run_recbole("BPR", "lastfm", config_dict=dict(QUICK))
    assert "lastfm.inter has no column timestamp" in caplog.text


def test_a_stock_configuration_keeps_the_metrics_given_until_it_runs(toy, quick_start):
    write_dataset(toy, "ml-1m")
    settings = QUICK | {"topk": [5], "metrics": ["MRR"]}
    assert Config("BPR", "ml-1m", config_dict=dict(settings))["topk"] == [5]
    result = quick_start.run_recbole("BPR", "ml-1m", config_dict=settings)
    assert result["test_result"].keys() >= {"mrr@5", "ndcg@10", "hit@20"}


def test_a_scripts_own_dataset_and_loaders_are_left_to_recbole(toy, caplog):
    write_dataset(toy, "ml-1m")
    config = Config("BPR", "ml-1m", config_dict=dict(QUICK))
    train_data, valid_data, _ = data_preparation(config, Dataset(config))
    assert 0 < Trainer(config, BPR(config, train_data.dataset)).fit(train_data, valid_data)[0] < 1
    assert "The script made its own Dataset" in caplog.text

    config = Config("BPR", "ml-1m", config_dict=dict(QUICK))
    assert 0 < Trainer(config, BPR(config, train_data.dataset)).fit(train_data, valid_data)[0] < 1
    assert "The script made its own evaluation loader" in caplog.text

    with pytest.raises(InputError, match="needs create_dataset"):
        Dataset(Config("WPGRec", "ml-1m")).build()


@pytest.fixture
def described(toy):
    """The toy data, with a table of items."""
    rows = [f"i{item}\tc{item % 3} d{item % 5}\n" for item in range(60)]
    Path("dataset/toy/toy.item").write_text("item_id:token\tclass:token_seq\n" + "".join(rows))


@pytest.mark.parametrize("model", ["GRU4RecF", "SASRecF", "FDSA"])
def test_models_with_item_features_find_them(described, model):
    assert recbole_wpgrec.run(model, "toy", **QUICK)["test"]["hit@20"] > 0


@pytest.mark.parametrize(
    ("model", "stages"),
    [("S3Rec", ["pretrain", "finetune"]), ("RaCT", ["actor_pretrain", "critic_pretrain"])],
)
def test_a_second_stage_loads_the_first(described, quick_start, caplog, model, stages):
    caplog.set_level("WARNING")  # one of RecBole's own log calls is malformed
    settings = QUICK | {"exact_protocol": True, "pretrain_epochs": 1, "save_step": 1, "epochs": 1}
    settings["metrics_k"] = 10  # RaCT's, which must not exceed the catalogue
    for stage in stages:
        stored = {"train_stage": stage, "pre_model_path": f"saved/{model}-toy-1.pth"}
        result = quick_start.run_recbole(model, "toy", config_dict=settings | stored, saved=False)
    assert result["test_result"]["hit@20"] > 0


@pytest.mark.parametrize(
    ("model", "settings", "earlier"),
    [
        ("ConvNCF", {"train_method": "after_pretrain"}, {"pre_model_path": {"model": "BPR"}}),
        ("NAIS", {}, {"pretrain_path": {"model": "FISM"}}),
        (
            "NeuMF",
            {"use_pretrain": True},
            {"mf_pretrain_path": {"mlp_train": False}, "mlp_pretrain_path": {"mf_train": False}},
        ),
    ],
)
def test_a_model_starts_from_earlier_checkpoints(toy, quick_start, model, settings, earlier):
    def train(model=model, **changes):
        few = {"epochs": 1, "eval_args": {"mode": "uni2"}}  # ConvNCF is slow
        return quick_start.run_recbole(model, "toy", config_dict=QUICK | few | changes)

    for key, changes in earlier.items():
        train(checkpoint_dir=key, **changes)
    paths = {key: str(next(Path(key).iterdir())) for key in earlier}
    assert train(**settings, **paths)["test_result"]["hit@10"] > 0


def test_each_of_our_models_has_a_property_file():
    files = {path.stem for path in (PROPERTIES / "model").iterdir()}
    assert files == {model.__name__ for model in MODELS}


def test_the_hooks_attach_only_once_recbole_is_imported():
    """The other tests import RecBole first, or a module of ours that needs it."""
    program = """
import sys, recbole_wpgrec
assert not {"recbole", "torch", "pandas", "numpy", "duckdb"} & sys.modules.keys()
from recbole.quick_start import run_recbole
from recbole.utils import get_model
assert get_model("WPGRecPlus") is recbole_wpgrec.WPGRecPlus
for name in recbole_wpgrec.__all__:
    assert getattr(recbole_wpgrec, name).__name__ == name
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(InputError, match=r"^KGAT needs the package dgl$"):
        recbole_wpgrec.run("KGAT", "ml-100k")
