"""What a model makes of one user's history."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recbole_wpgrec.data.histories import Histories, Ints, in_pieces
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.evaluation.ranking import exclude, rows_at_once
from recbole_wpgrec.nn.gate import EvenGate
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.serving.catalogue import Titles
from recbole_wpgrec.serving.recommender import Recommender

_REASONS = 3
_ITEMS_TRIED = 200


class Listed(NamedTuple):
    label: str
    score: float
    reasons: list[tuple[str, float]]  # past items, and how far the log-probability falls without
    remarks: list[str]  # that the user has had it, that it is trending, or that it is new


@dataclass(frozen=True)
class Explanation:
    """The arrays over time include `tau` boundary tokens at each end."""

    model: str
    user: str
    history: list[str]  # all of it, oldest first
    tau: int
    magnitudes: np.ndarray  # ‖z_t‖, (bands, time)
    attention: np.ndarray  # (bands, time)
    gate: np.ndarray  # (bands,)
    has_gate: bool
    listed: list[Listed]

    @classmethod
    def of(
        cls,
        recommender: Recommender,
        user: object,
        k: int,
        titles: Titles | None,
        options: ReadOptions,
    ) -> Self:
        [user_id], history = recommender.memory.known([user])
        if not len(history.items):
            raise InputError(f"The model does not know the user {user_id!r}")
        labels, scorer = recommender.items.ids, recommender.scorer
        if titles is not None:
            names = recommender.items.titles(titles, options)
            labels = np.where(names == "", labels, names + " [" + labels + "]")

        best = recommender.recommend(k=k, users=[user_id])
        items = recommender.items.numbers(best.item_id)
        tried, falls = _falls(scorer, history, items)
        listed = []
        for item, score, fall in zip(items, best.score, falls.T, strict=True):
            strongest = np.argsort(-fall)[:_REASONS]
            reasons = [(labels[tried[n]], fall[n]) for n in strongest if fall[n] > 0]
            listed.append(Listed(labels[item], score, reasons, _remarks(scorer, history, item)))
        encoding = scorer.encode(history)
        return cls(
            model=recommender.saved.model,
            user=user_id,
            history=labels[history.items].tolist(),
            tau=encoding.subbands.layout.tau,
            magnitudes=encoding.subbands.values()[0].norm(dim=2).detach().numpy(),
            attention=encoding.attention[0].numpy(),
            gate=encoding.log_gate[0].exp().numpy(),
            has_gate=not isinstance(scorer.network.gate, EvenGate),
            listed=listed,
        )


def _falls(scorer: Scorer, history: Histories, listed: Ints) -> tuple[Ints, np.ndarray]:
    """The recent items, and how far each listed one's log-probability falls without each."""

    def likelihoods(histories: Histories) -> np.ndarray:
        return exclude(scorer.scores(histories), None).log_softmax(1)[:, listed].numpy()

    tried, whole = np.unique(history.last(_ITEMS_TRIED).items), likelihoods(history)
    if len(history.distinct.items) == 1:  # set it against an even guess
        return tried, whole + np.log(len(scorer.items) - 1)
    without = []
    for some in in_pieces(tried, rows_at_once(max(len(scorer.items), 10 * len(history.items)))):
        copies = history.take(np.zeros_like(some))
        without.append(likelihoods(copies.only(copies.items != some[copies.owners])))
    return tried, whole - np.concatenate(without)


def _remarks(scorer: Scorer, history: Histories, item: int) -> list[str]:
    remarks, evidence = [], scorer.evidence
    if count := int(np.sum(history.items == item)):
        remarks.append(f"The user has had it before: {'once' if count == 1 else f'{count} times'}.")
    if evidence and evidence.clock and evidence.trends and item in evidence.trends.trending:
        place = evidence.trends.trending.tolist().index(item) + 1
        remarks.append(f"It is trending: number {place} in the newest rows.")
    if item >= scorer.network.item_count:
        remarks.append("It is new, and listed by its features.")
    return remarks
