import numpy as np
import pytest
import torch
from support import histories_of
from torch.testing import assert_close

from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.loss import cross_entropy
from recbole_wpgrec.nn.products import product
from recbole_wpgrec.nn.sampling import CatalogueSampler


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_chunked_cross_entropy_equals_torchs(dtype, tolerance):
    torch.manual_seed(0)
    users, items = (
        torch.randn(rows, 8).div(2).requires_grad_() for rows in (300, 9000)
    )  # 3 chunks
    targets = torch.randint(9000, (300,))
    ours = 3 * cross_entropy(users, items, targets, dtype)
    torchs = 3 * torch.nn.functional.cross_entropy(users @ items.T, targets)
    assert_close(ours, torchs, rtol=tolerance, atol=0)
    gradients = (torch.autograd.grad(loss, [users, items]) for loss in (ours, torchs))
    for found, expected in zip(*gradients, strict=True):
        assert (found - expected).norm() < tolerance * expected.norm()


def test_hidden_items_stay_out_of_the_softmax_in_every_chunk():
    torch.manual_seed(0)
    users, items, targets = torch.randn(300, 8), torch.randn(9000, 8), torch.arange(300)
    scores = users @ items.T
    rivals = scores.index_put((targets, targets), torch.tensor(-torch.inf)).topk(3).indices
    found = cross_entropy(
        users, items, targets, torch.float32, hidden=histories_of(*rivals.tolist())
    )
    assert_close(found, torch.nn.functional.cross_entropy(scores.scatter(1, rivals, -1e9), targets))


def test_a_sampled_softmax_has_its_optimum_at_the_true_probabilities():
    """Without the correction for its sampling, it would push the popular items down."""
    torch.manual_seed(0)
    counts = np.array([0, 300, 100, *[10] * 60])
    log = np.repeat(np.arange(len(counts)), counts)
    sampler, rng = CatalogueSampler(histories_of(log), len(counts), 12), np.random.default_rng(0)
    scores = torch.tensor(counts).clamp(min=1).log()[:, None].requires_grad_()
    corrected, plain = 0, 0
    for targets in rng.choice(log, (1500, 4)):
        drawn, inclusion = sampler.draw(targets)
        places = torch.from_numpy(np.searchsorted(drawn, targets))
        arguments = torch.ones(4, 1), scores[drawn], places, torch.float32
        corrected += cross_entropy(*arguments, inclusion_probabilities=inclusion) / 1500
        plain += cross_entropy(*arguments) / 1500
    assert torch.autograd.grad(corrected, scores, retain_graph=True)[0].abs().max() < 0.02
    assert torch.autograd.grad(plain, scores)[0][1] > 0.1


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(0)
    ones = torch.ones(999, 501)
    dropped = Dropout(p)(ones)
    assert (dropped == 0).float().mean() == pytest.approx(p, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert Dropout(p).eval()(ones).equal(ones)


@pytest.mark.parametrize("shift", [-300, 300])
def test_scores_beyond_the_range_of_an_exponential_give_the_right_loss(shift):
    torch.manual_seed(0)
    users, items, targets = torch.randn(5, 4), torch.randn(30, 4), torch.arange(5)
    users[2, 0], items[:, 0] = shift, 1
    expected = torch.nn.functional.cross_entropy(users @ items.T, targets)
    assert_close(cross_entropy(users, items, targets, torch.float32), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("widths", [(96, 200), (200, 96)])
def test_the_fast_product_equals_torchs(widths):
    left, right = torch.randn(3, 100, widths[0]).requires_grad_(), torch.randn(widths)
    factors, weights = (left, right.requires_grad_()), torch.randn(3, 100, widths[1])
    found, expected = (
        (result, *torch.autograd.grad(result, factors, weights))
        for result in (product(left, right), left @ right)
    )
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
