"""Two real processes, which meet on the loopback interface or in a folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import QUICK, read_lists, sequences

from recbole_wpgrec import InputError, run

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}
# Small batches leave one process without a row at times, and the users to rank divide unevenly.
SETTINGS = QUICK | {"epochs": 1, "train_batch_size": 16, "eval_batch_size": 15, "dropout_prob": 0.0}
PLUS = QUICK | {"embedding_size": 8, "eval_batch_size": 15}
TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}  # bfloat16 rounds each share on its own

RECORDED_RUN = f"""
import os, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from recbole_wpgrec import run

def recorded_run(out, precision):
    steps = []
    def record(optimizer, *_):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        steps.append(torch.cat([weight.grad.flatten() for weight in weights]))
    with register_optimizer_step_pre_hook(record):
        run("WPGRec", "toy", out=f"{{out}}-{{precision}}", softmax_precision=precision,
            learner="sgd", **{SETTINGS})
    return torch.stack(steps)

if __name__ == "__main__":
    for precision in {list(TOLERANCES)}:
        torch.save(recorded_run("two", precision), f"{{precision}}-{{os.environ['RANK']}}.pt")
    run("WPGRecPlus", "toy", out="plus", **{PLUS})
    assert run("WPGRec", "toy", time_limit=1e-6, **{QUICK})["stopped_by"] == "time_limit"
"""


def result_of(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_torchrun_gives_the_gradients_of_one_process_and_counts_each_user_once(toy):
    Path("script.py").write_text(RECORDED_RUN)
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--local_addr=127.0.0.1"]
    meeting = ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0"]
    command = [sys.executable, *launcher, *meeting, "script.py"]
    subprocess.run(command, env=ENVIRONMENT, check=True, timeout=300)

    script = {"__name__": "script"}
    exec(RECORDED_RUN, script)
    for precision, tolerance in TOLERANCES.items():
        alone = script["recorded_run"]("one", precision)  # (steps, weights)
        first, second = (torch.load(f"{precision}-{rank}.pt") for rank in (0, 1))
        assert len(alone) > 10
        assert first.equal(second)
        assert ((first - alone).norm(dim=1) / alone.norm(dim=1)).max() < tolerance
        one, two = (result_of(f"{out}-{precision}") for out in ("one", "two"))
        assert (one["processes"], two["processes"]) == (1, 2)
        assert two["curve"][0]["loss"] == pytest.approx(one["curve"][0]["loss"], rel=tolerance / 10)
    assert result_of("two-float32")["test"] == pytest.approx(result_of("one-float32")["test"])

    lists, targets = read_lists("plus"), {user: x[-1] for user, x in sequences(toy).items()}
    assert lists.user_id.value_counts().to_dict() == dict.fromkeys(targets, 20)
    hits = (lists.item_id == lists.user_id.map(targets)).sum()
    assert result_of("plus")["test"]["hit@20"] == hits / 40


def test_other_models_are_refused_under_torchrun(toy, monkeypatch):
    monkeypatch.setattr(os, "environ", {"TORCHELASTIC_RUN_ID": "1", "WORLD_SIZE": "2", "RANK": "0"})
    with pytest.raises(InputError, match="not SASRec"):
        run("SASRec", "toy")


# The first worker to reach a trial dies in it; the other two wait until both are in one.
WORKERS = """
import glob, importlib, os, time
tuning = importlib.import_module("recbole_wpgrec.experiments.tune")
select = tuning.select

def select_or_die(*arguments, **keywords):
    try:
        os.mkdir("one has died")
        os.kill(os.getpid(), 9)
    except FileExistsError:
        open(f"worker-{os.getpid()}", "w").close()
        while len(glob.glob("worker-*")) < 2:
            time.sleep(0.05)
        return select(*arguments, **keywords)

tuning.select = select_or_die
for _ in range(3):
    if not os.fork():
        tuning.tune("EASE", "toy", trials=6, out="search", show_progress=False)
        os._exit(0)
assert sorted(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(3)) == [-9, 0, 0]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_share_a_study_and_a_killed_one_loses_only_its_trial(toy):
    subprocess.check_call([sys.executable, "-c", WORKERS], env=ENVIRONMENT, timeout=300)
    trials = pd.read_csv("search/trials.csv")
    assert trials.state.value_counts().to_dict() in [{"RUNNING": 1, "COMPLETE": n} for n in (6, 7)]
    assert trials.params_reg_weight.is_unique
