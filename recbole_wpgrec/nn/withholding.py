"""The newest training rows, kept from network and counts until the correction is fitted on them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from recbole_wpgrec.data.histories import Histories, in_pieces
from recbole_wpgrec.data.queries import Queries, later_visits
from recbole_wpgrec.data.visits import cut_time, follows_a_visit
from recbole_wpgrec.evaluation.accuracy import hits
from recbole_wpgrec.evaluation.ranking import rows_at_once
from recbole_wpgrec.nn.content import features_of
from recbole_wpgrec.nn.correction import Examples
from recbole_wpgrec.nn.evidence import NO_CHANCE, Evidence
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.scoring import Scorer

MOST_EXAMPLES = 12_000

_TARGETS = 24_000  # without times, about as many as are enough in a period
_MOST_PERIODS = 3  # without times
_VISITS = 30_000  # with times, as many as are enough
_CUTS = (0.9, 0.8, 0.7, 0.6)  # of the rows, for as long as the later visits are too few
_ROWS_AT_ONCE = 1024


class Period(NamedTuple):
    """The rows that may train and be counted, and queries for some that come after them."""

    earlier: Histories
    queries: Queries

    def scorer(self, network: WPGRecNetwork) -> Scorer:
        features = features_of(network)
        evidence = Evidence.of(network.settings, self.earlier, network.item_count, features)
        return Scorer(network, TrainingGraph(network, self.earlier).tables(), evidence)


def withheld_periods(histories: Histories, seed: int, epochs: int) -> list[Period]:
    """What each of `epochs` withholds, the oldest first. A log of too few visits has nothing."""
    if histories.times is not None:
        periods = [*islice(_last_tenths(histories), epochs)][::-1]
        return periods[:1] * (epochs - len(periods)) + periods

    # Each period gives the correction more examples. A large log has few epochs, and needs one.
    rng = np.random.default_rng(seed)
    periods = [_last_items(histories, rng)]
    while len(periods) < min(epochs - 2, _MOST_PERIODS):
        if not len((older := _last_items(periods[0].earlier, rng)).queries):
            break
        periods.insert(0, older)
    return [periods[epoch * len(periods) // epochs] for epoch in range(epochs)]


def _last_items(histories: Histories, rng: np.random.Generator) -> Period:
    """Each user's last item or, if users are few, their last items."""
    lengths = histories.lengths
    wanted = max(_TARGETS / max(int(np.sum(lengths > 2)), 1), 1)
    counts = np.minimum(wanted + rng.random(len(lengths)), np.maximum(lengths // 10, 1))
    counts = counts.astype(np.int64) * (lengths > 2)  # each keeps a target to train on
    asked = histories.rows_after < counts[histories.owners]
    known = np.ones(histories.items.max() + 1, dtype=bool)
    queries = Queries.of_visits(histories, asked, ~asked, known, _TARGETS)
    return Period(histories.only(~asked), queries)


def _last_tenths(histories: Histories) -> Iterator[Period]:
    """The newest tenths of a timed log, the newest first."""
    times = histories.times
    assert times is not None
    returns, end, visits = follows_a_visit(histories), np.inf, 0
    for share in _CUTS:
        start = cut_time(times, share)
        if visits >= _VISITS or not returns[times < start].any():
            return
        queries = later_visits(histories, start, end)
        if len(queries):
            yield Period(histories.only(times < start), queries)
        end, visits = start, visits + len(queries)


@torch.no_grad()
def fit_correction(
    scorer: Scorer, queries: Queries, seed: int, afresh: bool, wanted: int = MOST_EXAMPLES
) -> None:
    """Fit the scorer's correction on `queries`, whose targets it must not have trained on."""
    store: list[torch.Tensor] = []  # filled in place, as joining pieces would double the memory
    count = 0
    for examples in _examples(scorer, queries, seed):
        parts = [part[: wanted - count] for part in examples]
        if not store:
            store = [part.new_empty(wanted, *part.shape[1:]) for part in parts]
        for whole, part in zip(store, parts, strict=True):
            whole[count : count + len(part)] = part
        if (count := count + len(parts[0])) == wanted:
            break
    if count:
        scorer.network.correction.fit(Examples(*(whole[:count] for whole in store)), afresh)


def _examples(scorer: Scorer, queries: Queries, seed: int) -> Iterator[Examples]:
    queries = replace(queries, known=np.bincount(scorer.known, minlength=len(queries.known)) > 0)
    # Figures are means over users, so one with many visits counts for less in each.
    worth = np.bincount(queries.users)[queries.users] ** -0.5
    order = np.random.default_rng(seed).permutation(len(queries))
    for index in in_pieces(order, min(rows_at_once(len(scorer.items)), _ROWS_AT_ONCE)):
        histories = queries.histories(index)
        for rows, (items, scores, features) in scorer.shortlists(
            histories, scorer.products(histories)
        ):
            found = hits(queries.targets.take(index[rows]), items.numpy())
            found &= scores.numpy() > NO_CHANCE
            kept = np.flatnonzero(found.any(axis=1))
            weights = worth[index[rows]] * found.sum(axis=1).clip(min=1) ** -0.3
            weights = torch.from_numpy(found * weights[:, None]).float()
            yield Examples(scores[kept], features[kept].half(), weights[kept])
