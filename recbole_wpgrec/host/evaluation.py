"""Ranking any RecBole model under the protocol, and measuring its lists."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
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
from recbole_wpgrec.data.histories import Ints, in_pieces
from recbole_wpgrec.evaluation.ranking import exclude, top_k
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.metrics import CATALOGUE


@torch.no_grad()
def masked_scores(model: AbstractRecommender, loader: RankingLoader, index: Ints) -> Tensor:
    """Score the catalogue for the loader's users at `index`; what is excluded gets −∞."""
    inputs, excluded, *_ = loader.collate_fn(index)
    inputs = inputs.to(loader.config["device"])
    try:
        scores = model.full_sort_predict(inputs)
    except NotImplementedError:
        scores = _predict_each_pair(model, loader, inputs)
    # A copy, as a model may return a view of its weights.
    return exclude(scores.reshape(len(index), loader.dataset.item_num).clone(), excluded)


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
    """The list of each of the loader's users, (users, max(topk))."""

    loader: RankingLoader
    items: Ints
    scores: NDArray[np.floating]

    def metrics(self) -> dict[str, float]:
        """The configured metrics, unrounded."""
        figures = self._evaluator().evaluate(self._collected())
        return {name: float(value) for name, value in figures.items()}

    def metrics_by_user(self) -> dict[str, NDArray[np.float64]]:
        """Those of the metrics that are means over users, before the mean is taken."""
        topk, collected, figures = self.loader.config["topk"], self._collected(), {}

        def keep_users(name: str, values: NDArray) -> dict[str, NDArray]:
            return {f"{name}@{k}": values[:, k - 1].astype(np.float64) for k in topk}

        for metric in self._evaluator().metric_class.values():
            if isinstance(metric, TopkMetric):
                metric.topk_result = keep_users
                figures.update(metric.calculate_metric(collected))
        return figures

    def _evaluator(self) -> Evaluator:
        config: dict[str, Any] = defaultdict(lambda: None, self.loader.config.final_config_dict)
        config["metric_decimal_place"] = 20  # RecBole's metrics always round
        return Evaluator(config)

    def _collected(self) -> DataStruct:
        """What RecBole's collector would hand to the metrics."""
        targets, dataset = self.loader.targets, self.loader.dataset
        hits = targets.holds(np.arange(len(targets))[:, None], self.items)
        collected = DataStruct()
        collected["rec.topk"] = torch.from_numpy(np.column_stack([hits, targets.lengths]))
        collected["rec.items"] = torch.from_numpy(self.items)
        collected["data.num_items"] = dataset.item_num - 1  # RecBole counts the padding
        collected["data.num_users"] = dataset.user_num - 1
        collected["data.count_items"] = +Counter(dict(enumerate(dataset.catalogue.counts.tolist())))
        collected[CATALOGUE] = dataset.catalogue
        return collected


def rank(model: AbstractRecommender, loader: RankingLoader, show_progress: bool = False) -> Ranking:
    model.eval()
    k = max(loader.config["topk"])
    users = np.argsort(loader.histories.lengths, kind="stable")  # a batch of few lengths is faster
    batches = in_pieces(users, loader.step)
    own = tqdm(
        parallel.share(len(batches)), "Rank", leave=False, delay=1, disable=not show_progress
    )
    lists = [
        [x.cpu().numpy() for x in top_k(masked_scores(model, loader, batches[n]), k)] for n in own
    ]
    scores, items = map(np.concatenate, zip(*parallel.joined(lists), strict=True))
    return Ranking(loader, items[users.argsort()], scores[users.argsort()])
