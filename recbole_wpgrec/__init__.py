"""WPGRec for RecBole. Its models, metrics and datasets are registered once RecBole is imported."""

from importlib import import_module

import wrapt

lazy from recbole_wpgrec.data.prepare import prepare
lazy from recbole_wpgrec.errors import InputError
lazy from recbole_wpgrec.experiments.compare import compare
lazy from recbole_wpgrec.experiments.run import run
lazy from recbole_wpgrec.experiments.tune import tune
lazy from recbole_wpgrec.models.wpgrec import WPGRec, WPGRecPlus
lazy from recbole_wpgrec.serving.page import explain
lazy from recbole_wpgrec.serving.recommender import Recommender
lazy from recbole_wpgrec.serving.saved import SavedModel

__all__ = [
    "InputError",
    "Recommender",
    "SavedModel",
    "WPGRec",
    "WPGRecPlus",
    "compare",
    "explain",
    "prepare",
    "run",
    "tune",
]

wrapt.register_post_import_hook(lambda _: import_module("recbole_wpgrec.models"), "recbole")
