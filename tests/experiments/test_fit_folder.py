"""`fit` loses no file, and leaves no copy of the log about."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import random_log

from recbole_wpgrec import Recommender
from recbole_wpgrec.cli import main
from recbole_wpgrec.experiments.progress import Progress

SMALL = ["--epochs=1", "--embedding_size=8", "--MAX_ITEM_LIST_LENGTH=4", "--lag_neighbours=0"]


@pytest.fixture(autouse=True)
def log():
    random_log().to_csv("log.csv", index=False)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_fit_that_fails_leaves_the_old_model():
    assert main(["fit", "log.csv", "--out=o", *SMALL]) == 0
    before = files("o")
    assert main(["fit", "log.csv", "--out=o", "--overwrite", "--learning_rate=1e30", *SMALL]) == 1
    assert before.items() <= files("o").items()


def test_an_input_with_the_name_of_an_output_stays():
    log = Path("log.csv").rename("test_users.csv")
    before = log.read_bytes()
    for flags in ([], ["--overwrite"]):
        assert main(["fit", "test_users.csv", "--out=.", *SMALL, *flags]) == 0
        assert log.read_bytes() == before


def test_a_kill_would_leave_nothing_in_the_temporary_folder(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").resolve()))
    found = []
    monkeypatch.setattr(Progress, "save", lambda *_: found.append(files("temporary")))
    assert main(["fit", "log.csv", "--out=o", *SMALL]) == 0
    assert found == [{}, {}]


def test_a_fit_ends_though_nobody_reads_its_output():
    reading, writing = os.pipe()
    os.close(reading)  # as `head -1` soon does
    command = [sys.executable, "-m", "recbole_wpgrec", "fit", "log.csv", "--out=o", *SMALL]
    status = subprocess.call(command, stdout=writing, stderr=writing)
    os.close(writing)
    assert status == 0
    assert len(Recommender.load("o").recommend(k=1)) == 40


def test_a_redirected_log_has_no_progress_bars(capsys):
    assert main(["fit", "log.csv", "--out=o", "--show_progress=true", *SMALL]) == 0
    assert not {"\r", "\x1b"} & set(capsys.readouterr().err)
