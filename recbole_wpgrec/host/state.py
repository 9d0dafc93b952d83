"""A RecBole model's state as plain tensors, which need no pickle."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_wpgrec.data.split import TEST
from recbole_wpgrec.host.dataset import ProtocolDataset
from recbole_wpgrec.host.patches import to_device
from recbole_wpgrec.serving.saved import SavedModel, class_path

Snapshot = dict[str, dict[str, Any]]


def snapshot(model: AbstractRecommender) -> Snapshot:
    """Copy all that training changes. Arrays such as EASE's are fixed when the model is built."""
    other = model.other_parameter()
    return {
        "weights": {name: tensor.clone() for name, tensor in model.state_dict().items()},
        "other": {name: None for name, value in other.items() if value is None}
        | {name: value.detach().clone() for name, value in other.items() if torch.is_tensor(value)},
    }


def restore(model: AbstractRecommender, state: Snapshot) -> None:
    model.load_state_dict(state["weights"])
    model.load_other_parameter(to_device(state["other"], model.device))


def export(model: AbstractRecommender, config: Config, dataset: ProtocolDataset) -> SavedModel:
    """The weights, the id maps, and the histories from which the test lists were made.

    A model with the method `saved_tensors` says itself what it needs beside its weights.
    """
    histories = dataset.split.histories(TEST)
    values: dict[str, Any] = {
        "histories.items": histories.items,
        "histories.offsets": histories.offsets,
        "histories.times": histories.times,
    }
    if hasattr(model, "saved_tensors"):
        values |= model.saved_tensors()
    else:
        values |= {f"other.{name}": value for name, value in model.other_parameter().items()}

    tensors: dict[str, Tensor] = {}
    for name, value in (model.state_dict() | values).items():
        tensors |= {key: tensor.detach().cpu() for key, tensor in _as_tensors(name, value).items()}
    item_ids = dataset.item_ids[: dataset.described_item_num]
    return SavedModel(
        model=config.model,
        config=config.resolved | config.chosen,
        user_ids=dataset.field2id_token[dataset.uid_field].tolist(),
        item_ids=item_ids.tolist(),
        tensors=tensors,
        model_class=class_path(config.model_class),
        new_items=len(item_ids) - dataset.item_num,
    )


def _as_tensors(name: str, value: Any) -> dict[str, Tensor]:
    if torch.is_tensor(value) and value.is_sparse:
        value = value.coalesce()
        return {f"{name}.indices": value.indices(), f"{name}.values": value.values()}
    if sp.issparse(value):
        value = value.tocoo()
        indices, values = torch.tensor(np.stack(value.coords)), torch.tensor(value.data)
        return {f"{name}.indices": indices, f"{name}.values": values}
    return {name: torch.as_tensor(value)} if isinstance(value, Tensor | np.ndarray) else {}
