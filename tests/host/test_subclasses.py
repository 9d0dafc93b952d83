"""A user's classes: what they inherit, what they declare, and the trainers that they bring."""

from pathlib import Path
from typing import ClassVar

import pytest
import recbole.trainer
from recbole.config import Config
from recbole.model.general_recommender.bpr import BPR
from recbole.trainer import Trainer
from recbole.utils import ModelType, get_model, get_trainer
from support import QUICK
from torch import nn

from recbole_wpgrec import InputError, WPGRec, WPGRecPlus, run
from recbole_wpgrec.config import Count
from recbole_wpgrec.host.assembly import configure, require_known_keys
from recbole_wpgrec.models.trainer import WPGRecTrainer

SMALL = QUICK | {"embedding_size": 8}


class Same(WPGRec):
    pass


class OwnSettings(WPGRec.settings_class):
    experts: Count = 3
    embedding_size: Count = 10


class Declaring(WPGRec):
    settings_class = OwnSettings
    defaults: ClassVar = {"MAX_ITEM_LIST_LENGTH": 5, "flavour": "plain"}


class Layer(nn.Dropout):
    def __init__(self, options):
        super().__init__(options["layer_dropout"] or 0)


class Layered(BPR):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.layer, self.options = Layer(config), config

    def calculate_loss(self, interaction):
        return super().calculate_loss(interaction) * (self.options["loss_scale"] or 1)


@pytest.mark.parametrize("parent", [WPGRec, WPGRecPlus])
def test_a_subclass_inherits_the_settings_of_its_parent(parent):
    inherited = configure(type("Child", (parent,), {}), "lastfm", {}).resolved
    assert inherited == configure(parent, "lastfm", {}).resolved
    assert (inherited["MAX_ITEM_LIST_LENGTH"] == 50) == (parent is WPGRecPlus)  # else tuned


def test_declared_defaults_win_over_tuned_ones_and_lose_to_given_ones():
    child = type("Child", (Declaring,), {"defaults": {"experts": 4}})
    keys = ("experts", "embedding_size", "MAX_ITEM_LIST_LENGTH", "flavour")
    assert [configure(Declaring, "lastfm", {})[key] for key in keys] == [3, 10, 5, "plain"]
    config = Config(child, "lastfm", config_dict={"flavour": "mint"})
    assert [config[key] for key in keys] == [4, 10, 5, "mint"]
    with pytest.raises(InputError, match="experts = 0"):
        configure(Declaring, "lastfm", {"experts": 0})


def test_recboles_entry_points_know_a_subclass(toy, quick_start):
    assert get_trainer(ModelType.SEQUENTIAL, "Same") is WPGRecTrainer
    result = quick_start.run_recbole(Same, "toy", config_dict=dict(SMALL))
    assert result["test_result"] == run(WPGRec, "toy", **SMALL)["test"]
    [checkpoint] = Path("saved").iterdir()
    assert type(quick_start.load_data_and_model(checkpoint)[1]) is Same
    with pytest.raises(InputError, match="Did you mean wavelet_depth"):
        quick_start.run_recbole(Same, "toy", config_dict=SMALL | {"wavelet_dept": 1})


def test_a_class_is_not_mistaken_for_its_namesake():
    namesake = type("BPR", (BPR,), {})
    assert get_model(Config(namesake, "toy")["model"]) is namesake
    assert get_model(Config("BPR", "toy")["model"]) is BPR


def test_keys_that_only_a_layer_or_the_loss_reads_are_accepted(toy):
    plain = run(Layered, "toy", **QUICK)["curve"][0]["loss"]
    assert run(Layered, "toy", layer_dropout=0.5, **QUICK)["curve"][0]["loss"] == plain
    scaled = run(Layered, "toy", loss_scale=2, **QUICK)["curve"][0]["loss"]
    assert scaled == pytest.approx(2 * plain, rel=1e-3)


def test_keys_that_nothing_reads_are_refused_before_training(toy, monkeypatch):
    monkeypatch.delattr("torch.optim.Adam.step")
    settings = QUICK | {"layer_dropuot": 0.5, "colour": "red", "loss_scale": 2}
    with pytest.raises(InputError, match=r"Did you mean layer_dropout\? colour is not"):
        run(Layered, "toy", **settings)
    with pytest.raises(InputError) as caught:
        require_known_keys(configure(Layered, "toy", settings))
    assert caught.value.keys == ["layer_dropuot", "colour"]


@pytest.mark.parametrize("named_by", ["attribute", "RecBole"])
def test_a_users_trainer_is_honoured(toy, quick_start, monkeypatch, named_by):
    epochs = []

    class Counting(WPGRecTrainer):
        def _train_epoch(self, train_data, epoch_idx, **options):
            epochs.append(epoch_idx)
            return super()._train_epoch(train_data, epoch_idx, **options)

    model = type("Mine", (WPGRec,), {"trainer_class": Counting} if named_by == "attribute" else {})
    if named_by == "RecBole":
        monkeypatch.setattr(recbole.trainer, "MineTrainer", Counting, raising=False)
    run(model, "toy", **SMALL)
    quick_start.run_recbole(model, "toy", config_dict=dict(SMALL), saved=False)
    assert epochs == [0, 1, 0, 1]


def test_a_trainers_own_fit_runs_in_our_commands(toy):
    class Faster(Trainer):
        def fit(self, *args, **kwargs):
            self.optimizer.param_groups[0]["lr"] = 0.3
            return super().fit(*args, **kwargs)

    model = type("Mine", (BPR,), {"trainer_class": Faster})
    settings = QUICK | {"epochs": 30, "stopping_step": 2}
    own, expected = run(model, "toy", **settings), run(BPR, "toy", learning_rate=0.3, **settings)
    for key in ("test", "valid", "epochs", "best_epoch", "stopped_by"):
        assert own[key] == expected[key]
    assert own["best_epoch"] < own["epochs"]
    assert [path.name for path in Path().iterdir()] == ["dataset"]
    with pytest.raises(InputError, match="time_limit"):
        run(model, "toy", time_limit=1)
