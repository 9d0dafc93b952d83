"""The code for a GPU, without one."""

import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils import backend_registration

HERE = Path(__file__).parent


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot define a device in Python",
)
def test_on_the_stand_in_device(tmp_path):
    options = ["-n0", "-q", "--tb=short", "--show-capture=no", f"--basetemp={tmp_path / 'runs'}"]
    command = [sys.executable, "-m", "pytest", *options, HERE / "on_device.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
