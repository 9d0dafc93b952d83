"""PCTM (Petrov et al., RecSys 2026): a sequential baseline that only counts transitions."""

from typing import Annotated

import numpy as np
import scipy.sparse as sp
import torch
from pydantic import Field
from recbole.config import Config
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_wpgrec.config import Count, Positive, Settings
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.visits import visit_starts
from recbole_wpgrec.host.dataset import ProtocolDataset
from recbole_wpgrec.models.rules import Trending

_FORGOTTEN = 1e-6  # an item of less weight is skipped


class PCTMSettings(Settings):
    max_distance: Count
    distance_power: float
    prior_strength: Positive
    history_decay: Annotated[float, Field(ge=0, le=1)]
    popularity_weight: float


class PCTM(Trending):
    """score(a) = Σⱼ wⱼ log(1 + C[hⱼ, a] × items / τ) + λ log popularity(a).

    C counts how often an item follows another. The weights w of the history h fall from its newest
    item, and add up to 1. Where the protocol has visits, a step is a visit.
    """

    settings_class = PCTMSettings

    def __init__(self, config: Config, dataset: ProtocolDataset) -> None:
        super().__init__(config, dataset)
        self.settings = settings = PCTMSettings.read(config.final_config_dict)
        train = dataset.split.train
        counts = count_transitions(train, self.n_items, settings)
        self.evidence = (counts * ((self.n_items - 1) / settings.prior_strength)).log1p()
        popularity = np.bincount(train.items, minlength=self.n_items).clip(min=1)
        self.prior = settings.popularity_weight * np.log(popularity)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        histories = self.read_histories(interaction)
        steps, owners = _steps(histories), histories.owners
        weights = self.settings.history_decay ** (steps[histories.offsets[owners + 1] - 1] - steps)
        weights = weights / np.bincount(owners, weights)[owners]
        kept, shape = weights > _FORGOTTEN, (len(histories), self.n_items)
        weighted = sp.csr_array((weights[kept], (owners[kept], histories.items[kept])), shape)
        return torch.from_numpy((weighted @ self.evidence).toarray() + self.prior).to(self.device)


def count_transitions(train: Histories, item_count: int, settings: PCTMSettings) -> sp.csr_array:
    """C[b, a]: each time that a is d ≤ `max_distance` steps after b adds d^−`distance_power`."""
    steps = _steps(train)
    items = sp.csr_array((np.ones(len(steps)), (steps, train.items)), (steps[-1] + 1, item_count))
    users = train.owners[np.unique(steps, return_index=True)[1]]
    counts = sp.csr_array((item_count, item_count))
    for distance in range(1, min(settings.max_distance, int(train.lengths.max()) - 1) + 1):
        earlier = np.flatnonzero(users[distance:] == users[:-distance])
        counts += distance**-settings.distance_power * (
            items[earlier].T @ items[earlier + distance]
        )
    return counts


def _steps(histories: Histories) -> Ints:
    """The number of each entry's visit, counted from 0 through all the histories."""
    return np.cumsum(visit_starts(histories) == np.arange(len(histories.items))) - 1
