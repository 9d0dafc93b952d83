import pytest
import torch
from torch.testing import assert_close

from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.loss import cross_entropy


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


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(0)
    ones = torch.ones(999, 501)
    dropped = Dropout(p)(ones)
    assert (dropped == 0).float().mean() == pytest.approx(p, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert Dropout(p).eval()(ones).equal(ones)
