import importlib
import sys
from pathlib import Path

import pytest

from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.host.assembly import configure

FILES = {
    "my_model.py": """
from recbole.model.general_recommender.bpr import BPR
import my_layers
from my_layers import Gate
lazy from my_lazy import SIZES
lazy import my_absent

class Mine(BPR):
    depth: int = 1
    def forward(self, user, item):
        import my_late
        return Gate()(user), my_layers.squash(item), SIZES or my_absent

def main(): return "script"
""",
    "my_layers.py": """
import functools, torch
SCALE = 0.5
@functools.cache
def helper(x, shift=3): return x * SCALE + shift
def squash(x): return Gate.bend(x)
def unused(x): return x.cos()

class Gate(torch.nn.Module):
    @staticmethod
    def bend(x): return x.tanh()
    @torch.no_grad()
    def forward(self, x): return helper(x).sigmoid()
""",
    "my_late.py": "WIDTH = 7\n",
    "my_lazy.py": "SIZES = frozendict(inner=8)\n",
}


@pytest.mark.parametrize(
    ("old", "new", "is_noticed"),
    [
        ("sigmoid", "relu", True),
        ("tanh", "relu", True),
        ("0.5", "0.25", True),
        ("shift=3", "shift=40", True),
        ("int = 1", "int = 20", True),
        ("inner=8", "inner=90", True),
        ("WIDTH = 7", "WIDTH = 80", True),
        ("cos", "sinh", False),
        ("script", "another script", False),
    ],
)
def test_an_edit_counts_if_the_model_uses_that_code(monkeypatch, old, new, is_noticed):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())

    def identity(edit):
        for name, text in FILES.items():
            Path(name).write_text(edit(text))
        importlib.invalidate_caches()
        try:
            return Identity.of(configure("my_model:Mine", "toy", {}), "data")
        finally:
            del sys.modules["my_model"], sys.modules["my_layers"], sys.modules["my_lazy"]

    stored = identity(str).record
    assert identity(lambda text: text.replace(old, new)).matches(stored) != is_noticed
