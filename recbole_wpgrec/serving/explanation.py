"""What a model makes of one user's history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.data.logs import ReadOptions
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.serving.recommender import Recommender

_REASONS = 3
_ITEMS_TRIED = 200


class Listed(NamedTuple):
    label: str
    score: float
    reasons: list[tuple[str, float]]  # past items, and how far the log-probability falls without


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
    @torch.no_grad()
    def of(
        cls,
        recommender: Recommender,
        user: object,
        k: int,
        titles: Source | Mapping[Any, str] | None,
        options: ReadOptions,
    ) -> Self:
        [user_id], histories = recommender.known_histories([user])
        labels, network = recommender.item_ids, recommender.scorer.network
        if titles is not None:
            names = recommender.titles(titles, options)
            labels = np.where(names == "", labels, names + " [" + labels + "]")
        prefixes = Prefixes.of(histories, Runs.whole(histories, np.array([0])), network.window)
        with network.without_dropout():
            subbands = network.subbands(prefixes)

        best = recommender.recommend(k=k, users=[user_id])
        tried, falls = _falls(recommender.scorer, histories)
        listed = []
        for item, score in zip(recommender.item_numbers(best.item_id), best.score, strict=True):
            strongest = np.argsort(-falls[:, item])[:_REASONS]
            reasons = [(labels[tried[n]], falls[n, item]) for n in strongest if falls[n, item] > 0]
            listed.append(Listed(labels[item], score, reasons))
        return cls(
            model=recommender.saved.model,
            user=user_id,
            history=labels[histories.items].tolist(),
            tau=network.tau,
            magnitudes=network.bands(prefixes.tokens).norm(dim=2).numpy(),
            attention=subbands.attention[0][..., 0].numpy(),
            gate=subbands.log_gate[0].exp().numpy(),
            has_gate=network.gate is not None,
            listed=listed,
        )


def _falls(scorer: Scorer, history: Histories) -> tuple[np.ndarray, np.ndarray]:
    """The recent items, and how far each candidate's log-probability falls without each of them."""
    items = history.items
    tried = np.unique(history.last(_ITEMS_TRIED).items)
    variants = [items, *(items[items != item] for item in tried)]
    if not len(variants[-1]):  # a single item: set it against an even guess
        variants.pop()
    lengths = np.array([len(variant) for variant in variants])
    scores = scorer.scores(Histories.from_lengths(np.concatenate(variants), lengths))
    likelihoods = scores.log_softmax(1).numpy()
    without = likelihoods[1:] if len(variants) > 1 else -np.log(scores.shape[1])
    return tried, likelihoods[:1] - without
