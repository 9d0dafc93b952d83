"""WPGRec for RecBole. Importing this package registers its models, metrics and datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_wpgrec import host

if TYPE_CHECKING:
    from recbole_wpgrec.data.prepare import prepare
    from recbole_wpgrec.errors import InputError
    from recbole_wpgrec.experiments.compare import compare
    from recbole_wpgrec.experiments.run import run
    from recbole_wpgrec.experiments.tune import tune
    from recbole_wpgrec.serving.page import explain
    from recbole_wpgrec.serving.recommender import Recommender
    from recbole_wpgrec.serving.saved import SavedModel

__all__ = [
    "InputError",
    "Recommender",
    "SavedModel",
    "compare",
    "explain",
    "prepare",
    "run",
    "tune",
]

_MODULES = {
    "InputError": "errors",
    "Recommender": "serving.recommender",
    "SavedModel": "serving.saved",
    "compare": "experiments.compare",
    "explain": "serving.page",
    "prepare": "data.prepare",
    "run": "experiments.run",
    "tune": "experiments.tune",
}

host.install()


def __getattr__(name: str) -> Any:
    """Import on first use, so that a run does not wait for Optuna and plotly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
