import sys
from pathlib import Path

import pytest
from recbole.config import Config
from recbole.model.sequential_recommender.sasrec import SASRec

from recbole_wpgrec import InputError
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.assembly import configure, merge_settings


def test_precedence():
    assert configure("BSARec", "toy", {})["alpha"] == 0.7
    assert configure("BSARec", "LastFM", {})["alpha"] == 0.9
    Path("a.yaml").write_text("alpha: 0.1\nc: 7\nlearning_rate: 2e-3")
    Path("b.yaml").write_text("alpha: 0.2")
    Path("empty.yaml").touch()
    config = configure("BSARec", "lastfm", merge_settings(["a.yaml", "b.yaml", "empty.yaml"]))
    assert (config["alpha"], config["c"], config["learning_rate"]) == (0.2, 7, 0.002)


@pytest.mark.parametrize("path", sorted((PROPERTIES / "dataset").iterdir()), ids=lambda p: p.name)
def test_a_datasets_file_holds_no_hyperparameter(path):
    assert read_yaml(path).keys() <= {"load_col", "MAX_ITEM_LIST_LENGTH"}


def test_partial_eval_args_are_filled_from_the_protocol():
    args = configure("BPR", "toy", {"eval_args": {"mode": "full"}})["eval_args"]
    assert (args["split"], args["order"]) == ({"LS": "valid_and_test"}, "TO")
    args = configure("SASRec", "toy", {"eval_args": {"split": {"RS": [0.95, 0.05]}}})["eval_args"]
    assert (args["order"], args["group_by"]) == ("RO", "none")


def test_the_four_figures_and_the_monitored_one_are_always_measured():
    config = configure("BPR", "toy", {"metrics": "recall", "topk": 5, "valid_metric": "MRR@3"})
    assert (config["metrics"], config["topk"]) == (["Hit", "NDCG", "Recall", "MRR"], [3, 5, 10, 20])


def test_a_subclass_inherits_its_parents_defaults():
    assert configure(type("Mine", (SASRec,), {}), "toy", {})["n_heads"] == 2


def test_our_commands_ignore_sys_argv(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["notebook", "--epochs=1"])
    assert configure("WPGRec", "toy", {})["epochs"] == 300


def test_recboles_entry_points_check_our_keys_too():
    with pytest.raises(InputError, match="Did you mean wavelet_depth"):
        Config("WPGRec", "toy", config_dict={"wavelet_dept": 2})
    with pytest.raises(InputError, match="wavelet_depth = 9"):
        Config("WPGRec", "toy", config_dict={"wavelet_depth": 9})
