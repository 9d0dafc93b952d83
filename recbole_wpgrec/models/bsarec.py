"""BSARec, the strongest sequential baseline of the WPGRec paper."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor

from recbole_wpgrec.config import BSARecSettings
from recbole_wpgrec.nn.bsarec import BSARecEncoder


class BSARec(SequentialRecommender):
    """Self-attention mixed with a Fourier filter that rescales high frequencies."""

    settings_class = BSARecSettings

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        settings = BSARecSettings.read(config.final_config_dict)
        self.encoder = BSARecEncoder(settings, self.n_items, self.max_seq_length)

    def forward(self, interaction: Interaction) -> Tensor:
        # RecBole pads on the right; the Fourier filter needs the latest item in a fixed place.
        windows, lengths = interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        source = torch.arange(-self.max_seq_length, 0, device=windows.device) + lengths[:, None]
        return self.encoder(windows.gather(1, source.clamp(min=0)) * (source >= 0))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        scores = self.full_sort_predict(interaction)
        return torch.nn.functional.cross_entropy(scores, interaction[self.POS_ITEM_ID])

    def predict(self, interaction: Interaction) -> Tensor:
        return (self(interaction) * self.encoder.items(interaction[self.ITEM_ID])).sum(1)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self(interaction) @ self.encoder.items.weight.T
