"""Files of the shapes that RecBole's users publish, each with the model that it was written for."""

from pathlib import Path

import pytest
from recbole.model.abstract_recommender import SequentialRecommender
from support import sequences
from torch import nn

from recbole_wpgrec import InputError, compare, run

SHORT = {"epochs": 1, "show_progress": False}

OWN_MODEL = """
gpu_id: '0'
log_wandb: False
model: Averaging
dataset: elsewhere
seed: 2020
width: 8
drop_rate: 1e-1
loss_type: 'CE'
train_neg_sample_args: ~
MAX_ITEM_LIST_LENGTH: 5
load_col:
    inter: [user_id, item_id, timestamp]
user_inter_num_interval: "[5,inf)"
normalize_all: ~
metrics: ['HIT', 'MRR']
topk: 5
valid_metric: mrr@5
notes_folder: ./notes/
"""
EARLIER_VERSION = """
field_separator: "\\t"
POSITION_FIELD: position_id
min_user_inter_num: 5
training_neg_sample_num: 0
neg_sampling: ~
eval_setting: TO_LS,full
weight_decay: 0
embedding_size: 8
hidden_size: 8
MAX_ITEM_LIST_LENGTH: 5
checkpoint_dir: weights
save_dataloaders: True
device: cuda
"""
SAMPLED = """
eval_args:
  split: {'RS': [0.8, 0.1, 0.1]}
  mode: uni100
eval_batch_size: 4096000
val_interval: {rating: "[2,inf)"}
load_col: {inter: [user_id, item_id, rating]}
reg_weight: 1e-4
"""
PRE_SPLIT = """
USER_ID_FIELD: session_id
benchmark_filename: [train, valid, test]
alias_of_item_id: [item_id_list]
load_col:
  inter: [session_id, item_id_list, item_id]
eval_args:
  order: TO
  split: {RS: [0.8, 0.1, 0.1]}
neg_sampling: ~
metrics: [Recall, MRR]
valid_metric: MRR@20
"""


class Averaging(SequentialRecommender):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.items = nn.Embedding(self.n_items, config["width"], padding_idx=0)
        self.dropout = nn.Dropout(config["drop_rate"])

    def calculate_loss(self, batch):
        return nn.functional.cross_entropy(self.full_sort_predict(batch), batch[self.ITEM_ID])

    def full_sort_predict(self, batch):
        return self.dropout(self.items(batch[self.ITEM_SEQ])).mean(1) @ self.items.weight.T


def saved(text, name="published.yaml"):
    Path(name).write_text(text)
    return name


def test_a_file_for_a_model_of_ones_own(toy, caplog):
    result = run(Averaging, "toy", config_files=saved(OWN_MODEL), **SHORT)
    assert (result["seed"], result["config"]["drop_rate"]) == (2020, 0.1)
    assert "mrr@5" in result["test"]
    assert "notes_folder may have no effect" in caplog.text
    with pytest.raises(InputError, match="Did you mean learning_rate"):
        run(Averaging, "toy", config_files=saved(OWN_MODEL + "learning_rat: 1"), **SHORT)


def test_each_key_that_does_not_apply_is_named_in_the_log(toy, caplog):
    result = run("SASRec", "toy", config_files=saved(EARLIER_VERSION), **SHORT)
    passed_over = {message.split()[0] for message in caplog.messages}
    assert passed_over >= {
        *("min_user_inter_num", "training_neg_sample_num", "neg_sampling", "eval_setting"),
        *("embedding_size", "checkpoint_dir", "save_dataloaders", "device"),
    }
    assert result["test"] == run("SASRec", "toy", config_dict=result["config"])["test"]
    forked = saved(EARLIER_VERSION + "log_root: ./log")
    assert run("SASRec", "toy", config_files=forked, **SHORT)["test"] == result["test"]
    assert "log_root has no effect on SASRec" in caplog.text
    with pytest.raises(InputError, match="Did you mean hidden_size"):
        run("SASRec", "toy", config_files=saved(EARLIER_VERSION + "hiden_size: 8"), **SHORT)


def test_a_protocol_that_differs_from_the_files_is_announced(toy, caplog):
    result = run("LightGCN", "toy", config_files=saved(SAMPLED), **SHORT)
    assert "asks for mode uni100, but the whole catalogue is ranked" in caplog.text
    assert "TO applies, where RecBole would take RO" in caplog.text
    assert "full ranking" in result["protocol"]


def test_a_file_for_pre_split_sessions(toy):
    for part, end in (("train", -3), ("valid", -2), ("test", -1)):
        rows = [f"{part}{u}\t{' '.join(x[:end])}\t{x[end]}\n" for u, x in sequences(toy).items()]
        header = "session_id:token\titem_id_list:token_seq\titem_id:token\n"
        saved(header + "".join(rows), f"dataset/toy/toy.{part}.inter")
    result = run("CORE", "toy", config_files=saved(PRE_SPLIT), MAX_ITEM_LIST_LENGTH=5, **SHORT)
    assert result["test"]["recall@20"] > 0


def test_published_files_in_a_comparison(toy):
    entries = [
        {"model": Averaging, "config_files": saved(OWN_MODEL, "own.yaml")},
        {"model": "SASRec", "config_files": saved(EARLIER_VERSION, "earlier.yaml")},
    ]
    shared = SHORT | {"user_inter_num_interval": "[5,inf)"}
    compare(models=entries, datasets="toy", seeds=[1], out="out", **shared)
    assert len(list(Path("out").glob("toy/*/seed-1/result.json"))) == 2
