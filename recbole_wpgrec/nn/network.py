"""WPGRec's stages, joined (Liu et al. 2026, arXiv:2604.21305)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.arrays import beside
from recbole_wpgrec.nn.chebyshev import ChebyshevFilter, GraphTables, neighbour_sums
from recbole_wpgrec.nn.correction import LagCorrection
from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.gate import BandGate, band_statistics, power_spectra
from recbole_wpgrec.nn.gather import gather_groups, history_sums
from recbole_wpgrec.nn.head import ChannelGains, FeedForward
from recbole_wpgrec.nn.loss import cross_entropy, softmax_dtype
from recbole_wpgrec.nn.pooling import AdditiveAttention, QueryAttention, RecencyBias, pool
from recbole_wpgrec.nn.sampling import Sample
from recbole_wpgrec.nn.settings import WPGRecSettings
from recbole_wpgrec.nn.wavelet import subband_operator

_GROUP_POSITIONS = {"cpu": 2**13, "cuda": 2**20}  # on a CPU, few enough to stay in the cache
_FLOATS_AT_ONCE = 2**22


class Subbands(NamedTuple):
    summaries: Tensor  # p, (rows, bands, width)
    log_gate: Tensor  # log g, (rows, bands)
    attention: list[Tensor]  # a, (bands, time, rows), for each group of rows


class WPGRecNetwork(nn.Module):
    """What is switched off is None, and so are the `graph` arguments without the graph stage."""

    def __init__(self, settings: WPGRecSettings, item_count: int) -> None:
        super().__init__()
        self.settings = settings
        self.window = settings.MAX_ITEM_LIST_LENGTH
        width = settings.embedding_size
        self.depth = settings.wavelet_depth if settings.use_wavelet else 0
        self.tau = settings.boundary_tokens if settings.use_boundary else 0
        bands = 2**self.depth

        self.embeddings = nn.Parameter(0.02 * torch.randn(item_count, width))
        self.boundary = nn.Parameter(0.02 * torch.randn(2 * self.tau, width)) if self.tau else None
        self.attention: nn.Module | None = None
        if settings.use_attention and settings.attention_query:
            self.attention = QueryAttention(width, settings.attention_size, bands, self.tau)
        elif settings.use_attention:
            self.attention = AdditiveAttention(width, settings.attention_size, bands)
        self.chebyshev = (
            ChebyshevFilter(width, settings.chebyshev_order, settings.graph_layers)
            if settings.use_graph
            else None
        )
        self.gate = BandGate() if settings.use_gate and self.depth else None
        self.fusion = None if settings.raw_items else nn.Parameter(torch.eye(width))  # W_f
        self.user_norm = nn.LayerNorm(width)
        # A bias on the items' side would add the same amount to all of a user's scores.
        self.item_norm = None if settings.raw_items else nn.LayerNorm(width, bias=False)
        self.dropout, own_rate = Dropout(settings.dropout_prob), settings.user_dropout_prob
        self.user_dropout = self.dropout if own_rate is None else Dropout(own_rate)

        self.recency = RecencyBias(bands, self.window, self.tau) if settings.recency_bias else None
        self.band_gains = ChannelGains(bands, width, start=bands) if settings.band_gains else None
        self.history_gains = ChannelGains(1, width) if settings.whole_history else None
        hidden_width = settings.feed_forward_ratio * width
        self.feed_forward = FeedForward(width, hidden_width) if hidden_width else None
        self.correction = LagCorrection() if settings.lag_neighbours else None

        if self.item_norm:
            last_norm = self.feed_forward.norm if self.feed_forward else self.user_norm
            for norm in (last_norm, self.item_norm):
                nn.init.constant_(norm.weight, width**-0.25)  # scores start with unit variance

    @contextmanager
    def without_dropout(self) -> Iterator[None]:
        was_training = self.training
        self.eval()
        try:
            yield
        finally:
            self.train(was_training)

    def whole_prefixes(self, histories: Histories, users: Ints) -> Iterator[Prefixes]:
        """The whole histories of `users`, a few at a time, so that their windows stay small."""
        steps = np.minimum(histories.lengths[users], self.window) + 2 * self.tau
        pieces = np.cumsum(steps) * self.settings.embedding_size // _FLOATS_AT_ONCE
        for some in np.split(users, np.flatnonzero(np.diff(pieces)) + 1):
            yield Prefixes.of(histories, Runs.whole(histories, some), self.window)

    def subbands(self, prefixes: Prefixes, gated: bool = True) -> Subbands:
        """Stages 1, 2, 3 and 5. Rows of one length go together, so no padding exists."""
        tokens = self.embeddings.index_select(0, beside(self.embeddings, prefixes.tokens))
        tokens = self.dropout(tokens)
        if self.boundary is not None:
            tokens = torch.cat([self.boundary, tokens])

        limit = _GROUP_POSITIONS.get(tokens.device.type, 2**13)
        groups, places = prefixes.by_length(self.tau, limit)
        operators = [self._operator(group.shape[1]) for group in groups]
        attention = self._attend(tokens, groups, operators)
        gate, summaries, spectra = self.gate if gated else None, [], []
        bins = (self.window + 2 * self.tau) // 2 + 1
        for n, signal in enumerate(gather_groups(tokens, groups)):
            summaries.append(pool(operators[n], attention[n], signal))
            if gate:
                spectra.append(power_spectra(operators[n], signal, bins))

        restore = beside(tokens, places)
        pooled = torch.cat(summaries).index_select(0, restore)
        if not gate:
            return Subbands(pooled, pooled.new_zeros(pooled.shape[:2]).log_softmax(1), attention)
        power = torch.cat(spectra).index_select(0, restore)
        lengths = beside(tokens, prefixes.lengths + 2 * self.tau)
        log_gate = gate(band_statistics(power, lengths, tokens.shape[1]))
        return Subbands(pooled, log_gate, attention)

    def _attend(self, tokens: Tensor, groups: list[Ints], operators: list[Tensor]) -> list[Tensor]:
        if self.attention:
            logits = self.attention(tokens, groups, operators)
        else:
            logits = [tokens.new_zeros(2**self.depth, *group.T.shape) for group in groups]
        if self.recency:
            logits = self.recency(logits)
        return [group.softmax(1) for group in logits]

    def bands(self, window: Ints) -> Tensor:
        """Z, (bands, time, width), of one window. Only for showing: no score needs it."""
        signal = self.embeddings[window]
        if self.boundary is not None:
            signal = torch.cat([self.boundary[: self.tau], signal, self.boundary[self.tau :]])
        return self._operator(len(signal)) @ signal

    def _operator(self, length: int) -> Tensor:
        like = self.embeddings
        return subband_operator(self.settings.wavelet, self.depth, length, like.dtype, like.device)

    def projections(self) -> Tensor | None:
        """W_m W_f for each hop m, stacked: the graph filter and the fusion layer as one matrix."""
        if self.chebyshev is None:
            return self.fusion
        weights = self.chebyshev.polynomial().flatten(0, 1)
        return weights if self.fusion is None else weights @ self.fusion

    def users(
        self,
        prefixes: Prefixes,
        subbands: Subbands,
        graph: GraphTables | None,
        weights: Tensor | None,
    ) -> Tensor:
        """z_u = LN(W_f Σ_b g_b h_u⁽ᵇ⁾), with `weights` from `projections`."""
        summaries = subbands.summaries
        hops = [self.band_gains(summaries) if self.band_gains else summaries]
        if graph:
            hops += neighbour_sums(prefixes, self.embeddings, graph)
        gate = subbands.log_gate.exp()[..., None]
        mixed = [(gate * hop).sum(1) if hop.shape[1] > 1 else hop[:, 0] for hop in hops]
        if self.history_gains:
            [total] = history_sums(prefixes, [self.embeddings])
            mixed[0] = mixed[0] + self.history_gains(self.dropout(total))

        users = torch.cat(mixed, dim=1)
        if not self.feed_forward:  # with it, dropout comes last
            users = self.user_dropout(users)
        users = self.user_norm(users if weights is None else users @ weights)
        return self.user_dropout(self.feed_forward(users)) if self.feed_forward else users

    def items(self, graph: GraphTables | None, weights: Tensor | None) -> Tensor:
        """z_i = LN(W_f mean_b h_i⁽ᵇ⁾), with `weights` from `projections`; or the raw embeddings."""
        if self.item_norm is None or weights is None:
            return self.embeddings
        width = self.settings.embedding_size
        fused = self.embeddings @ weights[:width]
        if graph:
            fused = fused.addmm_(graph.band_means, weights[width:])
        return self.item_norm(fused)

    def loss(
        self,
        prefixes: Prefixes,
        targets: Ints,
        graph: GraphTables | None,
        sample: Sample | None = None,
    ) -> Tensor:
        """Cross-entropy plus λ₁ Σ g log g. `graph` must hold no edge of these rows' users."""
        settings, subbands, weights = self.settings, self.subbands(prefixes), self.projections()
        users, items = self.users(prefixes, subbands, graph, weights), self.items(graph, weights)
        columns = np.arange(len(items)) - 1  # of each item in the softmax; item 0 is padding
        if sample:
            columns[:], columns[sample.items] = -1, np.arange(len(sample.items))
            items = items.index_select(0, beside(items, sample.items))
        masks = settings.mask_history and settings.exclude_history
        loss = cross_entropy(
            users,
            items if sample else items[1:],
            beside(items, columns[targets]),
            softmax_dtype(settings.softmax_precision, users),
            inclusion_probabilities=sample.inclusion_probabilities if sample else None,
            hidden=prefixes.seen(columns, columns[targets]) if masks else None,
            smoothing=settings.label_smoothing,
        )
        negative_entropy = (subbands.log_gate.exp() * subbands.log_gate).sum(1).mean()
        return loss + settings.gate_reg_weight * negative_entropy
