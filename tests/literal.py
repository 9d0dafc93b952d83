"""WPGRec as the paper writes it: one history at a time, dense, and sharing no code with ours."""

from functools import cache

import numpy as np
import pywt
import torch
from torch.nn.functional import gelu, layer_norm


def packet_leaves(signal, wavelet, depth):
    """PyWavelets' periodic, undecimated packet tree along axis 0."""
    nodes = [signal]
    for level in range(depth):
        nodes = [
            child / np.sqrt(2)
            for node in nodes
            for child in pywt.swt(node, wavelet, level=1, start_level=level, axis=0)[0]
        ]
    return nodes


def subbands(signal, wavelet, depth):
    """Extend symmetrically, transform, and undo each band's delay, which an impulse shows."""
    margin = 256
    extended = np.pad(signal, [(margin, margin + -len(signal) % 8), (0, 0)], "symmetric")
    impulse = np.eye(2 * margin)[margin]
    bands = []
    for leaf, response in zip(
        *(packet_leaves(x, wavelet, depth) for x in (extended, impulse)), strict=True
    ):
        start = int(np.average(np.arange(2 * margin), weights=response**2) + 0.5 + 1e-6)
        bands.append(leaf[start : start + len(signal)])
    return np.stack(bands)


@cache
def _transform(length, wavelet, depth):
    """The transform is linear, so its values on the unit vectors let gradients pass."""
    return torch.from_numpy(subbands(np.eye(length), wavelet, depth))


def summarise(network, history):
    """Return the band summaries p and the gate g."""
    settings = network.settings
    x = network.embeddings.weight[history[-settings.MAX_ITEM_LIST_LENGTH :]]
    if settings.use_boundary and settings.boundary_tokens:
        left, right = network.boundary.weight.chunk(2)
        x = torch.cat([left, x, right])
    depth = settings.wavelet_depth if settings.use_wavelet else 0
    bands = _transform(len(x), settings.wavelet, depth) @ x

    summaries, logits = [], []
    for index, z in enumerate(bands):
        scores = z.new_zeros(len(z))
        if settings.use_attention and settings.attention_query:
            query = network.attention.query(10 * network.embeddings.weight[history[-1]])
            query = query.chunk(len(bands))[index]
            scores = 10 * network.attention.project(z) @ query / len(query) ** 0.5
        elif settings.use_attention:
            hidden = torch.tanh(z @ network.attention.project.weight.T)
            scores = hidden @ network.attention.context[index, 0]
        if settings.recency_bias:
            scores = scores + 10 * network.recency.weight[index, -len(z) :]
        summaries.append(scores.softmax(0) @ z)
        spectrum = torch.view_as_real(torch.fft.rfft(z, dim=0))
        power = spectrum.square().sum(2).mean(1) / len(z) + 1e-6
        energy, flatness = z.square().sum(1).mean(), power.log().mean().exp() / power.mean()
        features = torch.stack([(energy + 1e-6).log(), flatness, z.new_tensor(index)])
        gated = settings.use_gate and depth
        logits.append(network.gate.mlp(features)[0] if gated else z.new_zeros(()))
    return torch.stack(summaries), torch.stack(logits).softmax(0)


def normalised_adjacency(graph_users, history, item_count):
    """Â over [the graph's users; the one scored; items]. The one scored only listens."""
    edges = torch.zeros(len(graph_users) + 1, item_count, dtype=torch.float64)
    for row, items in zip(edges, [*graph_users, history], strict=True):
        row[items] = 1
    degrees = edges[:-1].sum(0)
    edges = edges / edges.sum(1, keepdim=True).sqrt() * torch.where(degrees > 0, degrees**-0.5, 0)
    users = len(edges)
    adjacency = edges.new_zeros(users + item_count, users + item_count)
    adjacency[:users, users:] = edges
    adjacency[users:, : users - 1] = edges[:-1].T
    return adjacency


def chebyshev(adjacency, h, thetas):
    for layer in thetas:
        terms = [h, -adjacency @ h]
        while len(terms) < len(layer):
            terms.append(-2 * adjacency @ terms[-1] - terms[-2])
        h = sum(term @ theta for term, theta in zip(terms, layer, strict=True))
    return h


def scores(network, history, graph_users):
    """Return the score of each item, and the gate."""
    own, gate = summarise(network, history)
    settings = network.settings
    if settings.band_gains:
        own = len(own) * own * network.enrichment.band_gains.weight
    if settings.whole_history:
        distinct = network.embeddings.weight[sorted(set(history))]
        own = own + distinct.sum(0) / len(distinct) ** 0.5 * network.enrichment.whole_history.weight
    others = torch.stack([summarise(network, items)[0] for items in graph_users]).detach()
    adjacency = normalised_adjacency(graph_users, history, len(network.embeddings.weight))
    user, items = 0, 0
    for band, weight in enumerate(gate):
        h = torch.cat([others[:, band], own[None, band], network.embeddings.weight])
        if settings.use_graph:
            h = chebyshev(adjacency, h, network.propagation.theta)
        user = user + weight * h[len(others)]
        items = items + h[len(others) + 1 :] / len(gate)
    if settings.raw_items:
        user, items = normalise(user, network.fusion.user_norm), network.embeddings.weight
    else:
        user = normalise(user @ network.fusion.weight, network.fusion.user_norm)
        items = normalise(items @ network.fusion.weight, network.fusion.item_norm)
    if settings.gated_layers:
        for layer in network.fusion.head[: settings.gated_layers]:
            gates, values = layer.widen(user).view(2, -1)
            user = normalise(user + layer.narrow(gates * gates.sigmoid() * values), layer.norm)
    elif settings.feed_forward_ratio:
        first, _, second = network.fusion.head.layers
        user = normalise(user + second(gelu(first(user))), network.fusion.head.norm)
    return items @ user, gate


def normalise(x, norm):
    return layer_norm(x, x.shape[-1:], norm.weight, norm.bias)


def loss(network, examples, graph_users):
    settings, total = network.settings, 0
    for history, target in examples:
        logits, gate = scores(network, history, graph_users)
        hidden = set(history) - {target} if settings.mask_history else set()
        rivals = [item for item in range(1, len(logits)) if item not in hidden]
        wanted = torch.lerp(logits[target], logits[1:].mean(), settings.label_smoothing)
        total = total + logits[rivals].logsumexp(0) - wanted
        total = total + settings.gate_reg_weight * (gate * gate.log()).sum()
    return total / len(examples)
