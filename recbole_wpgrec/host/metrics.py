"""The second protocol's metrics, as RecBole metrics."""

import logging
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from recbole.config import Config
from recbole.evaluator.base_metric import AbstractMetric, TopkMetric
from recbole.evaluator.collector import DataStruct
from recbole.utils import EvaluatorType

from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.evaluation import lists

logger = logging.getLogger(__name__)

CATALOGUE = "data.catalogue"


def needs_ratings(config: Config) -> bool:
    return "rating" in map(str.lower, config["metrics"])


@dataclass(frozen=True)
class Catalogue:
    """What the training rows say of each item, the padding item included."""

    counts: Ints  # interactions
    degrees: Ints  # distinct users
    mean_ratings: NDArray[np.float64]  # NaN where there is none

    @classmethod
    def of(
        cls, config: Config, users: Ints, items: Ints, ratings: NDArray | None, item_count: int
    ) -> Self:
        if needs_ratings(config) and (ratings is None or np.isnan(ratings).all()):
            lack = f"{config['dataset']} has no column {config['RATING_FIELD']}:float"
            if config["valid_metric"].lower().startswith("rating@") or not config["exact_protocol"]:
                raise InputError(
                    f"The metric Rating needs ratings, and {lack}, or it is not loaded"
                )
            logger.warning("The metric Rating is left out, as %s", lack)
            config["metrics"] = [name for name in config["metrics"] if name.lower() != "rating"]
        pairs = pd.unique(users.astype(np.int64) * item_count + items)
        means = pd.Series(ratings, index=range(len(items)), dtype=float).groupby(items).mean()
        return cls(
            counts=np.bincount(items, minlength=item_count),
            degrees=np.bincount(pairs % item_count, minlength=item_count),
            mean_ratings=means.reindex(range(item_count)).to_numpy(),
        )


class HitCount(TopkMetric):
    """The number of a user's listed items that are among the user's targets."""

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        hits, _ = self.used_info(dataobject)
        return self.topk_result("hitcount", hits.cumsum(axis=1))


class ListMetric(AbstractMetric):
    """A figure of all users' lists together, at each length in `topk`."""

    metric_type = EvaluatorType.RANKING
    metric_need: ClassVar = ["rec.items", CATALOGUE]

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.topk = config["topk"]

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        items, catalogue = dataobject.get("rec.items").numpy(), dataobject.get(CATALOGUE)
        name = type(self).__name__.lower()
        return {
            f"{name}@{k}": round(self.measure(items[:, :k], catalogue), self.decimal_place)
            for k in self.topk
        }

    def measure(self, items: Ints, catalogue: Catalogue) -> float:
        raise NotImplementedError


class Popularity(ListMetric):
    smaller = True

    def measure(self, items: Ints, catalogue: Catalogue) -> float:
        return lists.popularity(items, catalogue.degrees)


class Diversity(ListMetric):
    def measure(self, items: Ints, catalogue: Catalogue) -> float:
        return lists.diversity(items)


class Coverage(ListMetric):
    def measure(self, items: Ints, catalogue: Catalogue) -> float:
        return lists.coverage(items, len(catalogue.counts))


class Congestion(ListMetric):
    smaller = True

    def measure(self, items: Ints, catalogue: Catalogue) -> float:
        return lists.congestion(items, len(catalogue.counts))


class Rating(ListMetric):
    def measure(self, items: Ints, catalogue: Catalogue) -> float:
        return lists.rating(items, catalogue.mean_ratings)


METRICS = (HitCount, Popularity, Diversity, Coverage, Congestion, Rating)
