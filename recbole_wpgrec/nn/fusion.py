"""Stage 6: from the mixed bands to the vectors whose product is the score."""

import torch
from torch import Tensor, nn

from recbole_wpgrec.nn.products import Linear, product


class Fusion(nn.Module):
    """z_u = LN(W_f h_u) and z_i = LN(W_f h_i), with one W_f. `head` then refines z_u."""

    def __init__(self, width: int, head: nn.Module) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(width))  # W_f
        self.user_norm = nn.LayerNorm(width)
        # A bias on the items' side would add the same amount to all of a user's scores.
        self.item_norm = nn.LayerNorm(width, bias=False)
        self.head = head
        for norm in (getattr(head, "norm", self.user_norm), self.item_norm):
            nn.init.constant_(norm.weight, width**-0.25)  # scores start with unit variance

    def forward(self, users: Tensor) -> Tensor:
        return self.head(self.user_norm(product(users, self.weight)))

    def items(self, items: Tensor) -> Tensor:
        return self.item_norm(product(items, self.weight))


class RawItemsFusion(nn.Module):
    """An extension: z_u = LN(h_u), and z_i is h_i as it stands."""

    def __init__(self, width: int, head: nn.Module) -> None:
        super().__init__()
        self.user_norm, self.head = nn.LayerNorm(width), head

    def forward(self, users: Tensor) -> Tensor:
        return self.head(self.user_norm(users))

    def items(self, items: Tensor) -> Tensor:
        return items


class FeedForward(nn.Module):
    """An extension: LN(z + W₂ GELU(W₁ z)), and then dropout."""

    def __init__(self, width: int, hidden_width: int, dropout: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Linear(width, hidden_width), nn.GELU(), Linear(hidden_width, width)
        )
        self.norm, self.dropout = nn.LayerNorm(width), dropout

    def forward(self, users: Tensor) -> Tensor:
        return self.dropout(self.norm(users + self.layers(users)))


class GatedLayer(nn.Module):
    """An extension: LN(z + W₃ (SiLU(W₁ z) ⊙ W₂ z))."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.widen, self.narrow = Linear(width, 2 * hidden_width), Linear(hidden_width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, users: Tensor) -> Tensor:
        gates, values = self.widen(users).chunk(2, dim=1)
        return self.norm(users + self.narrow(nn.functional.silu(gates) * values))
