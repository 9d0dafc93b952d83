"""Fusing a model's scores for the catalogue with the cross-entropy that follows them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from recbole_wpgrec.nn.loss import cross_entropy, softmax_dtype

_PRODUCTS = (torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__)


class _LazyScores(Tensor):
    """`users @ items`, which is computed only if something asks for it."""

    factors: tuple[Tensor, Tensor]

    @cached_property
    def product(self) -> Tensor:
        return functional.linear(self.factors[0], self.factors[1].T)

    @classmethod
    def __torch_function__(
        cls, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(cls, lambda scores: scores.product, (args, kwargs or {}))
        return func(*args, **kwargs)


class FusedSoftmax(TorchFunctionMode):
    """Within it, `cross_entropy(users @ items.T, targets)` is our chunked softmax.

    The model's `calculate_loss` still runs whole, so any further term of its loss counts.
    """

    def __init__(self, item_count: int, precision: str) -> None:
        super().__init__()
        self.item_count, self.precision, self.used = item_count, precision, False

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _PRODUCTS and not kwargs and self._scores_catalogue(*args):
            scores = torch.full((), torch.nan).as_subclass(_LazyScores)
            scores.factors = args
            return scores
        if func is functional.cross_entropy and _is_plain(*args, **kwargs):
            self.used = True
            (users, items), targets = args[0].factors, args[1]
            with torch.autocast(items.device.type, enabled=False):
                dtype, smoothing = softmax_dtype(self.precision, items), kwargs["label_smoothing"]
                return cross_entropy(users.to(items), items.T, targets, dtype, smoothing=smoothing)
        return func(*args, **kwargs or {})

    def _scores_catalogue(self, users: Tensor, items: Tensor) -> bool:
        is_dense = users.layout == items.layout == torch.strided
        return is_dense and users.dim() == 2 and items.shape[1:] == (self.item_count,)


def _is_plain(scores: Tensor, targets: Tensor, **options: Any) -> bool:
    return (
        isinstance(scores, _LazyScores)
        and "product" not in vars(scores)  # it may have been changed in place
        and options["reduction"] == "mean"
        and all(options[name] is None for name in ("weight", "size_average", "reduce"))
        and targets.dim() == 1
        and bool((targets != options["ignore_index"]).all())
    )
