"""The models that RecBole 1.2.0 gets wrong."""

import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction
from support import QUICK, assemble, write_dataset
from torch.testing import assert_close

import recbole_wpgrec


def test_ngcf_drops_out_only_in_training(toy):
    model = assemble("NGCF", message_dropout=0.5)[0].model
    assert model.eval().forward()[1].all()
    assert not model.train().forward()[1].all()


def test_gru4reckg_drops_out_only_in_training():
    settings = {"additional_feat_suffix": ["ent"], "alias_of_entity_id": ["ent_id"]}
    settings |= {"preload_weight": {"ent_id": "ent_emb"}, "embedding_size": 2}
    settings["load_col"] = {
        "inter": ["user_id", "item_id", "timestamp"],
        "kg": ["head_id", "relation_id", "tail_id"],
        "link": ["item_id", "entity_id"],
        "ent": ["ent_id", "ent_emb"],
    }
    log = pd.DataFrame({"user_id": "u", "item_id": [*"abcde"], "timestamp": range(5)})
    path = write_dataset(log)
    for suffix, header, row in (
        (".kg", "head_id:token\trelation_id:token\ttail_id:token", "e{0}\tr\tea"),
        (".link", "item_id:token\tentity_id:token", "{0}\te{0}"),
        (".ent", "ent_id:token\tent_emb:float_seq", "e{0}\t1 2"),
    ):
        path.with_suffix(suffix).write_text("\n".join([header, *map(row.format, "abcde")]))
    trainer, _, _, test_data = assemble("GRU4RecKG", dropout_prob=0.5, **settings)
    model, (batch, *_) = trainer.model, next(iter(test_data))
    assert model.eval().full_sort_predict(batch).equal(model.full_sort_predict(batch))
    assert not model.train().full_sort_predict(batch).equal(model.full_sort_predict(batch))


@pytest.mark.parametrize(("name", "settings"), [("DiffRec", {}), ("LDiffRec", {"n_cate": 1})])
def test_a_diffusion_model_scores_each_user_with_one_item(toy, name, settings):
    model = assemble(name, **settings)[0].model.eval()
    users, items = torch.tensor([1, 2, 3]), torch.tensor([9, 4, 7])
    batch = Interaction({"user_id": users, "item_id": items})
    torch.manual_seed(0)
    scores = model.full_sort_predict(batch).view(3, -1)
    torch.manual_seed(0)
    assert_close(model.predict(batch), scores[range(3), items])


def test_fearec_finishes_where_all_histories_of_a_target_are_equal(toy):
    first = toy[toy.user_id == "u0"]
    write_dataset(pd.concat([first, first.assign(user_id="twin")]))
    assert recbole_wpgrec.run("FEARec", "toy", **QUICK)["epochs"] == 2
