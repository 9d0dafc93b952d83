import importlib
from pathlib import Path

import pandas as pd
import pytest
from support import QUICK, write_dataset

from recbole_wpgrec import InputError, run, tune
from recbole_wpgrec.experiments.space import extremes, read_space
from recbole_wpgrec.files import PROPERTIES
from recbole_wpgrec.host.assembly import configure


def trials(out="search"):
    return pd.read_csv(Path(out, "trials.csv"))


@pytest.mark.parametrize("model", ["WPGRec", "EASE"])
def test_run_accepts_best_yaml_and_repeats_its_score(toy, model):
    tune(model, "toy", trials=3, out="search", **QUICK)
    result = run(config_files="search/best.yaml")
    assert (result["model"], result["dataset"]) == (model, "toy")
    assert result["valid"]["ndcg@10"] == pytest.approx(trials().value.max())
    assert result["test"]


def test_a_search_never_sees_the_test_targets(toy):
    tune("ItemKNN", "toy", trials=3, out="a", **QUICK)
    toy.loc[toy.groupby("user_id").timestamp.idxmax(), "item_id"] = "i1"
    write_dataset(toy)
    tune("ItemKNN", "toy", trials=3, out="b", **QUICK)
    assert trials("a").equals(trials("b"))


def test_a_search_continues_after_an_interruption(toy, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    tune("EASE", "toy", trials=2, out="search", **QUICK)
    before = trials()
    with monkeypatch.context() as patch:
        patch.setattr(
            importlib.import_module("recbole_wpgrec.experiments.tune"), "select", interrupt
        )
        with pytest.raises(KeyboardInterrupt):
            tune("EASE", "toy", trials=4, out="search", **QUICK)
    tune("EASE", "toy", trials=4, out="search", **QUICK)
    complete = trials().query("state == 'COMPLETE'")
    assert complete[:2].equals(before)
    assert complete.params_reg_weight.nunique() == len(complete) == 4
    assert complete.params_reg_weight[0] == 250  # the default goes first

    with pytest.raises(InputError, match="other settings or data"):
        tune("EASE", "toy", trials=5, out="search", seed=1, **QUICK)


def test_whole_ends_of_a_range_give_whole_numbers_only_where_the_key_is_one(toy):
    space = {"k": {"low": 1, "high": 3}, "shrink": {"low": 1, "high": 3}}
    best = tune("ItemKNN", "toy", trials=1, space=space, out="search", **QUICK)
    assert best["k"] in (1, 2, 3)
    assert best["shrink"] not in (1, 2, 3)


def test_poor_trials_are_pruned(toy):
    space = {"learning_rate": [1e-9, 0.01], "reg_weight": {"low": 1e-6, "high": 1e-5}}
    best = tune("LightGCN", "toy", trials=10, space=space, out="search", **QUICK | {"epochs": 6})
    assert best["learning_rate"] == 0.01
    assert "PRUNED" in set(trials().query("params_learning_rate < 0.01").state)


def test_a_failed_trial_does_not_end_the_search(toy):
    space = {"n_heads": [2, 3], "hidden_dropout_prob": {"low": 0.0, "high": 0.5}}
    assert tune("SASRec", "toy", trials=6, space=space, out="search", **QUICK)["n_heads"] == 2
    assert set(trials().query("params_n_heads == 3").state) == {"FAIL"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"wavelet_depth": [1, 7]}, "wavelet_depth = 7"),
        ({"wavelt": ["haar"]}, "Did you mean wavelet"),
        ({"learning_rate": {"low": 0, "high": 1, "log": True}}, "learning_rate: expected low"),
        ({"learning_rate": 0.1}, "learning_rate = 0.1: expected"),
        ({"exclude_history": [True, False]}, "cannot be searched"),
        ({"epochs": [1, 2]}, "Nothing is left to search"),
    ],
)
def test_a_bad_space_stops_before_any_trial(toy, space, message):
    with pytest.raises(InputError, match=message):
        tune("WPGRec", "toy", space=space, out="search", **QUICK)
    assert not Path("search").exists()


@pytest.mark.parametrize("path", sorted((PROPERTIES / "search").iterdir()), ids=lambda p: p.name)
def test_shipped_spaces_are_valid(path):
    model = {"paper": "WPGRec", "default": "BPR"}.get(path.stem, path.stem)
    for key, entry in read_space(path.stem, configure(model, "toy", {})).items():
        for value in extremes(entry):
            assert configure(model, "toy", {key: value})[key] == value
