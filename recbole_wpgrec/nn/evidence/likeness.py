"""How much a candidate's features resemble those of a user's latest items."""

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from recbole_wpgrec.data.features import Features
from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.evidence.compiled import compiled
from recbole_wpgrec.nn.settings import WPGRecSettings

LIKENESS_FEATURES = 4

_COMPARED = 16  # items of a history
_TASTE_ITEMS = 64
_LIKENESS_WEIGHT = 30


class NewItems:
    """The items that have not trained, which the network alone tells apart poorly."""

    def __init__(self, features: Features, numbers: Ints, settings: WPGRecSettings) -> None:
        self.features, self.numbers, self.settings = features, numbers, settings
        self._tokens = features.tokens[numbers].T.tocsr()
        self._vectors = features.vectors[numbers].T
        self.usual_scores: Tensor | float = 0  # what the network gives each, whoever asks

    def reorder(self, scores: Tensor, histories: Histories) -> Tensor:
        """In place. Likeness orders them, and the network says how far the best one gets."""
        numbers = to_device_of(scores, self.numbers)
        own = scores.index_select(1, numbers)
        likeness = to_device_of(own, self.likeness(histories))
        ordered = own - self.usual_scores + _LIKENESS_WEIGHT * likeness
        ordered += own.amax(1, keepdim=True) - ordered.amax(1, keepdim=True)
        return scores.index_copy_(1, numbers, ordered)

    def likeness(self, histories: Histories) -> Floats:
        """To each history as a whole, (rows, new items); 0 for those that are in it."""
        recent = histories.last(_TASTE_ITEMS)
        weights = self.settings.taste_decay**recent.rows_after
        weights[np.isin(recent.items, self.numbers)] *= self.settings.new_taste_weight
        weights /= np.sqrt(np.bincount(recent.owners, weights**2))[recent.owners]
        shape = len(recent), len(self.features.vectors)
        taste = sp.csr_array((weights, (recent.owners, recent.items)), shape, np.float32)
        sums = (taste @ self.features.tokens @ self._tokens).toarray()
        sums += taste @ self.features.vectors @ self._vectors
        sums[taste[:, self.numbers].nonzero()] = 0
        return sums


def likeness(features: Features, histories: Histories, candidates: Ints) -> Floats:
    """The cosine to the last item, to the one before, and the mean and largest to the 14 before.

    Returns (rows, candidates, LIKENESS_FEATURES).
    """
    latest, tokens = histories.newest(_COMPARED), features.tokens  # item 0 has nothing
    cosines = features.vectors[candidates] @ features.vectors[latest].transpose(0, 2, 1)
    matrix = tokens.indptr, tokens.indices, tokens.data
    _add_products(matrix, tokens.shape[1], latest, candidates, cosines)
    older, counts = cosines[..., 2:], histories.lengths.clip(3, _COMPARED).astype(np.float32) - 2
    summaries = [cosines[..., 0], cosines[..., 1], older.sum(2) / counts[:, None], older.max(2)]
    return 3 * np.stack(summaries, axis=2)


@compiled
def _add_products(
    matrix: tuple, width: int, latest: Ints, candidates: Ints, products: Floats
) -> None:
    starts, tokens, weights = matrix
    held = np.zeros((width, _COMPARED), np.float32)  # the latest items' rows, made dense
    for row in range(len(latest)):
        for age, item in enumerate(latest[row]):
            for n in range(starts[item], starts[item + 1]):
                held[tokens[n], age] = weights[n]
        for place, item in enumerate(candidates[row]):
            for n in range(starts[item], starts[item + 1]):
                for age in range(_COMPARED):
                    products[row, place, age] += weights[n] * held[tokens[n], age]
        for age, item in enumerate(latest[row]):
            for n in range(starts[item], starts[item + 1]):
                held[tokens[n], age] = 0
