import os
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from support import random_log, write_dataset

torch.set_num_threads(1)
# Many tests expect equal numbers, which a GPU does not give.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_addoption(parser):
    parser.addoption(
        "--softmax",
        choices=["float32", "bfloat16"],
        help="what softmax_precision=auto takes, whatever this processor has",
    )


def pytest_configure(config):
    if precision := config.getoption("softmax"):
        folder = Path(__file__).parent / "processor"
        paths = filter(None, [str(folder), os.getenv("PYTHONPATH")])
        os.environ.update(TEST_SOFTMAX=precision, PYTHONPATH=os.pathsep.join(paths))
        runpy.run_path(str(folder / "sitecustomize.py"))


@pytest.fixture(autouse=True)
def workdir(tmp_path, monkeypatch):
    """An empty working folder, and no flags for RecBole to pick up."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["pytest"])
    return tmp_path


@pytest.fixture
def toy():
    """A generated log, saved as the dataset `toy`."""
    log = random_log()
    write_dataset(log)
    return log


@pytest.fixture
def quick_start(monkeypatch):
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: 0)  # RecBole waits a second for it
    return import_module("recbole.quick_start")  # possible only once the plugin is imported
