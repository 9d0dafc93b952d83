"""Ranking any RecBole model under the protocol, and measuring its lists."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.data.interaction import Interaction
from recbole.evaluator import Evaluator
from recbole.evaluator.base_metric import TopkMetric
from recbole.evaluator.collector import DataStruct
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor
from tqdm import tqdm

from recbole_wpgrec import parallel
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.split import LiveSplit
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.evaluation.accuracy import ByUser, hits, means, recalls_apart
from recbole_wpgrec.evaluation.ranking import exclude, list_table, top_k
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.metrics import CATALOGUE


@torch.no_grad()
def masked_scores(model: AbstractRecommender, loader: RankingLoader, index: Ints) -> Tensor:
    """Score the catalogue for the loader's queries at `index`; what is excluded gets −∞.

    A model may go on to score the items that do not train, as numbered in `dataset.item_ids`. Only
    a cut in time lets it list them; the other splits give all models the same candidates.
    """
    dataset = loader.dataset
    if isinstance(dataset.split, LiveSplit) and (weights := _item_weights(model)) is not None:
        scores = _summed_weights(loader.queries.histories(index), weights)
    else:
        scores = _predict(model, loader, index)
    if dataset.rule.kind != "time":
        scores = scores[:, : dataset.item_num].contiguous()
    return exclude(scores, loader.excluded(index, scores.shape[1]))


def _item_weights(model: AbstractRecommender) -> Any:
    """The items × items matrix of a general model that needs a history, but no trained user."""
    if type(model).__module__.startswith("recbole."):
        match type(model).__name__:
            case "EASE" | "SLIMElastic":
                return model.item_similarity
            case "ItemKNN" if getattr(model, "method", "item") == "item":
                return model.w
    return None


def _summed_weights(histories: Histories, weights: Any) -> Tensor:
    ones, shape = np.ones(len(histories.items), np.float32), (len(histories), weights.shape[0])
    sums = sp.csr_array((ones, (histories.owners, histories.items)), shape) @ weights
    return torch.from_numpy(sums.toarray() if sp.issparse(sums) else np.asarray(sums))


def _predict(model: AbstractRecommender, loader: RankingLoader, index: Ints) -> Tensor:
    inputs = loader.inputs(index).to(loader.config["device"])
    try:
        scores = model.full_sort_predict(inputs)
    except NotImplementedError:
        scores = _predict_each_pair(model, loader, inputs)
    scores = scores.reshape(len(index), -1).clone()  # a model may return a view of its weights
    dataset = loader.dataset
    if scores.shape[1] not in (dataset.item_num, dataset.described_item_num, len(dataset.item_ids)):
        raise InputError(
            f"full_sort_predict gave {scores.shape[1]} scores a user for "
            f"{dataset.item_num} items, the padding item included"
        )
    if not loader.is_sequential and len(new := np.flatnonzero(loader.queries.is_new[index])):
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        scores[new] = -torch.inf
        scores[new, : len(loader.trend)] = loader.trend.to(scores)
    return scores


def _predict_each_pair(
    model: AbstractRecommender, loader: RankingLoader, inputs: Interaction
) -> Tensor:
    items = loader.dataset.get_item_feature().to(loader.config["device"])
    scores = []
    for pairs in torch.arange(len(inputs) * len(items)).split(loader.config["eval_batch_size"]):
        batch = inputs[pairs // len(items)]
        batch.update(items[pairs % len(items)])
        scores.append(model.predict(batch).flatten())
    return torch.cat(scores)


@dataclass(frozen=True)
class Ranking:
    """The list of each of the loader's queries, (queries, max(topk))."""

    loader: RankingLoader
    items: Ints
    scores: NDArray[np.floating]

    def metrics(self) -> dict[str, float]:
        """The configured metrics, unrounded."""
        by_user, of_lists = self._figures
        return means(by_user) | of_lists

    def metrics_by_user(self) -> ByUser:
        """Those of the metrics that are means over users, before the mean is taken."""
        return self._figures[0]

    def list_table(self) -> pd.DataFrame:
        """The lists with the input's ids. Under a cut in time, each has its visit's time."""
        queries, dataset = self.loader.queries, self.loader.dataset
        users = dataset.user_ids[queries.users]
        table = list_table(users, dataset.item_ids, self.items, self.scores)
        if (times := queries.targets.times) is not None:
            times = times[queries.targets.offsets[self.items.nonzero()[0]]]
            table.insert(1, "timestamp", pd.to_numeric(times, downcast="integer"))
        return table

    def user_table(self) -> pd.DataFrame:
        """Each user's figures, beside the history's length and the targets' training degree."""
        queries, dataset = self.loader.queries, self.loader.dataset
        targets = queries.targets
        degrees = dataset.catalogue.degrees[self._in_catalogue(targets.items)]
        popularity = np.bincount(targets.owners, degrees) / targets.lengths
        facts = {
            "user_id": dataset.user_ids[queries.judged_users],
            "history_length": queries.by_user(queries.lengths).round().astype(np.int64),
            "target_popularity": queries.by_user(popularity),
        }
        return pd.DataFrame(facts | self.metrics_by_user())

    @cached_property
    def _figures(self) -> tuple[ByUser, dict[str, float]]:
        config, queries, collected = self.loader.config, self.loader.queries, self._collected()
        by_user: ByUser = {}
        of_lists: dict[str, float] = {}

        def keep_users(name: str, values: NDArray) -> ByUser:
            return {f"{name}@{k}": queries.by_user(values[:, k - 1]) for k in config["topk"]}

        for metric in self._evaluator().metric_class.values():
            if isinstance(metric, TopkMetric):
                metric.topk_result = keep_users
                by_user |= metric.calculate_metric(collected)
            else:
                of_lists |= metric.calculate_metric(collected)
        if self.loader.dataset.rule.kind == "time" and not config["exclude_history"]:
            by_user |= recalls_apart(queries, self.items, config["topk"])
        return by_user, {name: float(value) for name, value in of_lists.items()}

    def _in_catalogue(self, items: Ints) -> Ints:
        return np.where(items < self.loader.dataset.item_num, items, 0)

    def _evaluator(self) -> Evaluator:
        config: dict[str, Any] = defaultdict(lambda: None, self.loader.config.final_config_dict)
        config["metric_decimal_place"] = 20  # RecBole's metrics always round
        return Evaluator(config)

    def _collected(self) -> DataStruct:
        """What RecBole's collector would hand to the metrics."""
        targets, dataset = self.loader.targets, self.loader.dataset
        found = hits(targets, self.items)
        collected = DataStruct()
        collected["rec.topk"] = torch.from_numpy(np.column_stack([found, targets.lengths]))
        collected["rec.items"] = torch.from_numpy(self._in_catalogue(self.items))
        collected["data.num_items"] = dataset.item_num - 1  # RecBole counts the padding
        collected["data.num_users"] = dataset.user_num - 1
        collected["data.count_items"] = +Counter(dict(enumerate(dataset.catalogue.counts.tolist())))
        collected[CATALOGUE] = dataset.catalogue
        return collected


def rank(model: AbstractRecommender, loader: RankingLoader, show_progress: bool = False) -> Ranking:
    model.eval()
    k = max(loader.config["topk"])
    if list_queries := getattr(model, "list_queries", None):
        scores, items = list_queries(loader.queries, k, loader.config["exclude_history"])
        return Ranking(loader, items, scores)
    batches = loader.queries.batches(loader.step)
    hidden = None if show_progress else True  # None: unless there is a terminal
    own = tqdm(parallel.share(len(batches)), "Rank", leave=False, delay=1, disable=hidden)
    bests = (top_k(masked_scores(model, loader, batches[n]), k) for n in own)
    # Copies: each small tensor that stayed would keep a batch's freed memory from being used again.
    lists = [[x.cpu().numpy().copy() for x in best] for best in bests]
    scores, items = map(np.concatenate, zip(*parallel.joined(lists), strict=True))
    places = np.concatenate(batches).argsort()
    return Ranking(loader, items[places], scores[places])
