"""BSARec's encoder (Shin, Choi, Wi and Park, AAAI 2024, arXiv:2312.10325)."""

import math

import torch
from torch import Tensor, nn

from recbole_wpgrec.config import BSARecSettings
from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.gelu import GELU
from recbole_wpgrec.nn.products import Linear


def low_frequency_basis(length: int, c: int) -> Tensor:
    """Orthonormal rows that span the `c` lowest Fourier components, ±k counting as two."""
    frequencies = torch.fft.fftfreq(length, dtype=torch.float64) * length
    kept = frequencies[frequencies.abs().round() <= c // 2]
    angles = 2 * math.pi * kept[:, None] * torch.arange(length) / length
    return ((angles.cos() + angles.sin()) / math.sqrt(length)).float()  # Hartley's real form


class Residual(nn.Module):
    """LayerNorm(x + Dropout(update))."""

    def __init__(self, settings: BSARecSettings) -> None:
        super().__init__()
        self.dropout = Dropout(settings.hidden_dropout_prob)
        self.norm = nn.LayerNorm(settings.hidden_size, eps=1e-12)

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return self.norm(x + self.dropout(update))


class BSABlock(nn.Module):
    """α (LFC[X] + β HFC[X]) + (1 − α) SelfAttention(X), then a feed-forward layer."""

    basis: Tensor

    def __init__(self, settings: BSARecSettings, window: int) -> None:
        super().__init__()
        width = settings.hidden_size
        self.alpha, self.heads = settings.alpha, settings.n_heads
        self.register_buffer("basis", low_frequency_basis(window, settings.c), persistent=False)
        self.sqrt_beta = nn.Parameter(torch.randn(width))
        self.query, self.key, self.value, self.output = (Linear(width, width) for _ in range(4))
        self.attention_dropout = Dropout(settings.attn_dropout_prob)
        self.feed_forward = nn.Sequential(
            Linear(width, settings.inner_size), GELU(), Linear(settings.inner_size, width)
        )
        self.after_rescaler, self.after_attention, self.after_feed_forward = (
            Residual(settings) for _ in range(3)
        )

    def forward(self, x: Tensor, bias: Tensor, first: int) -> Tensor:
        """Return the outputs at the positions from `first` on. `x` is (rows, time, width)."""
        wanted = x[:, first:]
        basis = self.basis.expand(len(x), -1, -1)
        low = basis.mT[:, first:] @ (basis @ x)
        rescaled = self.after_rescaler(wanted, torch.lerp(low, wanted, self.sqrt_beta**2))

        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)  # (rows, heads, time, head width)
            for part in (self.query(wanted), self.key(x), self.value(x))
        )
        logits = query @ key.mT / math.sqrt(key.shape[-1]) + bias[:, :, first:]
        attended = self.attention_dropout(logits.softmax(-1)) @ value
        attended = self.after_attention(wanted, self.output(attended.transpose(1, 2).flatten(2)))

        mixed = torch.lerp(attended, rescaled, self.alpha)
        return self.after_feed_forward(mixed, self.feed_forward(mixed))


class BSARecEncoder(nn.Module):
    def __init__(self, settings: BSARecSettings, item_count: int, window: int) -> None:
        super().__init__()
        self.items = nn.Embedding(item_count, settings.hidden_size, padding_idx=0)
        self.positions = nn.Embedding(window, settings.hidden_size)
        self.norm = nn.LayerNorm(settings.hidden_size, eps=1e-12)
        self.dropout = Dropout(settings.hidden_dropout_prob)
        self.blocks = nn.ModuleList(BSABlock(settings, window) for _ in range(settings.n_layers))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, windows: Tensor) -> Tensor:
        """Return a vector for each of `windows`, (rows, time), which are padded on the left."""
        window = windows.shape[1]
        visible = (windows != 0)[:, None, None].expand(-1, 1, window, -1).tril()
        bias = torch.where(visible, 0.0, -1e4)
        x = self.dropout(self.norm(self.items(windows) + self.positions.weight))
        for block in self.blocks:
            # Only the latest position of the last block is ever read.
            x = block(x, bias, first=window - 1 if block is self.blocks[-1] else 0)
        return x[:, -1]
