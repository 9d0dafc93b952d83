"""Nothing that is learned or chosen may depend on what is predicted."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import DAY, QUICK, assemble, random_log, read_lists, sequences, write_dataset

from recbole_wpgrec import SavedModel, run
from recbole_wpgrec.nn.graphs import TrainingGraph


def outcome(log, model, out, **settings):
    write_dataset(log)
    result = run(model, "toy", out=out, **QUICK | settings)
    return result, SavedModel.load(out), read_lists(out)


def assert_same_training(first, second):
    (result, saved, _), (other_result, other_saved, _) = first, second
    assert saved.item_ids == other_saved.item_ids
    torch.testing.assert_close(saved.tensors, other_saved.tensors, rtol=0, atol=0)
    assert [e["valid"] for e in result["curve"]] == [e["valid"] for e in other_result["curve"]]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("WPGRec", {}),
        ("WPGRecPlus", {"softmax_samples": 10}),
        ("BSARec", {}),
        ("SASRec", {}),
        ("LightGCN", {}),
        ("BPR", {"train_neg_sample_args": {"distribution": "popularity"}}),
        ("GRU4Rec", {"loss_type": "BPR", "train_neg_sample_args": {"distribution": "popularity"}}),
        ("EASE", {}),
        ("Pop", {}),
    ],
)
def test_test_targets_change_no_weight_no_validation_figure_and_no_list(model, settings):
    log = random_log()
    changed, last = log.copy(), log.groupby("user_id").timestamp.idxmax()
    changed.loc[last, "item_id"] = np.random.default_rng(0).choice(log.item_id[last][:5], len(last))
    first, second = outcome(log, model, "a", **settings), outcome(changed, model, "b", **settings)
    assert_same_training(first, second)
    assert first[2].equals(second[2])
    assert first[0]["test"] != second[0]["test"]


@pytest.mark.parametrize(("model", "graphs"), [("WPGRec", "graph"), ("WPGRecPlus", "lags")])
def test_validation_targets_change_no_weight(model, graphs):
    log = random_log()
    changed, valid = log.copy(), log.sort_values("timestamp").groupby("user_id").nth(-2).index
    changed.loc[valid, "item_id"] = "i1"
    first, second = (
        outcome(x, model, out, eval_step=0)[1] for x, out in ((log, "a"), (changed, "b"))
    )
    for group in ("network", graphs):
        assert first.group(group)
        torch.testing.assert_close(first.group(group), second.group(group), rtol=0, atol=0)


@pytest.mark.parametrize("model", ["WPGRec", "WPGRecPlus", "LightGCN"])
def test_nothing_after_a_time_cut_reaches_training_or_the_graph(model):
    log = random_log()
    changed, late = log.copy(), log.index[log.timestamp > log.timestamp.max() - 10 * DAY]
    changed.loc[late[::3], "item_id"] = "an item from the future"
    changed.loc[late[1::3], "user_id"] = "a user from the future"
    changed.loc[late[2::3], "item_id"] = "i1"
    first, second = (
        outcome(x, model, out, config_files="days") for x, out in ((log, "a"), (changed, "b"))
    )
    assert_same_training(first, second)
    assert second[0]["dropped"]["test"] >= len(late) * 2 // 3


def test_a_training_targets_edge_does_not_reach_its_own_prediction(monkeypatch):
    """With frozen weights, changing a user's last training item changes none of their scores."""

    def training_scores(log):
        write_dataset(log)
        trainer, train_data, *_ = assemble(dropout_prob=0.0)
        for group in trainer.optimizer.param_groups:
            group["lr"] = 0
        network, histories = trainer.model.network, trainer.model.histories
        user = train_data.dataset.token2id("user_id", "u0")
        found = {}

        def spy(_, inputs):
            [prediction] = inputs
            scores = prediction.users @ prediction.candidates.T
            for end, row in zip(prediction.prefixes.ends[prediction.rows], scores, strict=True):
                if histories.owners[end] == user:
                    found[end] = row

        network.loss.register_forward_pre_hook(spy)
        trainer._train_epoch(train_data, 0)
        return torch.stack([found[end] for end in sorted(found)])

    log, changed = logs_that_differ_in_a_training_target()
    assert training_scores(log).equal(training_scores(changed))

    # The check can fail: it does if the fold stays in the graph.
    whole = TrainingGraph.tables
    monkeypatch.setattr(TrainingGraph, "tables", lambda graph, held_out: whole(graph))
    assert not training_scores(log).equal(training_scores(changed))


def test_the_correction_is_fitted_on_targets_that_the_network_has_not_seen():
    def weights_when_fitted(log):
        write_dataset(log)
        trainer, train_data, *_ = assemble("WPGRecPlus")
        trainer._train_epoch(train_data, 0)
        return trainer.model.network.state_dict()

    first, second = map(weights_when_fitted, logs_that_differ_in_a_training_target())
    changed = {name.partition(".")[0] for name in first if not first[name].equal(second[name])}
    assert changed == {"correction"}


def test_calculate_loss_keeps_each_rows_user_out_of_the_graph():
    losses = []
    for log in logs_that_differ_in_a_training_target():
        write_dataset(log)
        trainer, train_data, *_ = assemble(dropout_prob=0.0)
        dataset = train_data.dataset
        own = (dataset.inter_feat["user_id"] == dataset.token2id("user_id", "u0")).nonzero()[:, 0]
        batch = dataset[own[-1:]]
        batch["item_id"] = torch.tensor([dataset.token2id("item_id", "i1")])
        losses.append(trainer.model.calculate_loss(batch).item())
    assert losses[0] == losses[1]


def logs_that_differ_in_a_training_target():
    log = random_log()
    changed, unseen = log.copy(), min(set(log.item_id) - set(sequences(log)["u0"]))
    changed.loc[log[log.user_id == "u0"].sort_values("timestamp").index[-3], "item_id"] = unseen
    return log, changed


def test_the_order_of_the_files_rows_changes_nothing():
    log = random_log()
    outcome(log, "WPGRec", "a")
    outcome(log[::-1], "WPGRec", "b")
    assert Path("a/test_topk.csv").read_bytes() == Path("b/test_topk.csv").read_bytes()
