import json
import math
import re
from pathlib import Path

import pytest
from support import QUICK, assemble, read_lists, sequences, write_dataset

from recbole_wpgrec import InputError, SavedModel, run
from recbole_wpgrec.experiments.progress import Progress


def test_metrics_equal_a_recomputation_from_the_lists(toy):
    returned = run("WPGRec", "toy", out="run", **QUICK)
    result, lists = json.loads(Path("run/result.json").read_text()), read_lists("run")
    assert result == returned
    assert list(lists) == ["user_id", "rank", "item_id", "score"]
    assert lists["rank"].tolist() == [*range(1, 21)] * 40
    assert lists.groupby("user_id").score.is_monotonic_decreasing.all()

    targets = {user: items[-1] for user, items in sequences(toy).items()}
    ranks = lists["rank"][lists.item_id == lists.user_id.map(targets)]
    for k in (10, 20):
        assert result["test"][f"hit@{k}"] == pytest.approx(sum(ranks <= k) / 40, abs=1e-12)
        ndcg = sum(1 / math.log2(rank + 1) for rank in ranks if rank <= k) / 40
        assert result["test"][f"ndcg@{k}"] == pytest.approx(ndcg, abs=1e-12)


def test_training_learns_and_reports_its_best_epoch(toy):
    settings = QUICK | {"epochs": 60, "stopping_step": 3}
    result = run("WPGRec", "toy", **settings)
    curve = [epoch["valid"]["ndcg@10"] for epoch in result["curve"]]
    assert result["best_epoch"] == curve.index(max(curve)) + 1 == result["epochs"] - 3
    assert result["converged"]
    assert result["test"]["ndcg@10"] > 3 * run("Pop", "toy", **QUICK)["test"]["ndcg@10"]
    assert (
        run("WPGRec", "toy", **settings | {"epochs": result["best_epoch"]})["test"]
        == result["test"]
    )
    assert [path.name for path in Path().iterdir()] == ["dataset"]


def test_a_single_user_trains_on_an_empty_graph(toy):
    write_dataset(toy[toy.user_id == "u0"])
    settings = QUICK | {"epochs": 8, "exclude_history": False}
    curve = run("WPGRec", "toy", out="run", dropout_prob=0.0, **settings)["curve"]
    assert 0 < curve[-1]["loss"] < curve[0]["loss"]
    lists = read_lists("run")
    assert sorted(lists.item_id) == sorted(sequences(toy)["u0"])
    assert lists.score.nunique() == len(lists) > 5


def test_the_same_seed_gives_the_same_numbers(toy):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        run("WPGRec", "toy", out=out, seed=seed, **QUICK)
    assert read_lists("a").equals(read_lists("b"))
    assert not read_lists("a").equals(read_lists("c"))


def test_the_resolved_configuration_repeats_the_run(toy):
    first = run("WPGRec", "toy", wavelet="coif1", **QUICK)
    second = run("WPGRec", "toy", config_dict=first["config"])
    assert (first["test"], first["run_id"]) == (second["test"], second["run_id"])


def test_the_test_figures_can_stay_unseen(toy):
    assert run("WPGRec", "toy", out="run", evaluate_test=False, **QUICK)["test"] is None
    assert {path.name for path in Path("run").iterdir()} == {"result.json", "model.safetensors"}


@pytest.mark.parametrize("model", ["WPGRec", "WPGRecPlus", "BERT4Rec", "LightGCN"])
@pytest.mark.parametrize("interrupted_after", [2, 4])
def test_a_resumed_run_ends_like_an_unbroken_one(toy, monkeypatch, model, interrupted_after):
    settings = QUICK | {"epochs": 4}
    unbroken = run(model, "toy", out="a", **settings)
    save = Progress.save

    def save_and_stop(progress, *arguments):
        save(progress, *arguments)
        if len(progress.curve) == interrupted_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        run(model, "toy", out="b", **settings)
    with pytest.raises(InputError, match="another configuration"):
        run(model, "toy", out="b", resume=True, seed=1, **settings)
    resumed = run(model, "toy", out="b", resume=True, **settings)
    assert [e["loss"] for e in resumed["curve"]] == [e["loss"] for e in unbroken["curve"]]
    assert read_lists("a").equals(read_lists("b"))


def test_a_finished_run_is_not_overwritten_unasked(toy):
    first = run("Pop", "toy", out="run", **QUICK)
    with pytest.raises(InputError, match="holds a run"):
        run("EASE", "toy", out="run", **QUICK)
    assert run("Pop", "toy", out="run", resume=True, **QUICK) == first
    assert run("EASE", "toy", out="run", overwrite=True, **QUICK)["model"] == "EASE"


@pytest.mark.parametrize("model", ["WPGRec", "SASRec"])
def test_the_time_limit_ends_an_epoch_between_steps(toy, model):
    result = run(model, "toy", time_limit=1e-6, **QUICK)
    assert (result["epochs"], result["stopped_by"], result["converged"]) == (1, "time_limit", False)
    assert result["curve"][0]["loss"] is None


def test_a_damaged_or_newer_model_is_refused(toy):
    run("Pop", "toy", out="run", **QUICK)
    path = Path("run/model.safetensors")
    content = path.read_bytes()
    path.write_bytes(content[:-10])
    with pytest.raises(InputError, match="truncated"):
        SavedModel.load("run")
    path.write_bytes(re.sub(rb'"format_version":"\d"', b'"format_version":"9"', content))
    with pytest.raises(InputError, match="has format 9"):
        SavedModel.load("run")


def test_an_optimisers_state_resumes_however_its_weights_were_grouped(toy):
    trainer, train_data, *_ = assemble(embedding_decay=0.5)
    trainer._train_epoch(train_data, 0)
    saved = trainer.optimizer.state_dict()
    saved["param_groups"] = [{"params": [0]}, {"params": [*saved["state"]][1:]}]

    resumed = assemble(embedding_decay=0.5)[0]
    resumed.optimizer.load_state_dict(saved)
    found = {
        name: (group["lr"], group["weight_decay"], resumed.optimizer.state[weight]["exp_avg"])
        for name, weight in resumed.model.network.named_parameters()
        for group in resumed.optimizer.param_groups
        if any(weight is member for member in group["params"])
    }
    assert found["embeddings.weight"][:2] == (0.005, 0.5)
    assert found["boundary.weight"][:2] == (0.005, 1e-4)
    assert found["fusion.weight"][:2] == found["propagation.theta"][:2] == (0.0005, 1e-4)
    for name, weight in trainer.model.network.named_parameters():
        assert found[name][2].equal(trainer.optimizer.state[weight]["exp_avg"])
