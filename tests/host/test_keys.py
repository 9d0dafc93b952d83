"""Each key has its effect, or is refused by name."""

import logging
import os
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from recbole.config import Config
from recbole.utils import argument_list
from support import QUICK
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from recbole_wpgrec import InputError, run
from recbole_wpgrec.host.assembly import configure
from recbole_wpgrec.host.keys import UnknownKeyError

GRU = QUICK | {"epochs": 1, "embedding_size": 8, "hidden_size": 8}

# Keys that a plain run does not ask for, by when they are.
READ_ELSEWHERE = {
    "seq_len seq_separator filter_inter_by_user_or_item discretization": "the data needs them",
    "POSITION_FIELD MAX_ITEM_LIST_LENGTH require_pow softmax_precision": "the model uses them",
    "wandb_project": "log_wandb is on",
    "metric_decimal_place": "RecBole's entry points return figures",
    "enable_scaler": "there is a GPU",
    "gpu_id use_gpu": "the configuration is made",
}


@pytest.mark.parametrize("model", ["WPGRec", "GRU4Rec", "BPR"])
def test_every_key_is_read_by_a_run_or_refused(toy, monkeypatch, model):
    config = configure(model, "toy", QUICK | {"epochs": 1})
    config.final_config_dict.asked.clear()
    monkeypatch.setattr(sys.modules[run.__module__], "configure", lambda *_: config)
    run()
    groups = ("general", "training", "evaluation", "dataset")
    keys = {key for group in groups for key in getattr(argument_list, f"{group}_arguments")}
    settings = getattr(config.model_class, "settings_class", None)
    unread = (keys | config.resolved.keys()) - config.final_config_dict.asked
    unread -= {*getattr(settings, "model_fields", ()), *" ".join(READ_ELSEWHERE).split()}
    with pytest.raises(UnknownKeyError) as caught:
        configure(model, "toy", dict.fromkeys(unread, "another value"))
    assert set(caught.value.keys) == unread
    assert all(key in str(caught.value) for key in unread)


@pytest.mark.parametrize("model", ["WPGRec", "GRU4Rec"])
def test_the_training_keys_change_the_loss(toy, model):
    def loss(**change):
        settings = QUICK | {"epochs": 1, "embedding_size": 8} | change
        return run(model, "toy", evaluate_test=False, **settings)["curve"][0]["loss"]

    changes = {
        "seed": 1,
        "shuffle": False,
        "learner": "sgd",
        "learning_rate": 0.1,
        "weight_decay": 5.0,
        "clip_grad_norm": {"max_norm": 1e-9},
        "train_batch_size": 16,
        "MAX_ITEM_LIST_LENGTH": 3,
        "user_inter_num_interval": "[8,inf)",
    }
    plain = loss()
    assert loss() == plain
    assert [key for key, value in changes.items() if loss(**{key: value}) == plain] == []


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("WPGRec", {"worker"}),
        ("SASRec", set()),
        ("BPR", {"MAX_ITEM_LIST_LENGTH"}),
        ("EASE", {"MAX_ITEM_LIST_LENGTH", "learning_rate"}),
        ("Trending", {"MAX_ITEM_LIST_LENGTH", "learning_rate"}),
    ],
)
def test_a_key_for_all_models_is_named_where_it_does_nothing(model, named):
    config = configure(model, "toy", {"worker": 1, "MAX_ITEM_LIST_LENGTH": 3, "learning_rate": 1})
    assert {note.partition(" has no effect")[0] for note in config.notes} == named


def test_all_unknown_keys_are_named_at_once():
    with pytest.raises(UnknownKeyError, match=r"epoch is not.*epochs\? colour is.*enable_amp has"):
        configure("WPGRec", "toy", {"epoch": 1, "colour": "red", "enable_amp": True})
    with pytest.raises(UnknownKeyError, match="only WPGRecPlus"):
        configure("SASRec", "toy", {"use_item_features": True})


@pytest.mark.parametrize("model", ["WPGRec", "SASRec", "BPR"])
def test_repeatable_says_whether_lists_hold_the_history(model):
    for repeatable in (True, False):
        config = configure(model, "toy", {"repeatable": repeatable})
        assert config["exclude_history"] is not repeatable
        assert configure(model, "toy", config.resolved).resolved == config.resolved


def test_a_transforms_keys_come_with_it(toy):
    cropped = run("GRU4Rec", "toy", transform="crop_itemseq", eta=0.5, neg_sampling=None, **GRU)
    assert cropped["config"]["eta"] == 0.5
    with pytest.raises(UnknownKeyError, match="eta is not"):
        configure("GRU4Rec", "toy", {"eta": 0.5})


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("WPGRec", {"learner": "sparse_adam"}, "sparse_adam"),
        ("BPR", {"learner": "sparse_adam"}, "sparse_adam"),
        ("KSR", {}, "toy.ent|KSR"),
        ("SASRecF", {}, "toy.item|SASRecF"),
        ("S3Rec", {}, "train_stage pretrain"),
    ],
)
def test_what_cannot_train_is_refused(toy, model, settings, message):
    with pytest.raises(InputError, match=message):
        run(model, "toy", **QUICK | settings)


def test_state_sets_how_much_is_logged(toy, caplog):
    with caplog.at_level(logging.INFO):
        run("GRU4Rec", "toy", state="error", **GRU)
        assert "Epoch" not in caplog.text
        run("GRU4Rec", "toy", **GRU)
    assert "Epoch" in caplog.text
    assert "Device: c" in caplog.text


@pytest.mark.parametrize(
    ("settings", "device"),
    [
        ({}, "cuda:0"),
        ({"gpu_id": 1}, "cuda:1"),
        ({"gpu_id": [1, 0]}, "cuda:1"),
        ({"gpu_id": "1,0"}, "cuda:1"),
        ({"gpu_id": None}, "cpu"),
        ({"gpu_id": ""}, "cpu"),
        ({"gpu_id": 1, "use_gpu": False}, "cpu"),
    ],
)
def test_gpu_id_chooses_a_device_for_one_configuration(two_gpus, settings, device):
    before = dict(os.environ)
    assert configure("BPR", "toy", settings)["device"] == torch.device(device)
    assert os.environ == before


def test_gpus_that_do_not_exist_are_refused(two_gpus, monkeypatch):
    for gpu_id in (2, "first"):
        with pytest.raises(InputError, match="gpu_id = "):
            configure("BPR", "toy", {"gpu_id": gpu_id})
    launched = {"TORCHELASTIC_RUN_ID": "1", "RANK": "1", "LOCAL_RANK": "1"}
    monkeypatch.setattr(os, "environ", launched | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"})
    assert configure("WPGRec", "toy", {})["device"] == torch.device("cuda:1")
    os.environ.update(WORLD_SIZE="3", LOCAL_WORLD_SIZE="3")
    with pytest.raises(InputError, match=r"3 processes for the GPUs \[0, 1\]"):
        configure("WPGRec", "toy", {})


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.fixture
def wandb(monkeypatch):
    mock = Mock(run=None)
    mock.init.side_effect = lambda **_: setattr(mock, "run", Mock(summary={}))
    monkeypatch.setitem(sys.modules, "wandb", mock)
    return mock


def test_the_trackers_get_the_curve_and_the_final_figures(toy, wandb):
    result = run("BPR", "toy", out="run", log_wandb=True, log_tensorboard=True, **QUICK)
    losses = [epoch["loss"] for epoch in result["curve"]]
    figures = [epoch["valid"]["hit@20"] for epoch in result["curve"]]

    logged = [call.args[0] for call in wandb.log.call_args_list]
    assert [entry["train/train_loss"] for entry in logged[::2]] == losses
    assert [entry["valid/hit@20"] for entry in logged[1::2]] == figures
    assert wandb.run.summary["eval/ndcg@10"] == result["test"]["ndcg@10"]
    assert wandb.run.summary["best_valid/ndcg@10"] == result["valid"]["ndcg@10"]
    assert (wandb.init.call_count, wandb.finish.call_count) == (1, 1)

    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.value for event in events.Scalars("Loss/Train")] == pytest.approx(losses)
    assert events.Scalars("Test/hit@20")[0].value == pytest.approx(result["test"]["hit@20"])
    assert {path.name for path in Path().iterdir()} == {"dataset", "run"}


def test_recboles_entry_points_log_to_wandb_too(toy, wandb, quick_start):
    result = quick_start.run_recbole("WPGRec", "toy", config_dict=QUICK | {"log_wandb": True})
    assert wandb.log.call_count == 4
    assert wandb.run.summary["eval/ndcg@10"] == result["test_result"]["ndcg@10"]


def test_a_tracker_that_cannot_work_is_refused(toy, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    for key in ("log_wandb", "log_tensorboard"):
        with pytest.raises(InputError, match=key):
            run("BPR", "toy", **{key: True})


def test_refit_is_refused_by_recboles_entry_points():
    for model in ("WPGRec", "BPR"):
        with pytest.raises(InputError, match="refit"):
            Config(model, "toy", config_dict={"refit": True})
