"""Making our models and metrics known to RecBole, and finding any model and its trainer."""

import importlib
import inspect
import sys
from collections.abc import Iterable

import recbole.trainer
from recbole.config import Config
from recbole.evaluator import register as metric_registry
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import Trainer
from recbole.utils import ModelType, get_model, get_trainer

from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.host.metrics import METRICS
from recbole_wpgrec.host.stock import STOCK_PROPERTIES

ModelClass = type[AbstractRecommender]

_REGISTERED: list[ModelClass] = []
_CONFIGURED: dict[str, ModelClass] = {}  # the class that each name last stood for


def is_ours(cls: type) -> bool:
    """Whether this package defines the class. A user's subclass is not ours."""
    return cls.__module__.partition(".")[0] == "recbole_wpgrec"


def is_closed_form(model: ModelClass) -> bool:
    """Whether the model is complete once it has counted or solved, without gradient steps."""
    return model.type == ModelType.TRADITIONAL or getattr(model, "closed_form", False)


def is_stock(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "recbole"


def our_ancestors(cls: type) -> list[type]:
    """The classes of ours that `cls` is or derives from, the nearest first."""
    return [ancestor for ancestor in cls.__mro__ if is_ours(ancestor)]


def register(models: Iterable[ModelClass]) -> None:
    """Put models, trainers and metrics where RecBole looks for them by name."""
    for model in models:
        _REGISTERED.append(model)
        name = f"recbole.model.sequential_recommender.{model.__name__.lower()}"
        sys.modules[name] = sys.modules[model.__module__]
        if hasattr(model, "trainer_class"):
            setattr(recbole.trainer, f"{model.__name__}Trainer", model.trainer_class)
    for metric in METRICS:
        name = metric.__name__.lower()
        metric_registry.metrics_dict[name] = metric
        metric_registry.metric_information[name] = metric.metric_need
        metric_registry.metric_types[name] = metric.metric_type
        if metric.smaller:
            metric_registry.smaller_metrics.append(name)


def remember(model: ModelClass) -> None:
    """RecBole keeps only a configured class's name, and later asks for the class by it."""
    _CONFIGURED[model.__name__] = model


def configured_model(name: str) -> ModelClass | None:
    return _CONFIGURED.get(name)


def named_model(name: str) -> ModelClass:
    """One of RecBole's models or of ours, or else a user's subclass of ours."""
    try:
        return inspect.unwrap(get_model)(name)
    except ValueError:
        if found := subclass_named(name):
            return found
        raise


def subclass_named(name: str) -> ModelClass | None:
    """The latest subclass of our models that has this name."""
    family = list(_REGISTERED)
    for model in family:
        family += model.__subclasses__()
    return {model.__name__: model for model in family}.get(name)


def find_model(model: str | ModelClass) -> ModelClass:
    """Return a class as it is, a registered model by its name, or `module:Class`."""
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
            return named_model(name)
        if "" not in sys.path:
            sys.path.append("")  # the working folder, which an installed command lacks
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, ValueError, AttributeError, TypeError) as error:
        if colon or name in known:
            raise InputError(f"The model {name} cannot be imported: {error}") from None
        raise InputError(f"There is no model {name}.{suggestion(name, known)}") from None


def inherited_trainer(model: ModelClass) -> type[Trainer] | None:
    """The nearest ancestor's `trainer_class`, or the trainer that RecBole has under its name."""
    for ancestor in model.__mro__:
        by_name = getattr(recbole.trainer, f"{ancestor.__name__}Trainer", None)
        declared = vars(ancestor).get("trainer_class")
        # Ours are registered by name, where a user may have put another.
        if found := (by_name or declared) if is_ours(ancestor) else (declared or by_name):
            return found
    return None


def trainer_class(config: Config) -> type[Trainer]:
    by_type = inspect.unwrap(get_trainer)
    return inherited_trainer(config.model_class) or by_type(config["MODEL_TYPE"], config.model)
