"""Tests on the stand-in device. test_device.py runs this file in a process of its own."""

import numpy as np
import pandas as pd
import pytest
import torch
from device import stand_in
from support import QUICK, assemble, random_log, read_lists, write_dataset

from recbole_wpgrec import Recommender, run
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.host import configuration
from recbole_wpgrec.nn import graphs

DEVICE = stand_in.install()
SMALL = QUICK | {"train_batch_size": 256, "MAX_ITEM_LIST_LENGTH": 4, "softmax_precision": "float32"}
OURS = ["WPGRec", "WPGRecPlus"]
ITEMS = pd.DataFrame({"item_id": [f"i{n}" for n in range(64)], "genre": [*"abcd"] * 16})


@pytest.fixture(autouse=True)
def choose_the_stand_in(monkeypatch):
    def choose_device(gpu_id):
        return torch.device("cpu") if gpu_id is None else DEVICE

    monkeypatch.setattr(configuration, "choose_device", choose_device)
    stand_in.launches.clear()
    stand_in.waits.clear()
    stand_in.faults.clear()


def small(model):
    return SMALL | ({"graph_folds": 2, "embedding_size": 8} if model in OURS else {})


def interrupt(monkeypatch, at_checkpoint):
    save, count = Progress.save, iter(range(1, 100))

    def save_and_stop(*arguments):
        save(*arguments)
        if next(count) == at_checkpoint:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "save", save_and_stop)
    return pytest.raises(KeyboardInterrupt)


def test_the_device_is_as_strict_as_a_gpu():
    there, here = torch.arange(3, device=DEVICE), torch.arange(3)
    for mix in (lambda: there + here, lambda: here[there], lambda: there.index_select(0, here)):
        with pytest.raises(RuntimeError, match="same device"):
            mix()
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()

    stand_in.launches.clear()
    stand_in.waits.clear()
    assert (there.view(3, 1) * 2).sum().item() == 6
    assert stand_in.launches == {"mul": 1, "sum": 1, "_local_scalar_dense": 1}
    assert stand_in.waits == {"_local_scalar_dense": 1}


@pytest.mark.parametrize("model", [*OURS, "SASRec"])
def test_a_run_resumes_and_its_model_serves_on_the_cpu(toy, monkeypatch, caplog, model):
    caplog.set_level("INFO")
    unbroken = run(model, "toy", out="a", **small(model))
    assert unbroken["device"] == "standin:0"
    assert stand_in.launches["mm"]
    with interrupt(monkeypatch, at_checkpoint=1):
        run(model, "toy", out="b", **small(model))
    resumed = run(model, "toy", out="b", resume=True, **small(model))
    assert [e["loss"] for e in resumed["curve"]] == [e["loss"] for e in unbroken["curve"]]
    assert read_lists("a").equals(read_lists("b"))

    if model == "SASRec":
        assert "in one pass, no padding, a fused softmax" in caplog.text
    else:
        listed = read_lists("a").query("rank <= 3").sort_values(["user_id", "rank"])
        served = Recommender.load("a").recommend(k=3)
        assert served.item_id.tolist() == listed.item_id.tolist()
        assert served.score.tolist() == pytest.approx(listed.score.tolist(), abs=1e-4)


def test_a_shortcut_that_does_not_fit_leaves_the_device_whole(toy, caplog):
    """CORE gives no output for each step, so one pass would ask for rows that are not there."""
    caplog.set_level("INFO")
    run("CORE", "toy", **QUICK | {"epochs": 1})
    assert not stand_in.faults
    assert "validation without padding" in caplog.text


def test_a_model_on_the_device_chooses_its_hard_negatives(toy):
    negatives = {"distribution": "uniform", "sample_num": 1, "dynamic": True, "candidate_num": 2}
    settings = SMALL | {"epochs": 1, "train_neg_sample_args": negatives}
    there, here = (run("BPR", "toy", use_gpu=gpu, **settings) for gpu in (True, False))
    assert there["curve"][0]["loss"] == pytest.approx(here["curve"][0]["loss"], rel=1e-5)


@pytest.mark.parametrize("model", OURS)
def test_a_fit_by_visit_resumes_saves_and_loads(monkeypatch, model):
    options = small(model) | {"model": model, "predict": "visit", "out": "fitted"}
    if model == "WPGRecPlus":
        options["item_features"] = ITEMS
    with interrupt(monkeypatch, at_checkpoint=3):
        Recommender.fit(random_log(), **options)
    stand_in.launches.clear()
    fitted = Recommender.fit(random_log(), resume=True, **options)
    assert stand_in.launches["mm"]
    fitted.save("copy")
    lists = fitted.recommend(k=64, exclude_history=False)
    assert ("i63" in set(lists.item_id)) == ("item_features" in options)  # it is only in the table
    for folder in ("fitted", "copy"):
        assert Recommender.load(folder).recommend(k=64, exclude_history=False).equals(lists)


@pytest.mark.parametrize("model", OURS)
def test_the_device_learns_what_the_cpu_does(toy, model):
    """A GPU takes other branches, in the softmax for one."""
    settings = small(model) | {"dropout_prob": 0.0, "user_dropout_prob": 0.0, "epochs": 1}
    there, here = (run(model, "toy", use_gpu=gpu, **settings) for gpu in (True, False))
    assert there["curve"][0]["loss"] == pytest.approx(here["curve"][0]["loss"], rel=1e-5)
    assert there["test"] == pytest.approx(here["test"], abs=0.03)


@pytest.mark.parametrize("model", OURS)
@pytest.mark.parametrize("window", [8, 200])
def test_a_step_launches_few_kernels_and_never_waits(monkeypatch, model, window):
    """The first step also makes the optimiser's state, and a few renew the graph's tables."""
    rng = np.random.default_rng(0)
    histories = [rng.permutation(300)[:length] for length in range(5, 230, 7)]
    rows = [(user, *row) for user, items in enumerate(histories) for row in enumerate(items)]
    write_dataset(pd.DataFrame(rows, columns=["user_id", "timestamp", "item_id"]))
    settings = small(model) | {"MAX_ITEM_LIST_LENGTH": window, "train_batch_size": 1024}
    settings["lag_neighbours"] = 0  # the correction is fitted between epochs, and takes long
    trainer, train_data, *_ = assemble(model, **settings)

    totals, renewing, propagate = [], set(), graphs.propagate
    monkeypatch.setattr(graphs, "propagate", lambda *a: renewing.add(len(totals)) or propagate(*a))
    trainer.optimizer.register_step_post_hook(
        lambda *_: totals.append((stand_in.launches.total(), stand_in.waits.total()))
    )
    trainer._train_epoch(train_data, 0)
    launches, waits = np.diff(totals, axis=0, prepend=0).T
    assert 100 < np.delete(launches, [0, *renewing]).max() < 300
    assert not waits[1:].any()
