"""Making our models and metrics known to RecBole, and finding any model by name."""

import importlib
import sys
from collections.abc import Iterable, Mapping

import recbole.trainer
import torch
from recbole.config import Config
from recbole.evaluator import register as metric_registry
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import get_model, get_trainer

from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.host.configuration import STOCK_PROPERTIES
from recbole_wpgrec.host.metrics import METRICS

ModelClass = type[AbstractRecommender]


_REGISTERED: list[ModelClass] = []


def register(models: Iterable[ModelClass], trainers: Mapping[ModelClass, type]) -> None:
    for model in models:
        _REGISTERED.append(model)
        name = f"recbole.model.sequential_recommender.{model.__name__.lower()}"
        sys.modules[name] = sys.modules[model.__module__]
        for ancestor, trainer in trainers.items():
            if issubclass(model, ancestor):
                setattr(recbole.trainer, f"{model.__name__}Trainer", trainer)
    for metric in METRICS:
        name = metric.__name__.lower()
        metric_registry.metrics_dict[name] = metric
        metric_registry.metric_information[name] = metric.metric_need
        metric_registry.metric_types[name] = metric.metric_type
        if metric.smaller:
            metric_registry.smaller_metrics.append(name)


def find_model(model: str | ModelClass) -> ModelClass:
    """Return a class as it is, a registered model by its name, or `module:Class`."""
    # Importing RecBole's sequential models turns on anomaly detection, which slows all training.
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):
        found = _import_model(model) if isinstance(model, str) else model
    if not (isinstance(found, type) and issubclass(found, AbstractRecommender)):
        raise InputError(f"model = {model!r} is not a RecBole model")
    return found


def _import_model(name: str) -> object:
    module, colon, attribute = name.partition(":")
    stock = (path.stem for path in (STOCK_PROPERTIES / "model").glob("*.yaml"))
    known = [*(model.__name__ for model in _REGISTERED), *stock]
    try:
        if not colon:
            return get_model(name)
        if "" not in sys.path:
            sys.path.append("")  # the working folder, which an installed command lacks
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, ValueError, AttributeError, TypeError) as error:
        if colon or name in known:
            raise InputError(f"The model {name} cannot be imported: {error}") from None
        raise InputError(f"There is no model {name}.{suggestion(name, known)}") from None


def trainer_class(config: Config) -> type[recbole.trainer.Trainer]:
    """The trainer of the model or, for a user's subclass, of its nearest ancestor that has one."""
    for ancestor in config.model_class.__mro__:
        if found := getattr(recbole.trainer, f"{ancestor.__name__}Trainer", None):
            return found
    return get_trainer(config["MODEL_TYPE"], config["model"])
