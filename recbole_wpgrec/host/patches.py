"""The repairs that let RecBole run on current libraries, each with its cause.

None changes a result, and RecBole's files stay as they are. RecBole cannot be fully imported
without them, so this module imports it late.
"""

import pickle
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from multiprocessing.reduction import ForkingPickler
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import wrapt

_SEQUENTIAL = "recbole.model.sequential_recommender"
_READ_CHECKPOINTS = (  # the trainer, and the models that have a second training stage
    "recbole.trainer.trainer",
    "recbole.model.context_aware_recommender.kd_dagfm",
    *(f"recbole.model.general_recommender.{m}" for m in ("convncf", "nais", "neumf", "ract")),
    f"{_SEQUENTIAL}.s3rec",
)


class StandIn:
    """A library with some other functions, for one module. The rest of the process is unchanged."""

    def __init__(self, library: ModuleType, **functions: Callable[..., Any]) -> None:
        vars(self).update(functions, _library=library)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Send calls of `owner.name` to `replacement`, with the stock function as first argument."""
    stock = getattr(owner, name)

    @wraps(stock)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(stock, *args, **kwargs)

    setattr(owner, name, patched)
    if isinstance(owner, ModuleType):  # `from recbole... import name` may have run already
        for module in list(sys.modules.values()):
            if type(module) is ModuleType and vars(module).get(name) is stock:
                setattr(module, name, patched)


def repair() -> None:
    _restore_numpy_aliases()
    _import_quick_start_without_ray()
    _allow_recboles_checkpoints()
    _let_collector_hold_plain_values()
    _let_spawned_workers_take_generators()
    _choose_hard_negatives_on_the_host()
    if not hasattr(sp.dok_matrix, "_update"):  # LightGCN, NGCF and others call it
        sp.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
    # Any sequential model imports SINE, which turns on anomaly detection and slows all training.
    wrapt.register_post_import_hook(
        lambda _: torch.autograd.set_detect_anomaly(False), f"{_SEQUENTIAL}.sine"
    )


def _restore_numpy_aliases() -> None:
    """RecBole defines `np.float` and its like from names that numpy 2 no longer has."""
    if "float_" not in vars(np):
        for alias, kind in {"float": np.float64, "str": np.str_}.items():
            vars(np).setdefault(alias, kind)
        import_module("recbole.config").Config.compatibility_settings = lambda _: None


def _import_quick_start_without_ray() -> None:
    """`quick_start` imports ray for one report; the ray that RecBole pins fails on numpy 2."""

    def report(**metrics: float) -> None:
        if tune := sys.modules.get("ray.tune"):  # the caller runs a ray that works
            tune.report(**metrics)

    if "ray.tune" not in sys.modules and "recbole.quick_start" not in sys.modules:
        real = sys.modules.pop("ray", None)
        sys.modules["ray"] = SimpleNamespace(tune=SimpleNamespace(report=report))  # type: ignore[assignment]
        try:
            import_module("recbole.quick_start")
        finally:
            del sys.modules["ray"]
            if real:
                sys.modules["ray"] = real


def _allow_recboles_checkpoints() -> None:
    """They are pickles, which `torch.load` refuses; and one from a GPU does not load on a CPU."""
    unpickling = StandIn(torch, load=partial(torch.load, weights_only=False))
    for name in _READ_CHECKPOINTS:
        wrapt.register_post_import_hook(lambda m: setattr(m, "torch", unpickling), name)
    host = import_module("recbole.quick_start.quick_start")

    def load_data_and_model(_: Callable, model_file: str) -> tuple:
        checkpoint = unpickling.load(model_file, map_location="cpu")
        config = checkpoint["config"]
        if not torch.cuda.is_available():
            config["device"] = torch.device("cpu")
        host.init_seed(config["seed"], config["reproducibility"])
        host.init_logger(config)
        dataset = host.create_dataset(config)
        loaders = host.data_preparation(config, dataset)
        host.init_seed(config["seed"], config["reproducibility"])
        model = config.model_class(config, loaders[0]._dataset).to(config["device"])
        model.load_state_dict(checkpoint["state_dict"])
        model.load_other_parameter(to_device(checkpoint.get("other_parameter"), config["device"]))
        return config, model, dataset, *loaders

    replace(host, "load_data_and_model", load_data_and_model)


def to_device(values: dict[str, Any] | None, device: torch.device) -> dict[str, Any]:
    return {k: v.to(device) if torch.is_tensor(v) else v for k, v in (values or {}).items()}


def _let_collector_hold_plain_values() -> None:
    """It calls `.cpu()` on counts too, so ItemCoverage, GiniIndex and others crash."""

    def get_data_struct(stock: Callable, collector: Any) -> Any:
        held = collector.data_struct._data_dict
        plain = {key: held.pop(key) for key in list(held) if not torch.is_tensor(held[key])}
        collected = stock(collector)
        held.update(plain)
        collected._data_dict.update(plain)
        return collected

    replace(import_module("recbole.evaluator").Collector, "get_data_struct", get_data_struct)


def _choose_hard_negatives_on_the_host() -> None:
    """RecBole indexes its candidates, which are on the CPU, with the GPU's choice among them."""
    on_host = StandIn(torch, max=lambda scores, dim: scores.cpu().max(dim))
    vars(import_module("recbole.data.dataloader.abstract_dataloader")).update(torch=on_host)


def _let_spawned_workers_take_generators() -> None:
    """RecBole's loaders hold one; torch sends its state in shared memory that it frees too soon."""
    ForkingPickler.register(torch.Generator, lambda g: (pickle.loads, (pickle.dumps(g),)))
