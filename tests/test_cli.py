import io
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

import recbole_wpgrec
from recbole_wpgrec.cli import main

SCRIPT = Path(__file__).parents[1] / "run_recbole.py"


def test_the_script_trains_with_progress_on_stderr_and_one_line_on_stdout(toy):
    Path("mine.yaml").write_text("epochs: 9\nlearning_rate: 2e-3\n")
    flags = (
        "--dataset toy --config_files=mine.yaml --epochs 1 --use_gate=False --topk=[5] --out=run"
    )
    done = subprocess.run(
        [sys.executable, SCRIPT, *flags.split()], capture_output=True, text=True, check=True
    )
    result = json.loads(Path("run/result.json").read_text())
    config = result["config"]
    assert (config["epochs"], config["learning_rate"], config["use_gate"]) == (1, 0.002, False)
    assert done.stdout.startswith(f"WPGRec on toy, test: hit@5 {result['test']['hit@5']:.4f}")
    assert done.stdout.count("\n") == 1
    assert done.stderr.count("Protocol: chronological leave-one-out") == 1
    assert "Epoch 1, " in done.stderr
    assert "Warning" not in done.stderr
    assert {path.name for path in Path().iterdir()} == {"dataset", "mine.yaml", "run"}


def test_help_names_the_models_and_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "recbole_wpgrec", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "recbole_wpgrec.cli" in imported
    assert not imported & {"torch", "pandas", "numpy", "recbole", "duckdb"}
    assert "WPGRecPlus" in done.stdout


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA"), "out of memory. CUDA"),
        (MemoryError(), "out of memory"),
        (BrokenPipeError(32, "Broken pipe"), "Broken pipe"),
    ],
)
def test_a_command_that_could_not_finish_says_so(monkeypatch, capsys, error, message):
    monkeypatch.setattr(recbole_wpgrec, "run", Mock(side_effect=error))
    assert main(["run"]) == 1
    assert message in capsys.readouterr().err


def test_a_result_is_printed_whatever_the_terminals_encoding(toy, monkeypatch):
    monkeypatch.setattr("recbole_wpgrec.experiments.report.charts", lambda summary: [])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    Path("plan.yaml").write_text("models: [{model: Pop, name: λ₁}]", "utf-8")
    assert main(["compare", "plan.yaml", "--datasets=toy", "--seeds=1", "--out=out"]) == 0
    assert "| λ₁ |" in sys.stdout.buffer.getvalue().decode()


def test_prepare_then_tune(capsys):
    Path("log.txt").write_text("".join(f"{u} {u} {u + 1} {u + 2} {u + 3}\n" for u in range(30)))
    assert main(["prepare", "--name", "007", "log.txt", "--data_path", "1e3"]) == 0
    assert (
        main(["tune", "--model=EASE", "--dataset=007", "--data_path=1e3", "--trials=1", "--out=t"])
        == 0
    )
    assert main(["run", "--config_files", "t/best.yaml"]) == 0
    assert "EASE on 007, test" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learning_rat=0.1", "Did you mean learning_rate?"),
        ("--model=SASRec --wavelet=haar", "wavelet is not a configuration key of SASRec"),
        ("--device=cpu", "device is not a configuration key"),
        ("--wavelet=sym1", "wavelet = 'sym1'"),
        ("--wavelet_depth=0", "wavelet_depth = 0"),
        ("--boundary_tokens -1", "boundary_tokens = -1"),
        ("--chebyshev_order=1.5", "chebyshev_order = 1.5"),
        ("--use_graph=maybe", "use_graph = 'maybe'"),
        ("--dropout_prob=1", "dropout_prob = 1"),
        ("--epochs=0", "epochs = 0"),
        ("--learning_rate=.nan", "learning_rate = nan"),
        ("--learner=adamm", "learner = 'adamm'"),
        ("--metrics=Hit,NDGC", "Did you mean NDCG?"),
        ("--valid_metric=NDCG", "valid_metric = 'NDCG'"),
        ("--topk=0", "topk.0 = 0"),
        ("--exact_protocol=false", "exact_protocol = False"),
        ("--eval_args={mode:uni100}", "eval_args"),
        ("--train_neg_sample_args={'sample_num':1}", "takes no negatives"),
        ("--model=SASRec --n_layers=two", "n_layers = 'two'"),
        ("--model=SASRec --n_heads=3", "n_heads=3"),
        ("--model=BSARec --n_heads=3", "multiple of n_heads"),
        ("--model=wpgrec", "Did you mean WPGRec?"),
        ("--model=FM", "FM predicts labels"),
        ("--model=os:getcwd", "is not a RecBole model"),
        ("--dataset=tyo", "There is no dataset tyo"),
        ("--config_files=absent.yaml", "absent.yaml: No such file"),
        ("--config_files=list.yaml", "list.yaml must hold"),
        ("--config_files=code.yaml", "code.yaml is not valid YAML"),
        ("--seed=open('ran','w')", "seed = "),
        ("--epochs", "expected --key=value"),
        ("--val_interval={'price':1}", "Field [price] not defined"),
        ("--threads=0", "threads = 0"),
        ("--out=list.yaml", "cannot be made a folder"),
    ],
)
def test_bad_input_is_named_before_any_training(toy, capsys, flags, message):
    Path("list.yaml").write_text("- 1")
    Path("code.yaml").write_text("seed: !!python/object/apply:os.mkdir [ran]")
    assert main(["run", "--dataset=toy", "--out=run", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()
    assert not Path("ran").exists()
