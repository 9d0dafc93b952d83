import literal
import numpy as np
import pytest
import torch
from support import histories_of, wpgrec_settings
from torch.testing import assert_close

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.nn.builder import build_network
from recbole_wpgrec.nn.chebyshev import GraphTables, propagate
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.lags import LagGraphs
from recbole_wpgrec.nn.scoring import Scorer

ITEMS = 24
GRAPH_USERS = [[1, 2, 3, 4], [3, 4, 5, 3, 6], [7], [2, 7, 8, 9, 10, 11, 1], [12, 13, 5]]
# The first is longer than the window, and has repeats and an item (20) without edges.
HELD_OUT = [[1, 5, 9, 20, 2, 2, 7, 11, 13, 3, 1, 4, 6, 8, 10, 12, 21], [4, 7, 22]]
USERS = histories_of(*HELD_OUT, *GRAPH_USERS)
# Prefixes of length 1, shorter than the filter, and on both sides of the window.
OWNERS, SIZES = np.repeat([0, 1, 0], [6, 2, 4]), np.r_[11:17, 1:3, 1, 2, 4, 7]
ROWS = np.r_[:12, 3]  # one prefix has a second target
TARGETS = np.append(USERS.items[USERS.offsets[OWNERS] + SIZES], 23)
EXAMPLES = [
    (HELD_OUT[OWNERS[row]][: SIZES[row]], target) for row, target in zip(ROWS, TARGETS, strict=True)
]
EXTENSIONS = {
    "raw_items": True,
    "attention_query": True,
    "recency_bias": True,
    "band_gains": True,
    "whole_history": True,
    "feed_forward_ratio": 2,
    "mask_history": True,
    "label_smoothing": 0.2,
}
VARIANTS = [
    {},
    {"wavelet": "coif2", "wavelet_depth": 3, "boundary_tokens": 4},
    {"wavelet": "haar", "wavelet_depth": 1, "chebyshev_order": 1, "graph_layers": 1},
    {"chebyshev_order": 3, "graph_layers": 3},
    {"boundary_tokens": 28},
    {"wavelet": "haar", "boundary_tokens": 1, "MAX_ITEM_LIST_LENGTH": 15},  # rows share steps
    *({f"use_{stage}": False} for stage in ("wavelet", "graph", "gate", "attention", "boundary")),
    EXTENSIONS | {"use_graph": False, "use_gate": False},
    EXTENSIONS | {"raw_items": False, "attention_query": False},
    EXTENSIONS | {"use_attention": False},
]


def random_network(**changes):
    torch.manual_seed(0)
    network = build_network(wpgrec_settings(gate_reg_weight=0.3, **changes), ITEMS).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return network


def fast_loss(network, tables, sample=None):
    prefixes = Prefixes.of(USERS, OWNERS, SIZES, network.window, run_size=6)
    return network.loss(network.predict(prefixes, ROWS, TARGETS, tables, sample))


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_scores_equal_the_literal_model(changes):
    network = random_network(**changes)
    scorer = Scorer(network, TrainingGraph(network, USERS).tables(held_out=np.array([0, 1])))
    histories = [history for history, _ in EXAMPLES]
    expected = [literal.scores(network, history, GRAPH_USERS)[0] for history in histories]
    assert_close(scorer.scores(histories_of(*histories)), torch.stack(expected))


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_loss_and_gradients_equal_the_literal_model(changes):
    """Training holds the tables constant. Their share of the gradient must be all that it lacks."""
    network = random_network(**changes)
    parameters = dict(network.named_parameters())
    expected_loss = literal.loss(network, EXAMPLES, GRAPH_USERS)
    expected = torch.autograd.grad(expected_loss, list(parameters.values()))

    graph = TrainingGraph(network, USERS)
    loss = fast_loss(network, graph.tables(held_out=np.array([0, 1])))
    loss.backward()
    if network.propagation.hops > 1:  # one hop brings no embedding to an item
        embeddings = network.embeddings.weight.detach().requires_grad_()
        edges, hops = histories_of(*GRAPH_USERS).distinct, network.propagation.hops
        tables = propagate(edges, graph.summaries[2:], embeddings, hops)
        [through_tables] = torch.autograd.grad(fast_loss(network, tables), embeddings)
        network.embeddings.weight.grad += through_tables

    assert_close(loss, expected_loss)
    for (name, parameter), gradient in zip(parameters.items(), expected, strict=True):
        assert_close(parameter.grad, gradient, msg=name)
        assert parameter.grad.abs().max() > 1e-8, name


def test_folded_filter_is_exact_for_a_user_inside_the_graph():
    network = random_network()
    graph = TrainingGraph(network, histories_of(*GRAPH_USERS))
    scorer = Scorer(network, graph.tables())

    # The scored user's node is unheard, so without it this is the plain symmetric graph.
    nodes = [n for n in range(len(GRAPH_USERS) + 1 + ITEMS) if n != len(GRAPH_USERS)]
    adjacency = literal.normalised_adjacency(GRAPH_USERS, [1], ITEMS)[nodes][:, nodes]
    assert_close(adjacency, adjacency.T)
    signals = [torch.cat([band, network.embeddings.weight]) for band in graph.summaries.unbind(1)]
    h = torch.stack([literal.chebyshev(adjacency, h, network.propagation.theta) for h in signals])
    gates = torch.stack([literal.summarise(network, history)[1] for history in GRAPH_USERS])
    users = torch.einsum("ub,bud->ud", gates, h[:, : len(GRAPH_USERS)])

    assert_close(
        scorer.users(graph.histories), network.fusion.user_norm(users @ network.fusion.weight)
    )
    items = h[:, len(GRAPH_USERS) :].mean(0)
    assert_close(scorer.items, network.fusion.item_norm(items @ network.fusion.weight))


def test_scores_do_not_depend_on_batch_mates():
    network = random_network(dropout_prob=0.5)
    scorer = Scorer(network, TrainingGraph(network, USERS).tables())
    histories = [*HELD_OUT, *GRAPH_USERS]
    alone = torch.cat([scorer.scores(histories_of(history)) for history in histories])
    assert_close(scorer.scores(histories_of(*histories)), alone)
    assert_close(scorer.scores(histories_of(*histories[::-1])), alone.flip(0))


@pytest.mark.parametrize("changes", [{}, EXTENSIONS], ids=["paper", "extended"])
def test_a_step_reads_nothing_back_from_its_device(changes):
    """The meta device has no values, so whatever would make a GPU wait for the host fails."""
    network = random_network(dropout_prob=0.5, **changes)
    tables = TrainingGraph(network, USERS).tables().tensors()
    tables = GraphTables.from_tensors({name: table.to("meta") for name, table in tables.items()})
    fast_loss(network.to("meta"), tables).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())


def test_pairs_get_their_scores_in_the_catalogue(monkeypatch):
    monkeypatch.setattr("recbole_wpgrec.nn.scoring.rows_at_once", lambda _: 3)
    network, items = random_network(use_graph=False, lag_neighbours=8), torch.arange(1, 8)
    scorer = Scorer(network, None, LagGraphs.of(USERS, ITEMS, 8))
    assert_close(scorer.pair_scores(USERS, items), scorer.scores(USERS)[range(7), items])


def test_training_works_after_scoring_in_inference_mode():
    network = random_network(wavelet="db5", use_graph=False)
    with torch.inference_mode():
        expected = fast_loss(network, None).item()
    loss = fast_loss(network, None)
    loss.backward()
    assert loss.item() == expected


def test_a_detail_band_of_zeros_gives_finite_gradients():
    network = random_network(use_boundary=False, use_graph=False).float()
    histories = histories_of([3] * 9)
    prefixes = Prefixes.of(histories, np.zeros(8, int), np.arange(1, 9), 12, run_size=8)
    network.loss(network.predict(prefixes, np.arange(8), np.full(8, 3), None)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
