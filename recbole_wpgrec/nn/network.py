"""WPGRec's stages, joined (Liu et al. 2026, arXiv:2604.21305)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recbole_wpgrec.config import WPGRecSettings
from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.nn.chebyshev import ChebyshevFilter, GraphTables, neighbour_sums
from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.gate import BandGate, band_statistics, power_spectra
from recbole_wpgrec.nn.gather import gather_groups
from recbole_wpgrec.nn.loss import cross_entropy, softmax_dtype
from recbole_wpgrec.nn.pooling import AdditiveAttention, pool
from recbole_wpgrec.nn.wavelet import subband_operator

_GROUP_POSITIONS = {"cpu": 2**13, "cuda": 2**20}  # on a CPU, few enough to stay in the cache


class Subbands(NamedTuple):
    summaries: Tensor  # p, (rows, bands, width)
    log_gate: Tensor  # log g, (rows, bands)


class WPGRecNetwork(nn.Module):
    """A stage that is ablated is None. `graph` arguments are None without the graph stage."""

    def __init__(self, settings: WPGRecSettings, item_count: int) -> None:
        super().__init__()
        self.settings = settings
        self.window = settings.MAX_ITEM_LIST_LENGTH
        width = settings.embedding_size
        self.depth = settings.wavelet_depth if settings.use_wavelet else 0
        self.tau = settings.boundary_tokens if settings.use_boundary else 0

        self.embeddings = nn.Parameter(0.02 * torch.randn(item_count, width))
        self.boundary = nn.Parameter(0.02 * torch.randn(2 * self.tau, width)) if self.tau else None
        self.attention = (
            AdditiveAttention(width, settings.attention_size, 2**self.depth)
            if settings.use_attention
            else None
        )
        self.chebyshev = (
            ChebyshevFilter(width, settings.chebyshev_order, settings.graph_layers)
            if settings.use_graph
            else None
        )
        self.gate = BandGate() if settings.use_gate and self.depth else None
        self.fusion = nn.Parameter(torch.eye(width))  # W_f
        # A bias on the items' side would add the same amount to all of a user's scores.
        self.user_norm, self.item_norm = nn.LayerNorm(width), nn.LayerNorm(width, bias=False)
        for norm in (self.user_norm, self.item_norm):
            nn.init.constant_(norm.weight, width**-0.25)  # scores start with unit variance
        self.dropout = Dropout(settings.dropout_prob)

    @contextmanager
    def without_dropout(self) -> Iterator[None]:
        was_training, self.dropout.training = self.dropout.training, False
        try:
            yield
        finally:
            self.dropout.training = was_training

    def subbands(self, prefixes: Prefixes) -> Subbands:
        """Stages 1, 2, 3 and 5. Rows of one length go together, so no padding exists."""
        device = self.embeddings.device
        tokens = self.embeddings.index_select(0, torch.from_numpy(prefixes.tokens).to(device))
        tokens = self.dropout(tokens)
        if self.boundary is not None:
            tokens = torch.cat([self.boundary, tokens])

        order = np.argsort(prefixes.lengths, kind="stable")
        groups = self._positions(prefixes, order)
        if self.attention:
            keys = gather_groups(self.attention.keys(tokens), [group.T for group in groups])
        summaries, spectra = [], []
        bins = (self.window + 2 * self.tau) // 2 + 1
        for n, signal in enumerate(gather_groups(tokens, groups)):
            rows, length, _ = signal.shape
            operator = subband_operator(
                self.settings.wavelet, self.depth, length, signal.dtype, device
            )
            if self.attention:
                attention = self.attention(operator, keys[n])
            else:
                attention = signal.new_full((len(operator), length, rows), 1 / length)
            summaries.append(pool(operator, attention, signal))
            if self.gate:
                spectra.append(power_spectra(operator, signal, bins))

        restore = torch.from_numpy(np.argsort(order)).to(device)
        pooled = torch.cat(summaries).index_select(0, restore)
        if not self.gate:
            return Subbands(pooled, pooled.new_zeros(pooled.shape[:2]).log_softmax(1))
        power = torch.cat(spectra).index_select(0, restore)
        lengths = torch.from_numpy(prefixes.lengths + 2 * self.tau).to(device)
        return Subbands(pooled, self.gate(band_statistics(power, lengths, tokens.shape[1])))

    def _positions(self, prefixes: Prefixes, order: Ints) -> list[Ints]:
        """For groups of rows of one length, where each time step is in [boundary; tokens]."""
        limit = _GROUP_POSITIONS.get(self.embeddings.device.type, 2**13)
        groups = []
        for rows in np.split(order, np.flatnonzero(np.diff(prefixes.lengths[order])) + 1):
            length, tau = prefixes.lengths[rows[0]], self.tau
            positions = prefixes.starts[rows, None] + np.arange(tau, length + 3 * tau)
            positions[:, :tau] = np.arange(tau)
            positions[:, length + tau :] = np.arange(tau, 2 * tau)
            groups += np.array_split(positions, -(-positions.size // limit))
        return groups

    def projections(self) -> Tensor:
        """W_m W_f for each hop m, stacked: the graph filter and the fusion layer as one matrix."""
        if self.chebyshev is None:
            return self.fusion
        return self.chebyshev.polynomial().flatten(0, 1) @ self.fusion

    def users(
        self, prefixes: Prefixes, subbands: Subbands, graph: GraphTables | None, weights: Tensor
    ) -> Tensor:
        """z_u = LN(W_f Σ_b g_b h_u⁽ᵇ⁾), with `weights` from `projections`."""
        hops = [subbands.summaries]
        if graph:
            hops += neighbour_sums(prefixes, self.embeddings, graph)
        gate = subbands.log_gate.exp()[..., None]
        mixed = [(gate * hop).sum(1) if hop.shape[1] > 1 else hop[:, 0] for hop in hops]
        return self.user_norm(self.dropout(torch.cat(mixed, dim=1)) @ weights)

    def items(self, graph: GraphTables | None, weights: Tensor) -> Tensor:
        """z_i = LN(W_f mean_b h_i⁽ᵇ⁾), with `weights` from `projections`."""
        width = self.settings.embedding_size
        fused = self.embeddings @ weights[:width]
        if graph:
            fused = fused.addmm_(graph.band_means, weights[width:])
        return self.item_norm(fused)

    def loss(self, prefixes: Prefixes, targets: Tensor, graph: GraphTables | None) -> Tensor:
        """Cross-entropy plus λ₁ Σ g log g. `graph` must hold no edge of these rows' users."""
        subbands, weights = self.subbands(prefixes), self.projections()
        users, items = self.users(prefixes, subbands, graph, weights), self.items(graph, weights)
        dtype = softmax_dtype(self.settings.softmax_precision, users)
        negative_entropy = (subbands.log_gate.exp() * subbands.log_gate).sum(1).mean()
        return (
            cross_entropy(users, items[1:], targets - 1, dtype)  # item 0 is padding
            + self.settings.gate_reg_weight * negative_entropy
        )
