"""RecBole's own entry points, with the plugin imported."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.utils.case_study import full_sort_scores, full_sort_topk
from support import QUICK, assemble, read_lists, sequences
from torch.testing import assert_close

import recbole_wpgrec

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
