"""WPGRec's stages, joined (Liu et al. 2026, arXiv:2604.21305). `builder.py` chooses them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.arrays import rounded_up, to_device_of
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.embeddings import ItemVectors
from recbole_wpgrec.nn.loss import softmax_dtype
from recbole_wpgrec.nn.objective import Prediction
from recbole_wpgrec.nn.sampling import Sample
from recbole_wpgrec.nn.settings import WPGRecSettings
from recbole_wpgrec.nn.stored import rename_stored_weights
from recbole_wpgrec.nn.subbands import Subbands

_FLOATS_AT_ONCE = 2**22  # in the windows of a piece; on a CPU they then stay in the cache

ALL = slice(None)


class Encoding(NamedTuple):
    """The users' vectors, and what lay on the way to them."""

    users: Tensor  # z_u, (rows, width)
    subbands: Subbands  # Z
    attention: Tensor  # a, (rows, bands, time)
    log_gate: Tensor  # log g, (rows, bands)


@dataclass(eq=False, repr=False, kw_only=True)
class WPGRecNetwork(nn.Module):
    """Each stage is a module, and can be replaced by any that keeps the contract beside it."""

    settings: WPGRecSettings
    item_count: int  # with item 0, which is padding

    embeddings: nn.Module  # (items | None) -> (items, width)
    dropout: nn.Module  # on the windows' vectors
    boundary: nn.Module  # () -> (2τ, width)
    filter_bank: nn.Module  # () -> (bands, taps), centred on tap taps // 2
    attention: nn.Module  # (Subbands) -> logits, (rows, bands, time)
    recency: nn.Module  # (Subbands) -> logits that are added to those
    enrichment: nn.Module  # (p, Prefixes, ItemVectors) -> (rows, bands, width)
    propagation: Any  # (p, Prefixes, ItemVectors, GraphTables) -> Propagated; has `items`, `hops`
    gate: nn.Module  # (Subbands) -> logits, (rows, bands)
    fusion: Any  # (rows, width) -> (rows, width); `items` does the same for items
    loss: nn.Module  # (Prediction) -> the mean loss of its targets
    correction: Any  # of the best scores, or None; only the scorer applies it

    def __new__(cls, **_: object) -> Self:
        network = super().__new__(cls)
        nn.Module.__init__(network)  # a module must be set up before it is given others
        return network

    def __post_init__(self) -> None:
        self.window = self.settings.MAX_ITEM_LIST_LENGTH
        self.register_load_state_dict_pre_hook(rename_stored_weights)

    def forward(
        self, prefixes: Prefixes, vectors: ItemVectors, graph: GraphTables | None
    ) -> Encoding:
        """The users' side of the model, in the paper's order."""
        # 1. X′ = [τ tokens; X; τ tokens]        2. Z⁽ᵇ⁾ = X′ through filter b
        subbands = self.decompose(prefixes, vectors)
        # 3. a = softmax_t vᵀ tanh(W z_t),  p⁽ᵇ⁾ = Σ_t a_t z_t⁽ᵇ⁾
        attention = self.attend(subbands)
        summaries = self.enrichment(subbands.pool(attention), prefixes, vectors)
        # 4. H⁽ᵇ⁾ = Σ_k T_k(L̃) [P⁽ᵇ⁾; E] Θ_k, layer by layer
        propagated = self.propagation(summaries, prefixes, vectors, graph)
        # 5. g = softmax_b MLP(energy, flatness, band)
        log_gate = self.gate(subbands).log_softmax(1)
        # 6. z_u = LN(W_f Σ_b g_b h_u⁽ᵇ⁾)
        users = self.fusion(propagated.mix(log_gate.exp()))
        return Encoding(users, subbands, attention, log_gate)

    def decompose(self, prefixes: Prefixes, vectors: ItemVectors) -> Subbands:
        items = rounded_up(prefixes.tokens)
        places = np.arange(len(items))
        if not self.dropout.training:  # an item then has one vector, however often it occurs
            places, distinct = pd.factorize(items)
            items = rounded_up(distinct)
        table = self.dropout(vectors.of(items))
        return Subbands(prefixes, table, places, self.boundary(), self.filter_bank())

    def attend(self, subbands: Subbands) -> Tensor:
        logits = self.attention(subbands) + self.recency(subbands)
        logits = logits.masked_fill(subbands.padding, -torch.inf)
        if subbands.time < 16:  # along so short a last axis, a CPU's softmax is ten times slower
            return logits.permute(1, 2, 0).softmax(1).permute(2, 0, 1)
        return logits.softmax(2)

    def items(
        self, embeddings: Tensor, graph: GraphTables | None, items: Ints | slice = ALL
    ) -> Tensor:
        """z_i = LN(W_f mean_b h_i⁽ᵇ⁾) of `items`, from their `embeddings`."""
        return self.fusion.items(self.propagation.items(embeddings, graph, items))

    def predict(
        self,
        prefixes: Prefixes,
        rows: Ints,
        targets: Ints,
        graph: GraphTables | None,
        sample: Sample | None = None,
    ) -> Prediction:
        """What the loss needs, where `targets[n]` follows the prefix `rows[n]`.

        `graph` must hold no edge of these users, or a target would reach its own prediction.
        """
        items: Ints | slice
        if sample:
            read = np.sort(pd.unique(prefixes.new_edges.items))  # np.unique is many times slower
            others = np.setdiff1d(read, sample.items, assume_unique=True)
            vectors = self.look_up(np.concatenate([sample.items, others]))
            columns = np.where(vectors.rows < len(sample.items), vectors.rows, -1)
            items, chosen = sample.items, slice(len(sample.items))
        else:
            vectors = self.look_up()
            items, columns, chosen = slice(1, None), vectors.rows - 1, slice(1, None)
        dtype = softmax_dtype(self.settings.softmax_precision, vectors.table)
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):  # a GPU would gain nothing
            encoding = self(prefixes, vectors, graph)
        candidates = self.items(vectors.table[chosen], graph, items)  # bfloat16 costs accuracy here
        users, log_gate = (part.to(candidates) for part in (encoding.users, encoding.log_gate))
        if not np.array_equal(rows, np.arange(len(prefixes))):
            index = to_device_of(users, rows)
            users, log_gate = users.index_select(0, index), log_gate.index_select(0, index)
        return Prediction(
            users=users,
            candidates=candidates,
            log_gate=log_gate,
            inclusion_probabilities=sample.inclusion_probabilities if sample else None,
            prefixes=prefixes,
            rows=rows,
            target_items=targets,
            columns=columns,
        )

    def look_up(self, items: Ints | None = None) -> ItemVectors:
        """The vectors of the distinct `items`, or of all items."""
        if items is None:
            return ItemVectors(self.embeddings(None), np.arange(self.item_count))
        rows = np.full(self.item_count, len(items))  # beyond the table, so a wrong lookup fails
        rows[items] = np.arange(len(items))
        return ItemVectors(self.embeddings(items), rows)

    def whole_prefixes(self, histories: Histories, users: Ints) -> Iterator[tuple[Ints, Prefixes]]:
        """The whole histories of `users`, in pieces of like length, each with its places."""
        steps = np.minimum(histories.lengths[users], self.window)
        order = np.argsort(steps, kind="stable")
        pieces = np.cumsum(steps[order] + 8) * self.settings.embedding_size // _FLOATS_AT_ONCE
        pieces += np.log2(steps[order] + 8).astype(int)  # or one long row would pad all the others
        for places in np.split(order, np.flatnonzero(np.diff(pieces)) + 1):
            yield places, Prefixes.whole(histories, users[places], self.window)


def in_evaluation_mode[M: nn.Module](module: M) -> M:
    """A twin of `module` that shares its weights and has dropout off. `module` is not changed."""
    twin = object.__new__(type(module))
    stages = {
        name: None if stage is None else in_evaluation_mode(stage)
        for name, stage in module._modules.items()
    }
    vars(twin).update(vars(module), training=False, _modules=stages)
    return twin
