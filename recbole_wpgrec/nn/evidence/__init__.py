"""What counting says about a history: which items are candidates, and the features of each.

Counts are arrays on the host, whatever device holds the network.
"""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.features import Features
from recbole_wpgrec.data.histories import Floats, Histories, Ints, rows_in
from recbole_wpgrec.evaluation.ranking import largest, top_k
from recbole_wpgrec.nn.evidence.angles import ANGLE_FEATURES, Angles
from recbole_wpgrec.nn.evidence.browsing import (
    BROWSING_FEATURES,
    browsing_features,
    recent_transitions,
)
from recbole_wpgrec.nn.evidence.dated import Clock
from recbole_wpgrec.nn.evidence.habits import HABIT_FEATURES, Habits
from recbole_wpgrec.nn.evidence.lags import AGES, GRAPHS, LagGraphs
from recbole_wpgrec.nn.evidence.likeness import LIKENESS_FEATURES, likeness
from recbole_wpgrec.nn.evidence.regression import REGRESSION_FEATURES, Regression
from recbole_wpgrec.nn.evidence.repeats import REPEAT_FEATURES, Repeats
from recbole_wpgrec.nn.evidence.seasons import SEASON_FEATURES, Seasons
from recbole_wpgrec.nn.evidence.trends import TREND_FEATURES, Trends
from recbole_wpgrec.nn.evidence.walk import WALK_FEATURES, Walk
from recbole_wpgrec.nn.settings import WPGRecSettings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

NO_CHANCE = -1e4  # the score of an excluded item on the shortlist of a tiny catalogue

_CERTAIN = 1e3  # a lead that puts an item on the shortlist
_NEW_CANDIDATES = 16


def feature_count(settings: WPGRecSettings) -> int:
    return (
        7
        + len(AGES) * GRAPHS
        + settings.two_hops * WALK_FEATURES
        + settings.use_trends * TREND_FEATURES
        + settings.use_time * (HABIT_FEATURES + 1)
        + settings.use_item_features * (LIKENESS_FEATURES + 1)
        + settings.use_angles * ANGLE_FEATURES
        + bool(settings.regression_items) * REGRESSION_FEATURES
        + settings.has_seasons * SEASON_FEATURES
        + settings.has_repeats * REPEAT_FEATURES
        + settings.has_browsing * BROWSING_FEATURES
    )


class Shortlist(NamedTuple):
    """Each row's candidates, with the network's scores and the correction's inputs."""

    items: Tensor  # (rows, candidates)
    scores: Tensor
    features: Tensor  # (rows, candidates, features)


@dataclass(frozen=True)
class Evidence:
    """The counts of one training log. What the settings switch off is None."""

    settings: WPGRecSettings
    lags: LagGraphs
    trends: Trends | None
    clock: Clock | None
    regression: Regression | None
    seasons: Seasons | None
    repeats: Repeats | None
    recent: LagGraphs | None
    features: Features | None  # also of the new items, whose numbers follow the catalogue's

    @classmethod
    def of(
        cls, settings: WPGRecSettings, train: Histories, item_count: int, features: Features | None
    ) -> Self:
        popular, limit = settings.regression_items, settings.lag_neighbours
        clock = Clock.of(train) if settings.use_time else None
        log = clock and clock.dated(train)
        return cls(
            settings,
            LagGraphs.of(train, item_count, limit),
            Trends.of(train, item_count) if settings.use_trends else None,
            clock,
            Regression.of(train, item_count, popular) if popular else None,
            Seasons.of(log, item_count) if log and settings.has_seasons else None,
            Repeats.of(log, item_count) if log and settings.has_repeats else None,
            recent_transitions(log, item_count, limit) if log and settings.has_browsing else None,
            features,
        )

    def tensors(self) -> dict[str, Tensor]:
        names = "lags", "regression", "seasons", "repeats", "recent"
        parts = {name: getattr(self, name) for name in names}
        arrays = {
            f"{name}.{field.name}": getattr(part, field.name)
            for name, part in parts.items()
            for field in (fields(part) if part else ())
        }
        arrays |= {"trends": self.trends.statistics} if self.trends else {}
        arrays |= {"clock": np.array(self.clock)} if self.clock else {}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(
        cls, settings: WPGRecSettings, tensors: dict[str, Tensor], features: Features | None
    ) -> Self:
        def read[T: DataclassInstance](kind: type[T], name: str) -> T:
            return kind(*(tensors[f"{name}.{field.name}"].numpy() for field in fields(kind)))

        return cls(
            settings,
            read(LagGraphs, "lags"),
            Trends(tensors["trends"].numpy()) if settings.use_trends else None,
            Clock(*tensors["clock"].tolist()) if settings.use_time else None,
            read(Regression, "regression") if settings.regression_items else None,
            read(Seasons, "seasons") if settings.has_seasons else None,
            read(Repeats, "repeats") if settings.has_repeats else None,
            read(LagGraphs, "recent") if settings.has_browsing else None,
            features,
        )

    def shortlist(self, histories: Histories, scores: Tensor, angles: Angles | None) -> Shortlist:
        """The candidates of each history, given the network's `scores` on the host."""
        known = Histories(self._counted(histories.items), histories.offsets)
        dated = self.clock and self.clock.dated(histories)
        habits = Habits.of(dated) if dated else None
        walk = Walk.of(self.lags, known, self._share(3 / 8)) if self.settings.two_hops else None
        items, scores = self._candidates(histories, scores, habits, walk)

        candidates = items.numpy()
        counted = self._counted(candidates)
        features = [self._context(known, counted, scores), self.lags.sums(known, counted)]
        if walk:
            features.append(walk.features(counted))
        if self.trends:
            features.append(self.trends.statistics[counted])
        if habits:
            behind_best = (scores - scores.amax(1, keepdim=True)).clamp(min=-30)
            features += [habits.features(candidates), behind_best[..., None].numpy()]
        if self.features:
            is_new = self._is_new(candidates)[..., None]
            features += [likeness(self.features, histories, candidates), is_new]
        if angles:
            features.append(angles.features(histories, candidates, scores))
        if self.regression:
            features.append(self.regression.features(known, counted))
        if dated and self.seasons:
            features.append(self.seasons.features(dated, candidates))
        if dated and self.repeats:
            features.append(self.repeats.features(dated, candidates))
        if self.recent:
            features.append(browsing_features(self.lags, self.recent, known, counted))
        return Shortlist(items, scores, torch.from_numpy(np.concatenate(features, 2, dtype="f")))

    def _share(self, share: float) -> int:
        return math.ceil(share * self.settings.candidates)

    def _counted(self, items: Ints) -> Ints:
        return rows_in(self.lags.counts, items)

    def _is_new(self, items: Ints) -> np.ndarray:
        return self.lags.counts[self._counted(items), 0] == 0

    def _candidates(
        self, histories: Histories, scores: Tensor, habits: Habits | None, walk: Walk | None
    ) -> tuple[Tensor, Tensor]:
        """The user's own items, the trending, the new and the walk's; then the network's best."""
        priority, size = scores.clone(), min(self.settings.candidates, scores.shape[1] - 1)
        priority[:, 0] = -torch.inf
        if walk:
            priority[walk.stops.owners, walk.stops.items] += _CERTAIN / 2
        if self.settings.exclude_history:
            priority[histories.owners, histories.items] = -torch.inf
        if habits and self.features:
            new = np.flatnonzero(self._is_new(np.arange(scores.shape[1])))  # item 0 comes first
            best = top_k(priority[:, new], _NEW_CANDIDATES)[1]
            priority[np.arange(len(scores))[:, None], new[best.numpy()]] += _CERTAIN
        if habits and self.trends:
            priority[:, self.trends.trending] += _CERTAIN
        if not self.settings.exclude_history:
            own = habits.favourites(self._share(1 / 2)) if habits else histories.last(AGES[-1])
            priority[own.owners, own.items] += _CERTAIN
        priority, items = largest(priority, size, ordered=False)
        return items, scores.gather(1, items).masked_fill_(priority == -torch.inf, NO_CHANCE)

    def _context(self, histories: Histories, candidates: Ints, scores: Tensor) -> Floats:
        """The network's view, the candidate's counts, and those of the history; all around zero."""
        likelihoods = scores.float().log_softmax(1).clamp(min=-30).numpy()
        counts, latest = self.lags.popularity, histories.items[histories.offsets[1:] - 1]
        of_rows = [likelihoods.max(1) / 3 + 1, np.log(histories.lengths) - 2, counts[latest, 0]]
        context = np.empty((*candidates.shape, 7), np.float32)
        context[..., 0], context[..., 1:4] = likelihoods / 3 + 2, counts[candidates]
        context[..., 4:] = np.column_stack(of_rows)[:, None]
        return context
