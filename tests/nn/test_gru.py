import pytest
import torch

from recbole_wpgrec.nn.gru import GRU


@pytest.mark.parametrize("options", [{"bias": False, "batch_first": True}, {"num_layers": 2}])
@pytest.mark.parametrize("shape", [(2, 5, 3), (1, 1, 3)])
def test_outputs_and_gradients_are_torchs(options, shape):
    layer = GRU(3, 4, **options).double()
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)

    def results(forward):
        steps, last = forward(layer, x)
        loss = steps.sin().sum() + last.cos().sum()
        return steps, last, torch.autograd.grad(loss, [x, *layer.parameters()])

    torch.testing.assert_close(results(GRU.forward), results(torch.nn.GRU.forward))
