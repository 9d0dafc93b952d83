"""RecBole's checkpoints, which pickle their configuration and name our classes by path."""

import json
import shutil
from pathlib import Path

import pytest
from recbole.utils import get_trainer
from recbole.utils.case_study import full_sort_topk

STORED = Path(__file__).parents[1] / "fixtures" / "recbole-checkpoints"  # of version 0.1


@pytest.fixture(params=["WPGRec", "WPGRecPlus", "BSARec"])
def name(request):
    Path("dataset/toy").mkdir(parents=True)
    shutil.copy(STORED / "toy.inter", "dataset/toy")
    shutil.copy(STORED / f"{request.param}.pth", "stored.pth")
    return request.param


def test_a_stored_checkpoint_gives_its_lists(name, quick_start):
    _, model, dataset, _, _, test_data = quick_start.load_data_and_model("stored.pth")
    expected = json.loads((STORED / "lists.json").read_text())[name]
    _, items = full_sort_topk(dataset.token2id("user_id", list(expected)), model, test_data, k=5)
    assert [" ".join(row) for row in dataset.id2token("item_id", items)] == list(expected.values())


def test_training_goes_on_from_a_stored_checkpoint(name, quick_start):
    config, model, _, train_data, valid_data, _ = quick_start.load_data_and_model("stored.pth")
    config["epochs"] = 3
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    trainer.resume_checkpoint("stored.pth")
    trainer.fit(train_data, valid_data, saved=False)
    assert 0 not in trainer.train_loss_dict
    assert trainer.train_loss_dict[2] > 0


def test_what_was_chosen_for_a_checkpoint_outlives_the_rules(toy, quick_start, monkeypatch):
    quick_start.run_recbole("WPGRecPlus", "toy", config_dict={"epochs": 1, "show_progress": False})
    [path] = Path("saved").iterdir()
    config, model, *_ = quick_start.load_data_and_model(path)
    other = dict.fromkeys(config.chosen, 2)
    monkeypatch.setattr(type(model), "automatic_settings", staticmethod(lambda shape: other))
    again, *_ = quick_start.load_data_and_model(path)
    assert again["embedding_size"] == config["embedding_size"] != 2
