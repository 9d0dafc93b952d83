"""Where RecBole hands over to the protocol. A configuration without it takes RecBole's own path."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import recbole.data.utils as data_utils
import recbole.utils.utils as lookup
import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader, NegSampleEvalDataLoader
from recbole.data.dataset import Dataset
from recbole.evaluator import Collector, Evaluator
from recbole.model.general_recommender.pop import Pop
from recbole.trainer import Trainer
from recbole.utils import ModelType, case_study
from torch import Tensor

from recbole_wpgrec.data.benchmarks import canonical_name
from recbole_wpgrec.data.split import TEST, VALID
from recbole_wpgrec.evaluation.ranking import top_k
from recbole_wpgrec.host import assembly, configuration, dataset, loaders, registry
from recbole_wpgrec.host.evaluation import masked_scores, rank
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.metrics import CATALOGUE, Catalogue
from recbole_wpgrec.host.patches import replace
from recbole_wpgrec.host.trackers import Trackers
from recbole_wpgrec.host.training import train_epochs


def attach() -> None:
    replace(Config, "_get_model_and_dataset", _get_model_and_dataset)
    replace(Config, "_get_final_config_dict", lambda _, config: configuration.final_values(config))
    replace(Config, "_set_default_parameters", _set_default_parameters)
    Config.__setstate__ = _unpickle_config
    replace(lookup, "get_model", _get_model)
    replace(lookup, "get_trainer", _get_trainer)
    replace(data_utils, "create_dataset", _create_dataset)
    replace(data_utils, "get_dataloader", _get_dataloader)
    _reroute(data_utils, "create_samplers", loaders.create_samplers)
    _reroute(data_utils, "load_split_dataloaders", lambda config: None)  # the cache goes stale
    _reroute(Trainer, "fit", _fit)
    _reroute(Trainer, "evaluate", _evaluate)
    replace(Dataset, "build", _build_foreign_dataset)
    for name in ("fit", "evaluate"):
        replace(Trainer, name, _with_foreign_loaders)
    replace(case_study, "full_sort_scores", _full_sort_scores)
    replace(case_study, "full_sort_topk", _full_sort_topk)
    replace(Collector, "data_collect", _data_collect)
    replace(Pop, "__init__", _count_popularity)


def _reroute(owner: Any, name: str, under_protocol: Callable[..., Any]) -> None:
    """For a function whose first argument is a configuration, or a trainer that has one."""

    def choose(stock: Callable, *args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else kwargs["config"]
        config = first.config if isinstance(first, Trainer) else first
        return (under_protocol if config["exact_protocol"] else stock)(*args, **kwargs)

    replace(owner, name, choose)


def _get_model_and_dataset(stock: Callable, config: Config, model: Any, dataset: Any) -> tuple:
    if isinstance(model := model or config.external_config_dict.get("model"), str):
        model = registry.named_model(model)
    model, model_class, name = stock(config, model, dataset)
    registry.remember(model_class)
    data_path = config.external_config_dict.get("data_path", "dataset")
    has_own_folder = Path(str(data_path), name, f"{name}.inter").is_file()
    return model, model_class, name if has_own_folder else canonical_name(name)


def _unpickle_config(config: Config, state: dict[str, Any]) -> None:
    vars(config).update(state)
    if not isinstance(config, configuration.CommandConfig):  # which no checkpoint holds
        registry.remember(config.model_class)
        configuration.revive(config)


def _get_model(_: Callable, model_name: str) -> registry.ModelClass:
    return registry.configured_model(model_name) or registry.named_model(model_name)


def _get_trainer(stock: Callable, model_type: ModelType, model_name: str) -> type[Trainer]:
    """Other subclasses inherit no trainer, as they do not without the plugin."""
    model = registry.configured_model(model_name) or registry.subclass_named(model_name)
    inherits = model and (registry.our_ancestors(model) or hasattr(model, "trainer_class"))
    inherited = registry.inherited_trainer(model) if model and inherits else None
    return inherited or stock(model_type, model_name)


def _create_dataset(stock: Callable, config: Config) -> Any:
    configuration.begin(config)
    return (dataset.create_dataset if config["exact_protocol"] else stock)(config)


def _set_default_parameters(stock: Callable, config: Config) -> None:
    """RecBole ignores `data_path` for the name ml-100k."""
    folder = Path(config["data_path"], config.dataset)
    stock(config)
    if config["exact_protocol"] and (folder / f"{config.dataset}.inter").is_file():
        config["data_path"] = str(folder)


def _build_foreign_dataset(stock: Callable, data: Dataset) -> list[Dataset]:
    if data.config["exact_protocol"] and not isinstance(data, dataset.ProtocolDataset):
        configuration.leave_protocol(data.config, f"The script made its own {type(data).__name__}")
    return stock(data)


def _with_foreign_loaders(stock: Callable, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    if trainer.config["exact_protocol"] and any(
        isinstance(given, FullSortEvalDataLoader | NegSampleEvalDataLoader)
        and not isinstance(given, RankingLoader)
        for given in (*args, *kwargs.values())
    ):
        configuration.leave_protocol(trainer.config, "The script made its own evaluation loader")
        trainer.evaluator = Evaluator(trainer.config)
    return stock(trainer, *args, **kwargs)


def _get_dataloader(stock: Callable, config: Config, phase: str) -> Callable:
    if phase == "train" or not config["exact_protocol"]:
        return stock(config, phase)
    return partial(RankingLoader, part=VALID if phase == "valid" else TEST)


def _rounded(figures: dict[str, float] | None, config: Config) -> dict[str, float] | None:
    places = config["metric_decimal_place"]
    return (
        {name: round(v, places) for name, v in figures.items()} if figures and places else figures
    )


def _fit(
    trainer: Trainer,
    train_data: Any,
    valid_data: RankingLoader | None = None,
    verbose: bool = True,
    saved: bool = True,
    show_progress: bool = False,
    callback_fn: Callable[[int, float], None] | None = None,
) -> tuple[float, dict[str, float] | None]:
    assembly.require_known_keys(trainer.config)
    assembly.require_suitable_learner(trainer)
    trackers = Trackers(trainer.tensorboard, trainer.wandblogger)
    for epoch in train_epochs(trainer, train_data, valid_data, show_progress):
        index = epoch.number - 1
        trackers.log_epoch(epoch)
        if epoch.loss is not None:
            trainer.train_loss_dict[index] = epoch.loss
        if saved and epoch.is_best:
            trainer._save_checkpoint(index, verbose=verbose)
        if epoch.valid and callback_fn:
            callback_fn(index, epoch.valid[trainer.valid_metric])
    trackers.log_figures(trainer.best_valid_result, None)
    return trainer.best_valid_score, _rounded(trainer.best_valid_result, trainer.config)


def _evaluate(
    trainer: Trainer,
    eval_data: RankingLoader | None,
    load_best_model: bool = True,
    model_file: str | None = None,
    show_progress: bool = False,
) -> dict[str, float] | None:
    if not eval_data:
        return None
    if eval_data.part == TEST and not trainer.config["evaluate_test"]:
        return {}
    if load_best_model:
        path = model_file or trainer.saved_model_file
        checkpoint = torch.load(path, trainer.device, weights_only=False)  # RecBole's own pickle
        trainer.model.load_state_dict(checkpoint["state_dict"])
        trainer.model.load_other_parameter(checkpoint.get("other_parameter"))
    figures = rank(trainer.model, eval_data, show_progress).metrics()
    if eval_data.part == TEST:
        Trackers(trainer.tensorboard, trainer.wandblogger).log_figures(None, figures)
    return _rounded(figures, trainer.config)


def _full_sort_scores(
    stock: Callable, uid_series: Any, model: Any, test_data: Any, device: Any = None
) -> Tensor:
    if not isinstance(test_data, RankingLoader):
        return stock(uid_series, model, test_data, device)
    return masked_scores(model.eval(), test_data, test_data.newest_queries(np.asarray(uid_series)))


def _full_sort_topk(
    stock: Callable, uid_series: Any, model: Any, test_data: Any, k: int, device: Any = None
) -> tuple[Tensor, Tensor]:
    if not isinstance(test_data, RankingLoader):
        return stock(uid_series, model, test_data, k, device)
    return torch.return_types.topk(
        top_k(case_study.full_sort_scores(uid_series, model, test_data), k)
    )


def _data_collect(stock: Callable, collector: Collector, train_data: Any) -> None:
    """Supply our metrics when RecBole evaluates in its own way."""
    stock(collector, train_data)
    if collector.register.need(CATALOGUE):
        config, train = collector.config, train_data._dataset
        field = config["RATING_FIELD"] if config["RATING_FIELD"] in train.inter_feat else None
        rows = train.inter_matrix(value_field=field)
        ratings = rows.data if field else None
        catalogue = Catalogue.of(config, rows.row, rows.col, ratings, train.item_num)
        collector.data_struct.set(CATALOGUE, catalogue)


def _count_popularity(stock: Callable, model: Pop, config: Config, dataset: Any) -> None:
    """RecBole's Pop counts an item once a batch, and counts the sampled negatives too."""
    stock(model, config, dataset)
    if config["exact_protocol"]:
        model.item_cnt = torch.tensor(dataset.catalogue.counts[:, None], device=model.device)
        model.max_cnt = model.item_cnt.amax(0)
        model.calculate_loss = lambda _: model.fake_loss.sum() * 0
