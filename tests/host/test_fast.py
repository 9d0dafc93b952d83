"""Fast training gives RecBole's loss and gradients, and a model gets only what is exact for it."""

import copy
import logging
import random

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.sequential_recommender import GRU4Rec, SASRec
from recbole.trainer import Trainer
from support import DAY, assemble, random_log, write_dataset
from torch import nn

from recbole_wpgrec.host.assembly import merge_settings
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.fast import choose_method
from recbole_wpgrec.host.fast.grouping import group_by_length
from recbole_wpgrec.host.fast.layers import faster_layers
from recbole_wpgrec.host.fast.passes import CARRIER, SharedBatches, assign_passes, shared_batch
from recbole_wpgrec.host.fast.softmax import FusedSoftmax
from recbole_wpgrec.host.training import train_epochs
from recbole_wpgrec.host.windows import HISTORY_END, HISTORY_START

EXACT = {"MAX_ITEM_LIST_LENGTH": 16, "softmax_precision": "float32"}  # every history fits
BPR = {"loss_type": "BPR", "train_neg_sample_args": {"distribution": "uniform", "sample_num": 2}}
TIME = merge_settings("time")


def without_dropout(model):
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    return model


def taken(method):
    shortcuts = method.training
    names = {"one pass": "shared_fields", "no padding": "encoder", "softmax": "softmax"}
    return {name for name, field in names.items() if getattr(shortcuts, field, None)}


def assert_same_step(trainer, loader, method):
    """All training rows as one batch: ours against the batch that RecBole's loader makes."""
    model, rows = without_dropout(trainer.model).train(), np.arange(len(loader._dataset))

    def step(make_batch, loss_of):
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        loss = loss_of(make_batch())
        return loss, torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)

    def our_batch():
        if not method.training.shared_fields:
            return loader.collate_fn(rows)
        return shared_batch(loader, rows, assign_passes(loader._dataset.inter_feat, None))

    expected = step(lambda: loader.collate_fn(rows), model.calculate_loss)
    with faster_layers(model):
        found = step(our_batch, lambda batch: method.training.loss(model, batch)[0])
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-6)


class OwnMethod(GRU4Rec):
    """Picks its step outside `forward`, and adds a term to the loss."""

    def encode(self, items, lengths):
        return self.gather_indexes(self.item_embedding(items).cumsum(1).tanh(), lengths - 1)

    def calculate_loss(self, batch):
        users = self.encode(batch[self.ITEM_SEQ], lengths=batch[self.ITEM_SEQ_LEN])
        loss = nn.functional.cross_entropy(
            users @ self.item_embedding.weight.T, batch[self.POS_ITEM_ID], label_smoothing=0.1
        )
        return loss + users.square().mean()


class EveryStep(GRU4Rec):
    def forward(self, items):
        return self.dense(self.gru_layers(self.item_embedding(items))[0])

    def calculate_loss(self, batch):
        users = self.gather_indexes(self(batch[self.ITEM_SEQ]), batch[self.ITEM_SEQ_LEN] - 1)
        return self.loss_fct(users @ self.item_embedding.weight.T, batch[self.POS_ITEM_ID])


class Augmented(SASRec):
    """Also encodes windows of its own making, which are no prefixes of one another."""

    def calculate_loss(self, batch):
        items, lengths = batch[self.ITEM_SEQ], batch[self.ITEM_SEQ_LEN]
        altered = items.scatter(1, lengths[:, None] - 1, 1)
        return super().calculate_loss(batch) + self(altered, lengths)[:, 0].mean()


class Bidirectional(SASRec):
    def get_attention_mask(self, items):
        return super().get_attention_mask(items, bidirectional=True)


class AheadInTraining(SASRec):
    def get_attention_mask(self, items):
        return super().get_attention_mask(items, bidirectional=self.training)


class AheadOnceTrained(GRU4Rec):
    """Its view of later steps is closed at first, twice over, so it has no gradient yet."""

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.gates = nn.Parameter(torch.zeros(2))

    def forward(self, items, lengths):
        x = self.item_embedding(items) * (items > 0)[..., None]
        return self.gather_indexes(x + self.gates.prod() * x.sum(1, keepdim=True), lengths - 1)


class Normalised(GRU4Rec):
    """Its batch statistics take in all steps, and its buffers and counter change at each call."""

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.norm, self.calls = nn.BatchNorm1d(self.embedding_size), 0

    def forward(self, items, lengths):
        self.calls += 1
        return self.gather_indexes(self.norm(self.item_embedding(items).mT).mT, lengths - 1)


class InBatchNegatives(GRU4Rec):
    """A batch of few users would give it other negatives."""

    def calculate_loss(self, batch):
        users = self(batch[self.ITEM_SEQ], batch[self.ITEM_SEQ_LEN])
        scores = users @ self.item_embedding(batch[self.POS_ITEM_ID]).T
        return self.loss_fct(scores, torch.arange(len(users)))


ALL = {"one pass", "no padding", "softmax"}


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("SASRec", {}, ALL),
        ("GRU4Rec", {"num_layers": 2}, ALL),
        ("SASRec", BPR, {"one pass", "no padding"}),
        ("SASRec", {"transform": "inverse_itemseq"}, {"no padding", "softmax"}),
        ("GRU4Rec", TIME, ALL),
        ("BSARec", {}, {"softmax"}),
        ("BERT4Rec", {}, {"no padding"}),
        (OwnMethod, {}, ALL),
        (EveryStep, {}, ALL),
        (Augmented, {}, ALL),
        (InBatchNegatives, {}, {"no padding"}),
        # These look ahead.
        (Bidirectional, {}, {"no padding", "softmax"}),
        (AheadInTraining, {}, {"no padding", "softmax"}),
        (AheadOnceTrained, {}, {"no padding", "softmax"}),
        (Normalised, {}, {"softmax"}),
    ],
)
def test_a_model_gets_what_is_exact_for_it(model, settings, expected):
    log = random_log()
    write_dataset(log.assign(timestamp=log.timestamp // (3 * DAY) * 3 * DAY))  # larger visits
    trainer, loader, *_ = assemble(model, **EXACT, **settings)
    method = choose_method(trainer, loader)
    assert taken(method) == expected
    assert_same_step(trainer, loader, method)


def test_item_features_share_a_pass(toy):
    path = write_dataset(toy).with_suffix(".item")
    items = pd.DataFrame({"item_id:token": toy.item_id.unique()})
    items["class:token_seq"] = [f"a{n % 3} b{n % 5}" for n in range(len(items))]
    items.to_csv(path, sep="\t", index=False)
    columns = {"inter": ["user_id", "item_id", "timestamp"], "item": ["item_id", "class"]}
    trainer, loader, *_ = assemble("SASRecF", load_col=columns, **EXACT)
    method = choose_method(trainer, loader)
    assert taken(method) == ALL
    assert_same_step(trainer, loader, method)


def test_the_check_disturbs_nothing(toy):
    trainer, loader, *_ = assemble(Normalised, **BPR)
    model = trainer.model.eval()

    def state():
        generators = (torch.get_rng_state(), loader.generator.get_state())
        numbers = (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
        return copy.deepcopy((model.state_dict(), generators)), (numbers, set(vars(model)))

    tensors, rest = state()
    choose_method(trainer, loader)
    torch.testing.assert_close(state()[0], tensors, rtol=0, atol=0)
    assert state()[1] == rest
    assert (model.calls, model.training, model.norm.weight.grad) == (0, False, None)


@pytest.mark.parametrize("visit", [1, 3])
@pytest.mark.parametrize("window", [1, 4, 8])
def test_each_row_comes_once_and_sees_the_end_of_its_own_history(toy, window, visit):
    _, loader, *_ = assemble("GRU4Rec", MAX_ITEM_LIST_LENGTH=window)
    log = loader._dataset.inter_feat
    log[HISTORY_END] -= (log[HISTORY_END] - log[HISTORY_START] - 1) % visit  # shared histories
    seen, passes = [], 0
    for batch in SharedBatches(loader, seed=1):
        assert len(batch) <= 64
        passes += len(batch[CARRIER].unique())
        for row, carrier in enumerate(batch[CARRIER]):
            start, end, length = (
                int(batch[field][row]) for field in (HISTORY_START, HISTORY_END, "item_length")
            )
            items = log.sources["item_id_list"][end - length : end].tolist()
            assert batch["item_id_list"][row].tolist() == items + [0] * (window - length)
            assert batch["item_id_list"][carrier, :length].tolist() == items
            assert length == end - start if end - start <= window else length >= max(window // 4, 1)
            seen.append((end, int(batch["item_id"][row])))
    assert sorted(seen) == sorted(
        zip(log[HISTORY_END].tolist(), log["item_id"].tolist(), strict=True)
    )
    assert window == 1 or passes < len(seen) / 2


def test_groups_save_padding_and_keep_to_their_limit():
    groups = group_by_length(np.array([9, 1, 2, 9, 1, 9, 8]), overhead=2, limit=20)
    assert [group.tolist() for group in groups] == [[1, 4, 2], [6, 0], [3, 5]]


def test_scores_that_are_changed_or_weighted_are_not_fused():
    users, items, targets = torch.randn(4, 3), torch.randn(5, 3), torch.tensor([1, 0, 2, 4])

    def losses():
        scaled = users @ items.T
        scaled /= 0.5
        options = ({"ignore_index": 0}, {"reduction": "sum"}, {"weight": torch.arange(5.0)})
        return [
            nn.functional.cross_entropy(scaled, targets),
            *(nn.functional.cross_entropy(users @ items.T, targets, **each) for each in options),
        ]

    with FusedSoftmax(5, "float32") as softmax:
        found = losses()
    torch.testing.assert_close(found, losses())
    assert not softmax.used


def test_validation_without_padding_gives_the_same_lists(toy):
    trainer, loader, valid, _ = assemble("SASRec", MAX_ITEM_LIST_LENGTH=30)
    method, widths = choose_method(trainer, loader), []
    expected = rank(trainer.model, valid)
    trainer.model.dropout.register_forward_hook(lambda _, __, x: widths.append(x.shape[1]))
    with method.validating():
        found = rank(trainer.model, valid)
    assert max(widths) <= 14
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6)


def test_fast_training_off_is_recboles_epoch_bit_for_bit(toy):
    def weights(train):
        trainer, loader, *_ = assemble("SASRec", fast_training=False)
        train(trainer, loader)
        return trainer.model.state_dict()

    ours = weights(lambda trainer, loader: choose_method(trainer, loader).train_epoch(0, 0, False))
    stock = weights(lambda trainer, loader: trainer._train_epoch(loader, 0))
    torch.testing.assert_close(ours, stock, rtol=0, atol=0)


def test_a_trainers_own_epoch_is_kept(toy, caplog):
    class OwnTrainer(Trainer):
        def _train_epoch(self, train_data, epoch_idx, show_progress=False):
            return 7.0 * (train_data is loader)

    trainer, loader, *_ = assemble("SASRec")
    trainer.__class__ = OwnTrainer
    with caplog.at_level(logging.INFO):
        assert [epoch.loss for epoch in train_epochs(trainer, loader, None, False)] == [7, 7]
    assert "OwnTrainer has its own epoch" in caplog.text


def test_batches_of_ones_own_are_kept(toy):
    trainer, loader, *_ = assemble("GRU4Rec", epochs=1)
    list(train_epochs(trainer, [next(iter(loader))], None, False))
    assert trainer.optimizer.state_dict()["state"][0]["step"] == 1


HARD_NEGATIVES = {"distribution": "uniform", "sample_num": 2, "dynamic": True, "candidate_num": 2}


@pytest.mark.parametrize(
    "settings", [{"enable_amp": True}, BPR | {"train_neg_sample_args": HARD_NEGATIVES}]
)
def test_recboles_fit_learns_in_one_pass_and_leaves_the_model_as_it_was(caplog, settings):
    write_dataset(random_log(users=150))
    trainer, loader, valid, _ = assemble("GRU4Rec", epochs=3, learning_rate=0.01, **settings)
    attributes = set(vars(trainer.model))
    with caplog.at_level(logging.INFO):
        _, best = trainer.fit(loader, valid, saved=False)
    assert "all prefixes of a window in one pass" in caplog.text
    assert best["hit@10"] > 0.8  # by chance, 0.2
    assert set(vars(trainer.model)) == attributes
    assert type(trainer.model.gru_layers) is nn.GRU
