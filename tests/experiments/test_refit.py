from pathlib import Path

import pandas as pd
import pytest
import torch
from support import QUICK, read_lists, sequences, write_dataset

from recbole_wpgrec import SavedModel, compare, run
from recbole_wpgrec.cli import main
from recbole_wpgrec.experiments.progress import Progress


def weights(folder):
    tensors = SavedModel.load(folder).tensors
    return {name: value for name, value in tensors.items() if not name.startswith("histories")}


@pytest.mark.parametrize("model", ["WPGRecPlus", "SASRec", "BPR", "EASE"])
def test_a_refit_learns_nothing_from_the_test_targets(toy, model):
    run(model, "toy", out="a", refit=True, **QUICK)
    last = toy.groupby("user_id").timestamp.idxmax()
    toy.loc[last, "item_id"] = toy.item_id[last].to_numpy()[::-1]
    write_dataset(toy)
    run(model, "toy", out="b", refit=True, **QUICK)
    torch.testing.assert_close(weights("a"), weights("b"), rtol=0, atol=0)
    assert read_lists("a").equals(read_lists("b"))


def test_a_refit_counts_the_validation_rows(toy):
    result = run("Pop", "toy", out="run", refit=True, **QUICK)
    counts = pd.Series([x for items in sequences(toy).values() for x in items[:-1]]).value_counts()
    lists = read_lists("run")
    assert lists.score.tolist() == pytest.approx((counts[lists.item_id] / counts.max()).tolist())
    assert result["valid"] == run("Pop", "toy", **QUICK)["valid"]


def test_a_refit_takes_the_best_number_of_epochs_or_its_whole_schedule(toy):
    still = QUICK | {"refit": True, "epochs": 3, "learning_rate": 1e-12}  # so the first is the best
    for model, settings, epochs in (("BPR", {}, 1), ("WPGRec", {"decay_share": 0.5}, 3)):
        result = run(model, "toy", **still | settings)
        assert (result["best_epoch"], result["epochs"], result["refit_epochs"]) == (1, 3, epochs)
        assert result["config"]["epochs"] == 3


def test_without_validations_a_refit_is_the_only_training(toy, caplog):
    caplog.set_level("INFO", "recbole_wpgrec")
    settings = QUICK | {"refit": True, "decay_share": 0.5}
    once = run("WPGRec", "toy", out="once", eval_step=0, **settings)
    assert sum(message.startswith("Epoch 1,") for message in caplog.messages) == 1
    assert (once["valid"], once["refit"], once["refit_epochs"]) == (None, True, 2)
    run("WPGRec", "toy", out="twice", **settings)
    assert read_lists("once").equals(read_lists("twice"))

    # A trial has not seen the validation rows, so it cannot stand in for that training.
    entry = {"model": "WPGRec", "space": {"dropout_prob": [once["config"]["dropout_prob"]]}}
    compare(models=entry, datasets="toy", seeds=42, tune=1, eval_step=0, out="out", **settings)
    torch.testing.assert_close(weights("out/toy/WPGRec/seed-42"), weights("once"))


@pytest.mark.parametrize("checkpoints", [2, 3])
def test_a_refit_resumes(toy, monkeypatch, checkpoints):
    settings = QUICK | {"refit": True, "decay_share": 0.5}
    unbroken, save, saved = run("WPGRec", "toy", out="a", **settings), Progress.save, []

    def save_and_stop(*arguments):
        saved.append(save(*arguments))
        if len(saved) == checkpoints:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        run("WPGRec", "toy", out="b", **settings)
    assert run("WPGRec", "toy", out="b", resume=True, **settings)["valid"] == unbroken["valid"]
    assert len(saved) == 4  # no epoch ran twice
    assert read_lists("a").equals(read_lists("b"))


def test_a_refit_is_labelled_and_measured_only_against_its_like(toy, capsys):
    assert main(["run", "--model=Pop", "--dataset=toy", "--refit=true"]) == 0
    assert capsys.readouterr().out.startswith("Pop (refit) on toy, test")
    models = [{"model": "EASE", "refit": True, "baseline": False}, {"model": "Pop", "refit": True}]
    frame = compare(models=[*models, "ItemKNN"], datasets="toy", seeds=1, out="out")
    assert dict(frame[["model", "refit"]].values) == {"EASE": True, "Pop": True, "ItemKNN": False}
    assert "| EASE (refit) | NDCG@10 | Pop (refit) |" in Path("out/table.md").read_text("utf-8")


def test_a_split_without_validation_trains_once(toy):
    result = run("BPR", "toy", refit=True, eval_args={"split": {"LS": "test_only"}}, **QUICK)
    assert (result["valid"], result["refit"], result["best_epoch"]) == (None, False, 2)
    assert result["test"]
