"""Stage 4: Chebyshev propagation on the user–item graph, folded into item tables.

Linear Chebyshev layers are one polynomial in Â = D^−½ A D^−½: H = Σ_m Âᵐ H⁽⁰⁾ W_m, where
H⁽⁰⁾ = [P; E] stacks the users' band summaries on the item embeddings. With Q_m the item rows of
Âᵐ H⁽⁰⁾, an item gets Σ_m Q_m W_m, and a user with the normalised row of edges r gets
p W_0 + r Σ_{m≥1} Q_{m−1} W_m. So the graph is needed only to make the tables Q_m.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.embeddings import ItemVectors, history_sums
from recbole_wpgrec.nn.products import product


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
    def from_tensors(cls, tensors: dict[str, Tensor]) -> GraphTables:
        hops = [tensors[f"hop{m}"] for m in range(1, len(tensors))]
        return cls(tensors["inverse_root_degrees"], hops)


def _multiplier(matrix: sp.csr_array, like: Tensor) -> Callable[[Tensor], Tensor]:
    """x ↦ `matrix @ x`, by bags: on a CPU, torch's sparse product is several times slower."""
    columns, starts, weights = (
        to_device_of(like, array) for array in (matrix.indices, matrix.indptr[:-1], matrix.data)
    )
    return lambda x: embedding_bag(columns, x, starts, mode="sum", per_sample_weights=weights)


def propagate(edges: Histories, summaries: Tensor, embeddings: Tensor, hops: int) -> GraphTables:
    """Make the tables of the graph `edges`, whose users have `summaries`, (users, bands, width)."""
    item_count, width = embeddings.shape
    degrees = np.bincount(edges.items, minlength=item_count)
    item_scale = (degrees > 0) / np.sqrt(np.maximum(degrees, 1))
    weights = item_scale[edges.items] / np.sqrt(edges.lengths[edges.owners])
    matrix = sp.csr_array((weights, edges.items, edges.offsets), (len(edges), item_count))
    to_users, to_items = _multiplier(matrix, embeddings), _multiplier(matrix.T.tocsr(), embeddings)

    tables = [embeddings, to_items(summaries.flatten(1))]
    while len(tables) <= hops:
        tables.append(to_items(to_users(tables[-2])))
    return GraphTables(
        to_device_of(embeddings, item_scale),
        [table.view(item_count, -1, width) for table in tables[1:]],
    )


class Propagated(NamedTuple):
    """The users' h_u⁽ᵇ⁾ = combine(hops)[b]. As `combine` is linear, `mix` applies it only once."""

    hops: list[Tensor]  # each (rows, bands, width), or (rows, 1, width) if the bands agree
    combine: Callable[[Tensor], Tensor]  # from the hops side by side to (rows, width)

    def mix(self, gate: Tensor) -> Tensor:
        """Σ_b g_b h_u⁽ᵇ⁾, for a `gate`, (rows, bands), whose rows add up to 1."""
        shares = gate.to(self.hops[0].dtype)[..., None]
        mixed = [(shares * hop).sum(1) if hop.shape[1] > 1 else hop.squeeze(1) for hop in self.hops]
        return self.combine(torch.cat(mixed, dim=1))


class NoPropagation(nn.Module):
    """Users keep their summaries, and items their embeddings."""

    hops = 0

    def __init__(self, dropout: nn.Module) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(self, summaries: Tensor, *_: object) -> Propagated:
        return Propagated([summaries], self.dropout)

    def items(self, embeddings: Tensor, *_: object) -> Tensor:
        return embeddings


class ChebyshevFilter(nn.Module):
    """H⁽ˡ⁾ = Σ_k T_k(−Â) H⁽ˡ⁻¹⁾ Θ_k⁽ˡ⁾, with Θ shared by the bands."""

    def __init__(self, width: int, order: int, layers: int, dropout: nn.Module) -> None:
        super().__init__()
        self.hops, self.dropout = order * layers, dropout
        theta = 0.01 * torch.randn(layers, order + 1, width, width)
        theta[:, 0] += torch.eye(width)  # training starts near the identity
        self.theta = nn.Parameter(theta)
        self.powers = np.zeros((order + 1, order + 1))  # T_k(−x) = Σ_m powers[m, k] xᵐ
        for k in range(order + 1):
            self.powers[: k + 1, k] = (-1) ** k * np.polynomial.chebyshev.cheb2poly([0] * k + [1])

    def forward(
        self, summaries: Tensor, prefixes: Prefixes, vectors: ItemVectors, graph: GraphTables
    ) -> Propagated:
        """The hops are p, r Q_0, r Q_1, ..., where r_i = 1 / √(n d_i) for a user of n items."""
        edges, width = prefixes.new_edges.items, summaries.shape[2]
        items, rows = (to_device_of(summaries, array) for array in (edges, vectors.rows[edges]))
        scales = graph.inverse_root_degrees.index_select(0, items)
        hops = [summaries, history_sums(prefixes, [(vectors.table, rows)], scales)[:, None]]
        if tables := graph.hops[:-1]:
            sums = history_sums(prefixes, [(table.flatten(1), items) for table in tables], scales)
            hops += sums.unflatten(1, (-1, width)).split([table.shape[1] for table in tables], 1)
        return Propagated(hops, lambda mixed: product(self.dropout(mixed), self.polynomial()))

    def items(self, embeddings: Tensor, graph: GraphTables, items: Ints | slice) -> Tensor:
        """mean_b h_i⁽ᵇ⁾ of `items`, which have these `embeddings`."""
        width = embeddings.shape[1]
        own, others = self.polynomial().split([width, self.hops * width])
        means = graph.band_means[items if isinstance(items, slice) else to_device_of(own, items)]
        return product(embeddings, own) + product(means, others)

    @torch.autocast("cpu", enabled=False)
    def polynomial(self) -> Tensor:
        """W_0, W_1, ..., one above the other."""
        terms, width = self.theta.shape[1:3]
        each_layers = to_device_of(self.theta, self.powers).expand(len(self.theta), -1, -1)
        weights, *layers = torch.bmm(each_layers, self.theta.flatten(2))
        for layer in layers:
            pairs = torch.bmm(
                weights.view(1, -1, width).expand(terms, -1, -1), layer.view(terms, width, width)
            )
            degrees = np.add.outer(np.arange(terms), np.arange(len(weights))).ravel()
            by_degree = to_device_of(pairs, np.eye(degrees.max() + 1)[:, degrees])
            weights = by_degree @ pairs.view(len(degrees), -1)
        return weights.view(-1, width)


class UsersOnlyFilter(ChebyshevFilter):
    """For raw items: the users read the graph, and the items keep their embeddings."""

    def items(self, embeddings: Tensor, graph: GraphTables, items: Ints | slice) -> Tensor:
        return embeddings


class FixedFilter(nn.Module):
    """The users' side of `stage` for scoring, where Σ_{m≥1} Q_{m−1} W_m can be one table."""

    def __init__(self, stage: ChebyshevFilter, embeddings: Tensor, graph: GraphTables) -> None:
        super().__init__()
        self.hops, self.items = stage.hops, stage.items
        scales = graph.inverse_root_degrees[:, None, None]
        self.own, *others = stage.polynomial().split(embeddings.shape[1])
        first, *later = map(
            product, [embeddings[: len(scales), None], *graph.hops[:-1]], others, strict=True
        )
        self.table = (scales * sum(later, first)).flatten(1)

    def forward(self, summaries: Tensor, prefixes: Prefixes, *_: object) -> Propagated:
        items, width = to_device_of(summaries, prefixes.new_edges.items), summaries.shape[2]
        sums = history_sums(prefixes, [(self.table, items)]).unflatten(1, (-1, width))
        return Propagated(
            [summaries, sums], lambda mixed: mixed[:, width:].addmm(mixed[:, :width], self.own)
        )
