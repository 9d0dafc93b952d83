import sys

import pytest
import torch
from support import random_log, write_dataset

torch.set_num_threads(1)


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
