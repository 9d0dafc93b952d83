"""The newest training rows, kept from network and counts until the correction is fitted on them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch

from recbole_wpgrec.data.histories import Histories, in_pieces
from recbole_wpgrec.data.queries import Queries, later_visits
from recbole_wpgrec.data.visits import cut_time, visit_starts
from recbole_wpgrec.evaluation.accuracy import hits
from recbole_wpgrec.evaluation.ranking import rows_at_once
from recbole_wpgrec.nn.content import features_of
from recbole_wpgrec.nn.correction import Examples
from recbole_wpgrec.nn.evidence import NO_CHANCE, Evidence
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.scoring import Scorer

MOST_EXAMPLES = 12_000

_TARGETS = 24_000  # without times, about as many as are worth withholding
_VISITS = 4_000  # with times, as many as are enough
_CUTS = (0.9, 0.8, 0.7, 0.6)  # of the rows, for as long as the later visits are too few
_ROWS_AT_ONCE = 1024

Period = tuple[Histories, Queries]  # the rows that are counted, and those that are then asked for


class Withheld:
    """The network trains on `earlier`. Each of `periods` asks for rows that come after those."""

    def __init__(self, histories: Histories, seed: int) -> None:
        self.seed = seed
        if histories.times is None:
            self.periods = [_last_items(histories, np.random.default_rng(seed))]
        else:
            self.periods = list(_last_periods(histories))
        self.earlier = self.periods[-1][0] if self.periods else histories

    def fit_correction(self, network: WPGRecNetwork, wanted: int = MOST_EXAMPLES) -> None:
        graph, features = TrainingGraph(network, self.earlier).tables(), features_of(network)

        def tests() -> Iterator[tuple[Scorer, Queries]]:
            for counted, queries in self.periods:
                evidence = Evidence.of(network.settings, counted, network.item_count, features)
                yield Scorer(network, graph, evidence), queries

        if examples := collect_examples(tests(), self.seed, wanted):
            network.correction.fit(examples)


def _last_items(histories: Histories, rng: np.random.Generator) -> Period:
    """Some users' last item or, if users are few, their last items."""
    lengths = histories.lengths
    wanted = _TARGETS / max(int(np.sum(lengths > 2)), 1)
    counts = np.minimum(wanted + rng.random(len(lengths)), np.maximum(lengths // 10, 1))
    counts = counts.astype(np.int64) * (lengths > 2)  # each keeps a target to train on
    asked = histories.rows_after < counts[histories.owners]
    known = np.ones(histories.items.max() + 1, dtype=bool)
    return histories.only(~asked), Queries.of_visits(histories, asked, ~asked, known, _TARGETS)


def _last_periods(histories: Histories) -> Iterator[Period]:
    """The newest tenths of a timed log, the newest first."""
    times = histories.times
    assert times is not None
    follows_a_visit = visit_starts(histories) > histories.offsets[histories.owners]
    end, visits = np.inf, 0
    for share in _CUTS:
        start = cut_time(times, share)
        if visits >= _VISITS or not follows_a_visit[times < start].any():
            return
        queries = later_visits(histories, start, end)
        if len(queries):
            yield histories.only(times < start), queries
        end, visits = start, visits + len(queries)


@torch.no_grad()
def collect_examples(
    tests: Iterable[tuple[Scorer, Queries]], seed: int, wanted: int = MOST_EXAMPLES
) -> Examples | None:
    """Shortlists for queries whose targets the scorer beside them has not trained on."""
    store: list[torch.Tensor] = []  # filled in place, as joining pieces would double the memory
    count = 0
    for examples in (each for test in tests for each in _examples(*test, seed)):
        parts = [part[: wanted - count] for part in examples]
        if not store:
            store = [part.new_empty(wanted, *part.shape[1:]) for part in parts]
        for whole, part in zip(store, parts, strict=True):
            whole[count : count + len(part)] = part
        if (count := count + len(parts[0])) == wanted:
            break
    return Examples(*(whole[:count] for whole in store)) if count else None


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
