from collections import Counter

import literal
import numpy as np
import pytest
import torch
from support import histories_of, wpgrec_settings
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.nn.builder import build_network
from recbole_wpgrec.nn.chebyshev import GraphTables, propagate
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.sampling import Sample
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
PLUS = EXTENSIONS | {"use_graph": False, "use_gate": False}
VARIANTS = [
    {},
    {"wavelet": "coif2", "wavelet_depth": 3, "boundary_tokens": 4},
    {"wavelet": "haar", "wavelet_depth": 1, "chebyshev_order": 1, "graph_layers": 1},
    {"chebyshev_order": 3, "graph_layers": 3},
    {"boundary_tokens": 28},
    {"wavelet": "haar", "boundary_tokens": 1, "MAX_ITEM_LIST_LENGTH": 15},  # rows share steps
    *({f"use_{stage}": False} for stage in ("wavelet", "graph", "gate", "attention", "boundary")),
    PLUS,
    PLUS | {"gated_layers": 2},
    EXTENSIONS | {"raw_items": False, "attention_query": False},
    EXTENSIONS | {"use_attention": False},
]


def random_network(**changes):
    torch.manual_seed(0)
    network = build_network(wpgrec_settings(gate_reg_weight=0.3, **changes), ITEMS).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return network


def on_meta(tables):
    return tables and GraphTables.from_tensors(
        {k: v.to("meta") for k, v in tables.tensors().items()}
    )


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
    tables = on_meta(TrainingGraph(network, USERS).tables())
    fast_loss(network.to("meta"), tables).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())


class Launches(TorchDispatchMode):
    """Counts the operations that compute on the meta device: no views and no transfers."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, _, arguments=(), keywords=None):
        result, name = operation(*arguments, **keywords or {}), operation.overloadpacket.__name__
        is_free = operation.is_view or name == "_unsafe_view" or "empty" in name
        is_transfer = name == "_to_copy" and arguments[0].is_cpu
        if not (is_free or is_transfer) and any(
            t.is_meta for t in tree_leaves(result) if t is not None
        ):
            self.counts[name] += 1
        return result


@pytest.mark.parametrize("window", [8, 200])
@pytest.mark.parametrize("changes", [{}, PLUS], ids=["paper", "extended"])
def test_a_step_needs_few_kernels_whatever_the_window(changes, window):
    network = random_network(dropout_prob=0.5, MAX_ITEM_LIST_LENGTH=window, **changes)
    tables = on_meta(TrainingGraph(network, USERS).tables())
    histories, sizes = histories_of(np.arange(300) % 23 + 1), np.arange(1, 300)
    prefixes = Prefixes.of(histories, 0 * sizes, sizes, window, run_size=16)
    network.to("meta")
    assert tables is None or tables.band_means.is_meta  # made once for many steps
    with Launches() as launches:
        network.loss(network.predict(prefixes, sizes - 1, histories.items[1:], tables)).backward()
    assert 50 < launches.counts.total() <= 282, launches.counts  # the trainer adds up to 18


def test_scoring_changes_no_state():
    network = random_network(dropout_prob=0.5, **EXTENSIONS)
    modes = []
    network.gate.register_forward_hook(
        lambda gate, *_: modes.append((gate.training, network.training))
    )
    random_state = torch.get_rng_state()
    Scorer(network, TrainingGraph(network, USERS).tables()).scores(USERS)
    assert set(modes) == {(False, True)}
    assert torch.get_rng_state().equal(random_state)


@pytest.mark.parametrize("changes", [{}, PLUS], ids=["paper", "extended"])
def test_a_sample_of_the_whole_catalogue_gives_the_same_gradient_at_each_step(changes):
    """From the second step on, the embeddings' gradient arrives as a few rows."""
    network = random_network(**changes)
    tables, gradients = TrainingGraph(network, USERS).tables(), []
    everything = Sample(np.arange(1, ITEMS), np.ones(ITEMS - 1))
    for sample in (everything, everything, None):
        network.zero_grad(set_to_none=False)
        fast_loss(network, tables, sample).backward()
        gradients.append([weight.grad.clone() for weight in network.parameters()])
    assert_close(gradients[:2], [gradients[2]] * 2)


@pytest.mark.parametrize("changes", [{}, PLUS], ids=["paper", "extended"])
def test_bfloat16_stays_close_to_float32(changes):
    gradients = []
    for precision in ("float32", "bfloat16"):
        network = random_network(softmax_precision=precision, **changes).float()
        for weight in network.parameters():
            weight.data /= 3
        fast_loss(network, TrainingGraph(network, USERS).tables()).backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in network.parameters()]))
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()


def test_bfloat16_leaves_the_items_vectors_exact():
    prefixes, candidates = Prefixes.of(USERS, OWNERS, SIZES, 12, run_size=6), []
    for precision in ("float32", "bfloat16"):
        network = random_network(softmax_precision=precision, MAX_ITEM_LIST_LENGTH=12).float()
        tables = TrainingGraph(network, USERS).tables()
        candidates.append(network.predict(prefixes, ROWS, TARGETS, tables).candidates)
    assert torch.equal(*candidates)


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
