"""A cell in a process of its own, so that a crash takes no other along and memory is its own."""

import os
import subprocess
import sys

import cloudpickle

from recbole_wpgrec.experiments.plan import Cell
from recbole_wpgrec.files import make_folder

LOG = "run.log"

_PROGRAM = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)  # it may be needed to find the model's class
import recbole_wpgrec, torch
with torch.autograd.set_detect_anomaly(False):  # RecBole's sequential models would leave it on
    arguments = pickle.load(sys.stdin.buffer)
recbole_wpgrec.run(**arguments)
"""


def run_cell(cell: Cell, resume: bool, threads: int) -> str | None:
    """Run `cell` into its folder. Return why it failed, or None."""
    arguments = {
        "model": cell.config.model_class,
        "dataset": cell.dataset,
        "config_dict": cell.settings | {"show_progress": False},
        "out": cell.folder,
        "resume": resume,
        "overwrite": not resume,
        "threads": threads,
    }
    make_folder(cell.folder)
    with (cell.folder / LOG).open("a" if resume else "w") as log:
        status = subprocess.run(
            [sys.executable, "-c", _PROGRAM],
            input=cloudpickle.dumps(sys.path) + cloudpickle.dumps(arguments),
            stdout=log,
            stderr=log,
            env=os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONUTF8": "1"},
            check=False,
        ).returncode
    if status < 0:
        return f"killed by signal {-status}"
    lines = (cell.folder / LOG).read_text("utf-8", "replace").strip().splitlines()
    return (lines[-1] if lines else f"exit status {status}") if status else None
