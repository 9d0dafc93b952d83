"""A GRU whose steps cost a CPU less than torch's, which records each one for autograd."""

from typing import Any

import torch
from torch import Tensor, nn


class _Recurrence(torch.autograd.Function):
    """h = (1 − z) n + z h, in the symbols of `nn.GRU`, from a zero state.

    Only what depends on the step before is in the loops. The rest is done for all steps at once.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        steps, rows, width = *inputs.shape[:2], weight.shape[1]  # inputs: (time, rows, 3 width)
        states = inputs.new_zeros(steps + 1, rows, width)
        new = inputs[..., 2 * width :].clone()
        gates = inputs + bias  # becomes r, z and the state's share of n
        gates[..., 2 * width :] = bias[2 * width :]
        parts = (gates, gates[..., : 2 * width], *gates.split(width, 2), new, states, states[1:])
        transposed = weight.T.contiguous()
        for gate, both, r, z, share, n, before, after in zip(*parts, strict=False):
            gate.addmm_(before, transposed)
            both.sigmoid_()
            torch.lerp(n.addcmul_(r, share).tanh_(), before, z, out=after)
        ctx.save_for_backward(gates, new, states, weight)
        return states[1:].clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, new, states, weight = ctx.saved_tensors
        (r, z, share), before = gates.chunk(3, 2), states[:-1]
        by_new = (1 - z) * (1 - new * new)
        by_share = by_new * r
        errors = torch.stack(
            [by_share * share * (1 - r), (before - new) * z * (1 - z), by_share], 2
        )
        flat = errors.flatten(2)
        totals = torch.cat([torch.zeros_like(gradient[:1]), gradient])  # for each of `states`
        parts = (errors, flat, z, totals, totals[1:], totals[1:, :, None])
        for error, row, kept, earlier, total, column in reversed([*zip(*parts, strict=False)]):
            error.mul_(column)
            earlier.addcmul_(total, kept).addmm_(row, weight)
        weight_gradient, bias_gradient = (
            flat.flatten(0, 1).T @ before.flatten(0, 1),
            flat.sum((0, 1)),
        )
        torch.mul(totals[1:], by_new, out=errors[:, :, 2])
        return flat, weight_gradient, bias_gradient


class GRU(nn.GRU):
    """The same weights and results. Anything but the plainest use is left to torch."""

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        is_plain = torch.is_tensor(input) and input.dim() == 3 and input.is_cpu and hx is None
        if not is_plain or self.bidirectional or self.dropout or torch.is_autocast_enabled("cpu"):
            return super().forward(input, hx)
        x, last_states = input.transpose(0, 1) if self.batch_first else input, []
        for input_weight, state_weight, *biases in self.all_weights:
            input_bias, state_bias = biases or (None, x.new_zeros(len(state_weight)))
            inputs = nn.functional.linear(x, input_weight, input_bias)
            x = _Recurrence.apply(inputs, state_weight, state_bias)
            last_states.append(x[-1])
        return x.transpose(0, 1) if self.batch_first else x, torch.stack(last_states)
