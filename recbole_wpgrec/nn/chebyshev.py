"""Stage 4: Chebyshev propagation on the user–item graph, folded into item tables.

Linear Chebyshev layers are one polynomial in Â = D^−½ A D^−½: H = Σ_m Âᵐ H⁽⁰⁾ W_m, where
H⁽⁰⁾ = [P; E] stacks the users' band summaries on the item embeddings. With Q_m the item rows of
Âᵐ H⁽⁰⁾, an item gets Σ_m Q_m W_m, and a user with the normalised row of edges r gets
p W_0 + r Σ_{m≥1} Q_{m−1} W_m. So the graph is needed only to make the tables Q_m.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.arrays import beside
from recbole_wpgrec.nn.gather import history_sums


@dataclass(frozen=True)
class GraphTables:
    """All that the model needs of one graph."""

    inverse_root_degrees: Tensor  # (items,), and 0 for an item without edges
    hops: list[Tensor]  # Q_1, Q_2, ...: (items, bands, width) if m is odd, else (items, 1, width)

    @cached_property
    def band_means(self) -> Tensor:
        """Each Q_m averaged over the bands, side by side."""
        return torch.cat([hop.mean(1) for hop in self.hops], dim=1)

    def tensors(self) -> dict[str, Tensor]:
        hops = {f"hop{m}": hop for m, hop in enumerate(self.hops, 1)}
        return {"inverse_root_degrees": self.inverse_root_degrees} | hops

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "GraphTables":
        hops = [tensors[f"hop{m}"] for m in range(1, len(tensors))]
        return cls(tensors["inverse_root_degrees"], hops)


def _as_tensor(matrix: sp.csr_array, like: Tensor) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR support a beta
        return torch.sparse_csr_tensor(
            torch.from_numpy(matrix.indptr),
            torch.from_numpy(matrix.indices),
            torch.from_numpy(matrix.data),
            matrix.shape,
            dtype=like.dtype,
            device=like.device,
        )


def propagate(edges: Histories, summaries: Tensor, embeddings: Tensor, hops: int) -> GraphTables:
    """Make the tables of the graph `edges`, whose users have `summaries`, (users, bands, width)."""
    item_count, width = embeddings.shape
    degrees = np.bincount(edges.items, minlength=item_count)
    item_scale = (degrees > 0) / np.sqrt(np.maximum(degrees, 1))
    weights = item_scale[edges.items] / np.sqrt(edges.lengths[edges.owners])
    matrix = sp.csr_array((weights, edges.items, edges.offsets), (len(edges), item_count))
    from_users = matrix.T.tocsr()  # transposing sorts the indices, which torch requires
    to_items = _as_tensor(from_users, embeddings)
    to_users = _as_tensor(from_users.T.tocsr(), embeddings)

    tables = [embeddings, to_items @ summaries.flatten(1)]
    while len(tables) <= hops:
        tables.append(to_items @ (to_users @ tables[-2]))
    return GraphTables(
        beside(embeddings, item_scale),
        [table.view(item_count, -1, width) for table in tables[1:]],
    )


class ChebyshevFilter(nn.Module):
    """H⁽ˡ⁾ = Σ_k T_k(−Â) H⁽ˡ⁻¹⁾ Θ_k⁽ˡ⁾, with Θ shared by the bands."""

    def __init__(self, width: int, order: int, layers: int) -> None:
        super().__init__()
        self.hops = order * layers
        theta = 0.01 * torch.randn(layers, order + 1, width, width)
        theta[:, 0] += torch.eye(width)  # training starts near the identity
        self.theta = nn.Parameter(theta)

    def polynomial(self) -> Tensor:
        """Return W_0, W_1, ..., (hops + 1, width, width)."""
        terms = self.theta.shape[1]
        powers = np.zeros((terms, terms))  # T_k(−x) = Σ_m powers[k, m] xᵐ
        for k, row in enumerate(powers):
            row[: k + 1] = (-1) ** k * np.polynomial.chebyshev.cheb2poly([0] * k + [1])
        product, *layers = torch.einsum("km,lkij->lmij", beside(self.theta, powers), self.theta)
        for layer in layers:
            shifted = [
                nn.functional.pad(product @ matrix, (0, 0, 0, 0, power, terms - 1 - power))
                for power, matrix in enumerate(layer)
            ]
            product = torch.stack(shifted).sum(0)
        return product


def neighbour_sums(prefixes: Prefixes, embeddings: Tensor, graph: GraphTables) -> list[Tensor]:
    """Return r Q_0, r Q_1, ..., each (rows, bands or 1, width), with r_i = 1 / √(n d_i)."""
    tables = [table.flatten(1) for table in (embeddings, *graph.hops[:-1])]
    sums = history_sums(prefixes, tables, graph.inverse_root_degrees)
    return [total.view(len(total), -1, embeddings.shape[1]) for total in sums]
