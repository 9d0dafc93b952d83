"""The examples of docs/extending.md, and what a subclass may rely on."""

import re
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import QUICK, assemble, read_lists
from torch.testing import assert_close

from recbole_wpgrec import InputError, Recommender, WPGRec, WPGRecPlus, run

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"
SMALL = QUICK | {"embedding_size": 8, "graph_folds": 2}


def test_the_examples_train_and_load_as_they_were_saved(toy):
    trained = {}

    def small_run(model, _, out, **settings):
        run(model, "toy", out=out, **(SMALL if issubclass(model, WPGRec) else QUICK), **settings)
        trained[out] = model

    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    exec(re.sub(r"(?m)^run\(", "small_run(", code), {"__name__": "mine", "small_run": small_run})
    assert trained.pop("mean")
    assert len(trained) == 5

    run("WPGRec", "toy", out="stock", **SMALL)
    for out, model in trained.items():
        expected = read_lists(out).sort_values(["user_id", "rank"], ignore_index=True)
        found = Recommender.load(out, model=model).recommend(k=20)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
        assert not read_lists(out).item_id.equals(read_lists("stock").item_id)
        with pytest.raises(InputError, match=model.__name__):
            Recommender.load(out)
    assert Recommender.load("learned", trained["learned"]).scorer.network.filter_bank().shape == (
        3,
        5,
    )


@pytest.mark.parametrize("parent", [WPGRec, WPGRecPlus])
def test_an_overridden_loss_sees_each_row_once_and_changes_no_number(toy, parent):
    batches = []

    class Watchful(parent):
        def calculate_loss(self, interaction):
            batches.append(interaction)
            return super().calculate_loss(interaction)

    for model, out in ((parent, "parent"), (Watchful, "child")):
        run(model, "toy", out=out, **SMALL)
    assert read_lists("child").equals(read_lists("parent"))

    trainer, train_data, *_ = assemble(Watchful, **SMALL)
    batches.clear()
    trainer._train_epoch(train_data, 1)
    assert sorted(rows_of(*batches)) == sorted(rows_of(train_data._dataset[:]))


def rows_of(*batches):
    fields = "user_id", "item_length", "item_id_list", "item_id"
    return [row for b in batches for row in zip(*(b[f].tolist() for f in fields), strict=True)]


@pytest.mark.parametrize("shuffle", [False, True])
def test_shuffle_decides_the_order_of_the_rows(toy, shuffle):
    trainer, train_data, *_ = assemble(shuffle=shuffle, use_graph=False)
    batches = []

    def loss(batch):
        batches.append(batch)
        return trainer.model.calculate_loss(batch)

    trainer._train_epoch(train_data, 0, loss)
    assert (rows_of(*batches) == rows_of(train_data._dataset[:])) != shuffle


def test_a_window_that_was_changed_by_hand_is_read(toy):
    trainer, train_data, *_ = assemble(softmax_precision="float32")
    model = trainer.model.eval()
    batch = train_data._dataset[torch.randperm(len(train_data._dataset))[:50]]
    before = model(batch)
    batch["item_id_list"][7, 0] = batch["item_id_list"][7, 0] % 60 + 1
    after, others = model(batch), torch.arange(50) != 7
    assert_close(after[others], before[others])
    assert not after[7].allclose(before[7], atol=1e-3)
