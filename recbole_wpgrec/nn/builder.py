"""The one place that turns the configuration's switches into stages."""

from collections.abc import Callable

import torch
from torch import nn

from recbole_wpgrec.nn.attention import (
    AdditiveAttention,
    EvenAttention,
    QueryAttention,
    RecencyBias,
)
from recbole_wpgrec.nn.boundary import BoundaryTokens
from recbole_wpgrec.nn.chebyshev import ChebyshevFilter, NoPropagation, UsersOnlyFilter
from recbole_wpgrec.nn.correction import Committee, Correction
from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.embeddings import ItemEmbeddings
from recbole_wpgrec.nn.enrichment import BandGains, Enrichment, WholeHistory
from recbole_wpgrec.nn.fusion import FeedForward, Fusion, GatedLayer, RawItemsFusion
from recbole_wpgrec.nn.gate import EvenGate, SpectralGate
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.objective import SoftmaxLoss
from recbole_wpgrec.nn.settings import WPGRecSettings
from recbole_wpgrec.nn.wavelet import WaveletPackets


def build_network(settings: WPGRecSettings, item_count: int, **own: nn.Module) -> WPGRecNetwork:
    """The network that `settings` describe, with the stages in `own` in place of the stock ones."""
    width, window = settings.embedding_size, settings.MAX_ITEM_LIST_LENGTH
    depth = settings.wavelet_depth if settings.use_wavelet else 0
    tau = settings.boundary_tokens if settings.use_boundary else 0

    def stage(name: str, stock: Callable[[], nn.Module]) -> nn.Module:
        return own.pop(name) if name in own else stock()

    embeddings = stage("embeddings", lambda: ItemEmbeddings(item_count, width))
    boundary = stage("boundary", lambda: BoundaryTokens(tau, width))
    filter_bank = stage("filter_bank", lambda: WaveletPackets(settings.wavelet, depth))
    with torch.no_grad():  # the later stages take their sizes from these two, whoever made them
        tau, bands = len(boundary()) // 2, len(filter_bank())

    dropout, own_rate = Dropout(settings.dropout_prob), settings.user_dropout_prob
    user_dropout = dropout if own_rate is None else Dropout(own_rate)
    # The users' dropout comes after the feed-forward layer, or else before the graph filter.
    hidden_width = settings.feed_forward_ratio * width
    early_dropout = nn.Identity() if hidden_width else user_dropout

    attention: nn.Module = EvenAttention()
    if settings.use_attention:
        kind = QueryAttention if settings.attention_query else AdditiveAttention
        attention = kind(width, settings.attention_size, bands)

    enrichment = Enrichment()
    if settings.band_gains:
        enrichment["band_gains"] = BandGains(bands, width)
    if settings.whole_history:
        enrichment["whole_history"] = WholeHistory(width, dropout)

    propagation: nn.Module = NoPropagation(early_dropout)
    if settings.use_graph:
        order, layers = settings.chebyshev_order, settings.graph_layers
        graph_filter = UsersOnlyFilter if settings.raw_items else ChebyshevFilter
        propagation = graph_filter(width, order, layers, early_dropout)

    gate = SpectralGate() if settings.use_gate and bands > 1 else EvenGate()
    head = _head(width, hidden_width, settings.gated_layers, user_dropout)
    stock = {
        "embeddings": embeddings,
        "dropout": dropout,
        "boundary": boundary,
        "filter_bank": filter_bank,
        "attention": attention,
        "recency": RecencyBias(bands, window, tau) if settings.recency_bias else EvenAttention(),
        "enrichment": enrichment,
        "propagation": propagation,
        "gate": gate,
        "fusion": (RawItemsFusion if settings.raw_items else Fusion)(width, head),
        "loss": SoftmaxLoss(
            gate_weight=settings.gate_reg_weight,
            smoothing=settings.label_smoothing,
            masks_history=settings.mask_history and settings.exclude_history,
            precision=settings.softmax_precision,
        ),
        "correction": _correction(settings),
    }
    stages: dict = stock | own
    return WPGRecNetwork(settings=settings, item_count=item_count, **stages)


def _head(width: int, hidden_width: int, gated_layers: int, dropout: nn.Module) -> nn.Module:
    if not hidden_width:
        return nn.Identity()
    if not gated_layers:
        return FeedForward(width, hidden_width, dropout)
    layers = (GatedLayer(width, -(-hidden_width // 3)) for _ in range(gated_layers))
    return nn.Sequential(*layers, dropout)


def _correction(settings: WPGRecSettings) -> nn.Module | None:
    if not settings.lag_neighbours:
        return None
    members = [Correction(settings) for _ in range(settings.correction_count)]
    return Committee(members) if len(members) > 1 else members[0]
