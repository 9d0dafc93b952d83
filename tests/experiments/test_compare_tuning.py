import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import QUICK, read_lists

from recbole_wpgrec import InputError, compare, run

SPACE = {"learning_rate": [0.002, 0.05], "weight_decay": {"low": 0.0, "high": 1e-6}}
BPR = {"model": "BPR", "space": SPACE, "learning_rate": 0.002}
PLAN = {"datasets": "toy", "seeds": [1, 2], "out": "out", "tune": 3, **QUICK}


def test_each_model_is_tuned_and_then_runs_its_seeds(toy, caplog):
    caplog.set_level("INFO", "recbole_wpgrec")
    models = [BPR, "EASE", "Pop", {"model": "ItemKNN", "tune": False, "seeds": 1}]
    compare(models=models, shard="1/2", **PLAN)
    assert not Path("out/toy/EASE").exists()
    frame = compare(models=models, shard="2/2", **PLAN)
    assert dict(frame[["model", "trials"]].values) == {"BPR": 3, "EASE": 3, "Pop": 0, "ItemKNN": 0}
    assert len(frame) == 7 * 4

    trials = pd.read_csv("out/toy/BPR/search/trials.csv")
    assert trials.params_learning_rate[0] == 0.002  # the entry's own value goes first
    best = trials.loc[trials.value.idxmax()]
    for seed in (1, 2):
        result = json.loads(Path(f"out/toy/BPR/seed-{seed}/result.json").read_text())
        assert result["config"]["weight_decay"] == pytest.approx(best.params_weight_decay)
    table = Path("out/table.md").read_text("utf-8")
    assert f"| BPR | 3 | {best.value:.4f} | learning\\_rate={best.params_learning_rate}," in table
    assert "in 3 trials: BPR; EASE.\n- Not tuned here: Pop; ItemKNN." in table
    assert "BPR on toy: trial 3 of 3: validation NDCG@10" in caplog.text
    assert "[4/4] " in caplog.text

    # The first seed did not train again, and is what a training would have given.
    assert "Epoch 1" not in Path("out/toy/BPR/seed-1/run.log").read_text()
    assert "Epoch 1" in Path("out/toy/BPR/seed-2/run.log").read_text()
    run(config_files="out/toy/BPR/search/best.yaml", out="alone")
    pd.testing.assert_frame_equal(read_lists("alone"), read_lists("out/toy/BPR/seed-1"))

    caplog.clear()
    shutil.rmtree("out/toy/BPR/seed-1")
    assert compare(models=models, **PLAN).value.equals(frame.value)
    assert [m for m in caplog.messages if "Running" in m] == ["Running BPR on toy, seed 1"]
    with pytest.raises(InputError, match=r"a search with other settings.*--overwrite"):
        compare(models=[BPR | {"space": {"learning_rate": [0.1, 0.2]}}], **PLAN)


def test_untuned_cells_are_not_replaced_unasked(toy):
    plan = PLAN | {"models": "EASE", "seeds": 1}
    compare(**plan | {"tune": 0})
    with pytest.raises(InputError, match="it was not tuned"):
        compare(**plan)
    assert set(compare(overwrite=True, **plan).trials) == {3}


def test_a_failed_search_fails_its_cells_alone(toy):
    hopeless = {"model": "SASRec", "space": {"n_heads": [3]}}
    frame = compare(models=[hopeless, "Pop"], **PLAN | {"seeds": 1, "tune": 1})
    assert "Every trial failed" in frame.attrs["failures"]["SASRec on toy, seed 1"]
    assert set(frame.model) == {"Pop"}
