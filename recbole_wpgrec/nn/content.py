"""An extension: an item's vector is its id's own, plus one made of its features."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from recbole_wpgrec.data.features import Features, ItemEncoder
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.items import ItemTable
from recbole_wpgrec.data.queries import Mask
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.network import WPGRecNetwork

_MATRIX_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Content:
    """The features of each item number, and the encoder that reads a newer table alike."""

    encoder: ItemEncoder
    features: Features

    @classmethod
    def of(cls, table: ItemTable, item_ids: list[str]) -> Self:
        encoder = ItemEncoder.fit(table)
        return cls(encoder, encoder.encode(table, [])).updated(table, item_ids)

    def updated(self, table: ItemTable, item_ids: list[str]) -> Self:
        """With the rows of `table` in place of the present ones. Other items keep theirs."""
        old, new = self.features, self.encoder.encode(table)
        in_table, numbers = np.append(-1, table.rows_of(item_ids[1:])), np.arange(len(item_ids))
        kept = np.where(numbers < len(old.vectors), len(new.vectors) + numbers, -1)
        rows = np.where(in_table >= 0, in_table, kept)  # −1 is the empty row at the end
        empty = np.zeros((1, new.tokens.shape[1]), np.float32)
        tokens = sp.vstack([new.tokens, old.tokens, sp.csr_matrix(empty)], "csr")
        vectors = np.pad(np.concatenate([new.vectors, old.vectors]), [(0, 1), (0, 0)])
        return type(self)(self.encoder, Features(tokens[rows], vectors[rows]))

    def add_to(self, network: WPGRecNetwork) -> None:
        settings = network.settings
        network.embeddings = DescribedEmbeddings(
            network.embeddings, self.features, settings.embedding_size, settings.hidden_id_prob
        )

    def tensors(self) -> dict[str, Tensor]:
        fields, arrays = self.encoder.state()
        parts: dict[str, Any] = {
            part: getattr(self.features.tokens, part) for part in _MATRIX_PARTS
        }
        parts["vectors"] = self.features.vectors
        parts["encoder"] = np.frombuffer(json.dumps(fields).encode(), np.uint8)
        return {name: torch.tensor(array) for name, array in (parts | arrays).items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        encoder = ItemEncoder.from_state(json.loads(arrays["encoder"].tobytes()), arrays)
        shape = len(arrays["vectors"]), len(encoder.vocabulary)
        tokens = sp.csr_matrix(tuple(arrays[part] for part in _MATRIX_PARTS), shape)
        return cls(encoder, Features(tokens, arrays["vectors"]))


class DescribedEmbeddings(nn.Module):
    """e_i = id_i + Σ_t tfidf_it token_t + vector_i W.

    Training hides some ids in each step, so that the features learn to stand alone, as they must
    for a new item.
    """

    def __init__(self, ids: nn.Module, features: Features, width: int, hidden_share: float) -> None:
        super().__init__()
        self.ids, self.features, self.hidden_share = ids, features, hidden_share
        self.tokens = nn.Parameter(0.02 * torch.randn(features.tokens.shape[1], width))
        self.projection = nn.Parameter(0.02 * torch.randn(features.vectors.shape[1], width))

    def forward(self, items: Ints | None = None) -> Tensor:
        ids = self.ids(items)
        if self.training and self.hidden_share:
            ids = ids * (torch.rand_like(ids[:, :1]) >= self.hidden_share)
        return ids + self.content(np.arange(len(ids)) if items is None else items)

    def content(self, items: Ints) -> Tensor:
        vectors = to_device_of(self.projection, self.features.vectors[items]) @ self.projection
        if not len(self.tokens):
            return vectors
        return _SparseProduct.apply(self.features.tokens[items], self.tokens) + vectors

    def of_all(self, trained: Mask) -> tuple[Tensor, Mask]:
        """The vectors of the catalogue and of the new items, and which items have any."""
        tokens, vectors = self.features
        table, has_vector = self.content(np.arange(len(vectors))), vectors.any(axis=1)
        table[: len(trained)] += self.ids(None) * to_device_of(table, trained[:, None])
        has_vector |= np.diff(tokens.indptr) > 0
        has_vector[: len(trained)] |= trained
        return table, has_vector


class _SparseProduct(torch.autograd.Function):
    """`matrix @ table`. Its gradient is such a product too, which beats torch's several times."""

    @staticmethod
    def forward(ctx: Any, matrix: sp.csr_matrix, table: Tensor) -> Tensor:
        ctx.matrix = matrix
        weights, columns, starts = (to_device_of(table, getattr(matrix, p)) for p in _MATRIX_PARTS)
        table = table.detach().contiguous()  # or torch prepares a backward pass of its own
        return embedding_bag(columns, table, starts[:-1], mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _SparseProduct.apply(ctx.matrix.T.tocsr(), gradient)


def features_of(network: WPGRecNetwork) -> Features | None:
    embeddings = network.embeddings
    return embeddings.features if isinstance(embeddings, DescribedEmbeddings) else None
