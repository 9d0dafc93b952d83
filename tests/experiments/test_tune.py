from pathlib import Path

import pandas as pd
import pytest
import torch
from support import QUICK, write_dataset

from recbole_wpgrec import InputError, run, tune
from recbole_wpgrec.data.split import TEST, VALID
from recbole_wpgrec.experiments import tune as tuning
from recbole_wpgrec.experiments.space import extremes, read_space
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host import assembly
from recbole_wpgrec.host.assembly import configure
from recbole_wpgrec.host.loaders import RankingLoader


def interrupt(*_):
    raise KeyboardInterrupt


def trials(out="search"):
    return pd.read_csv(Path(out, "trials.csv"))


@pytest.mark.parametrize("model", ["WPGRec", "EASE"])
def test_run_accepts_best_yaml_and_repeats_its_score(toy, model):
    tune(model, "toy", trials=3, out="search", **QUICK)
    result = run(config_files="search/best.yaml")
    assert (result["model"], result["dataset"]) == (model, "toy")
    assert result["valid"]["ndcg@10"] == pytest.approx(trials().value.max())
    assert result["test"]


def test_a_search_never_ranks_the_test_targets(toy, monkeypatch):
    inputs, parts = RankingLoader.inputs, set()
    monkeypatch.setattr(
        RankingLoader, "inputs", lambda self, rows: parts.add(self.part) or inputs(self, rows)
    )
    tune("ItemKNN", "toy", trials=2, out="a", refit=True, **QUICK)
    assert parts == {VALID}
    run("ItemKNN", "toy", **QUICK)
    assert parts == {VALID, TEST}  # so the watch would have seen it


def test_the_test_targets_change_no_trial(toy):
    tune("ItemKNN", "toy", trials=3, out="a", **QUICK)
    toy.loc[toy.groupby("user_id").timestamp.idxmax(), "item_id"] = "i1"
    write_dataset(toy)
    tune("ItemKNN", "toy", trials=3, out="b", **QUICK)
    assert trials("a").equals(trials("b"))


def test_a_search_continues_after_an_interruption(toy, monkeypatch):
    tune("EASE", "toy", trials=2, out="search", **QUICK)
    before = trials()
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "select", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tune("EASE", "toy", trials=4, out="search", **QUICK)
    tune("EASE", "toy", trials=4, out="search", **QUICK)
    complete = trials().query("state == 'COMPLETE'")
    assert complete[:2].equals(before)
    assert complete.params_reg_weight.nunique() == len(complete) == 4
    assert complete.params_reg_weight[0] == 250  # the default goes first

    with pytest.raises(InputError, match="other settings or data"):
        tune("EASE", "toy", trials=5, out="search", seed=1, **QUICK)
    assert tune("EASE", "toy", trials=1, out="search", seed=1, overwrite=True, **QUICK)["seed"] == 1
    assert len(trials()) == 1


def test_an_interrupted_first_guess_is_tried_again(toy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "select", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tune("EASE", "toy", trials=1, out="search", **QUICK)
    assert tune("EASE", "toy", trials=1, out="search", **QUICK)["reg_weight"] == 250


@pytest.mark.parametrize("rest", ["", '{"op_code":0}\n'])
def test_a_search_survives_a_torn_journal_and_a_stale_lock(toy, rest):
    tune("EASE", "toy", trials=1, out="search", **QUICK)
    with Path("search/study.journal").open("a") as journal:
        journal.write('{"op_code":4,"wor' + rest)
    Path("search/study.journal.lock").symlink_to("search/study.journal")
    tune("EASE", "toy", trials=2, out="search", **QUICK)
    assert trials().state.tolist() == ["COMPLETE"] * 2


def test_a_trial_that_runs_out_of_memory_fails_alone(toy, monkeypatch):
    select, errors = tuning.select, [torch.OutOfMemoryError("CUDA out of memory")]

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        return select(*arguments)

    monkeypatch.setattr(tuning, "select", fail_once)
    tune("EASE", "toy", trials=2, out="search", **QUICK)
    assert trials().state.tolist() == ["FAIL", "COMPLETE"]


def test_the_data_is_read_once_and_each_trial_has_its_own_window(toy, monkeypatch):
    create, reads = assembly.create_dataset, []
    monkeypatch.setattr(assembly, "create_dataset", lambda *a: reads.append(a) or create(*a))
    settings = {"epochs": 1, "show_progress": False}
    space = {"MAX_ITEM_LIST_LENGTH": {"low": 2, "high": 9}}
    tune("GRU4Rec", "toy", trials=2, space=space, out="search", **settings)
    assert len(reads) == 1
    for window, score in trials()[["params_MAX_ITEM_LIST_LENGTH", "value"]].to_numpy():
        result = run("GRU4Rec", "toy", MAX_ITEM_LIST_LENGTH=int(window), **settings)
        assert result["valid"]["ndcg@10"] == pytest.approx(score)


def test_an_explicit_space_wins_over_a_file(toy):
    Path("base.yaml").write_text("k: 7\nshrink: 2.0")
    best = tune(
        "ItemKNN", "toy", trials=1, space={"k": [3]}, config_files="base.yaml", out="search"
    )
    assert (best["k"], best["shrink"]) == (3, 2)


def test_best_yaml_pins_the_defaults_and_the_automatic_settings(toy):
    space = {"learning_rate": [0.01]}
    tune("WPGRecPlus", "toy", trials=1, space=space, out="search", **QUICK)
    pinned, result = read_yaml("search/best.yaml"), run(config_files="search/best.yaml")
    for key in read_yaml(PROPERTIES / "model" / "WPGRecPlus.yaml"):
        assert pinned[key] == result["config"][key] != "auto"
    assert result["config"]["exclude_history"]
    assert result["valid"]["ndcg@10"] == pytest.approx(trials().value[0])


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
        ({"rm_dup_inter": ["first", "last"]}, "cannot be searched"),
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
