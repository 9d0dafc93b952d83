"""Trying shortcuts on a small batch, beside RecBole's way."""

import copy
import logging
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from recbole.data.dataloader import TrainDataLoader
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender as Model
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.host.fast.layers import faster_layers
from recbole_wpgrec.host.fast.passes import assign_passes, has_plain_windows, shared_batch
from recbole_wpgrec.host.fast.shortcuts import Shortcuts
from recbole_wpgrec.host.patches import to_device

logger = logging.getLogger(__name__)

TIGHT_GROUPS = (0, 2**20)  # no padding is left, so a model that needs any shows it
_CPU = torch.device("cpu")
_PASSES, _ROWS_A_PASS = 6, 4
_NOISE = 0.05  # on the weights: a path that starts out closed, or weak, must show too
_TOLERANCE = 1e-4  # of a tensor's largest entry


class Check:
    """Every trial runs on a copy of the model, and puts the random generators back.

    The copy is on the CPU. A shortcut that does not fit may index out of range, and after that a
    GPU would refuse all further work of the process.
    """

    def __init__(self, model: Model, loader: TrainDataLoader) -> None:
        self.model, self.loader = model, loader
        rows, passes = _sample(loader)
        with _own_randomness():
            # Dynamic negatives are drawn by the model, so a copy draws these.
            loader = copy.copy(loader)
            loader.model = loader.model and self._copy()
            self.can_share = has_plain_windows(loader) and len(set(passes)) < len(rows)
            self.batch = (
                shared_batch(loader, rows, passes) if self.can_share else loader.collate_fn(rows)
            )
        self.gradients = self._try(lambda model: _gradients(model, self._loss(model)))
        self.scores = self._try(self._scores)

    def trains_alike(self, shortcuts: Shortcuts, needed: str | None = None) -> bool:
        """Whether the loss and gradients are RecBole's, and the shortcut `needed` is taken."""

        def gradients(model: Model) -> list[Tensor] | None:
            with faster_layers(model):
                loss, used = shortcuts.loss(model, self._inputs())
            return _gradients(model, loss) if needed in {*used, None} else None

        return _agree(self._try(gradients), self.gradients)

    def scores_alike(self, shortcuts: Shortcuts) -> bool:
        """Whether the scores are RecBole's, and padding is dropped on the way."""

        def scores(model: Model) -> list[Tensor] | None:
            with faster_layers(model), shortcuts.encoding(model) as used:
                scores = self._scores(model)
            return scores if used or not shortcuts.encoder else None

        return _agree(self._try(scores), self.scores)

    def rows_are_independent(self) -> bool:
        """Whether the loss is a mean or a sum over rows, so that it matters not which meet."""

        def loss_of(rows: slice) -> list[Tensor] | None:
            return self._try(lambda model: [_total(self._loss(model, rows)).detach()])

        even, odd = (loss_of(slice(first, None, 2)) for first in (0, 1))
        if not (even and odd and self.gradients):
            return False
        share = len(self.batch[::2]) / len(self.batch)
        totals = (torch.lerp(odd[0], even[0], share), odd[0] + even[0])
        return any(_agree([total], self.gradients[:1]) for total in totals)

    def _inputs(self, rows: slice = slice(None)) -> Interaction:
        return copy.deepcopy(self.batch[rows])

    def _loss(self, model: Model, rows: slice = slice(None)) -> Any:
        return model.calculate_loss(self._inputs(rows))

    @torch.no_grad()
    def _scores(self, model: Model) -> list[Tensor]:
        return [model.eval().full_sort_predict(self._inputs())]

    def _copy(self) -> Model:
        kept = (self.loader._dataset, self.loader.config)
        stand_ins = {id(large): large for large in kept} | {id(self.model.device): _CPU}
        model = copy.deepcopy(self.model, stand_ins).cpu()
        for layer in model.modules():  # it may hold tensors that it has not registered
            vars(layer).update(to_device(vars(layer), _CPU))
        return model

    def _try(self, compute: Callable[[Model], list[Tensor] | None]) -> list[Tensor] | None:
        try:
            with _own_randomness(), _NoDropout(), torch.enable_grad():
                model = self._copy().train()
                for weight in model.parameters():
                    weight.detach().add_(torch.randn_like(weight), alpha=_NOISE)
                for layer in model.modules():
                    if isinstance(layer, nn.Dropout):
                        layer.p = 0
                    elif isinstance(layer, nn.RNNBase | nn.MultiheadAttention):
                        layer.dropout = 0
                return compute(model)
        except Exception:  # a model that does not fit a shortcut may fail in any way
            logger.debug("A trial of fast training failed", exc_info=True)
            return None


def _sample(loader: TrainDataLoader) -> tuple[Ints, Ints]:
    """A few rows from each of a few passes, from the shortest to the longest, and their passes."""

    def spread(numbers: Ints, count: int) -> Ints:
        return np.unique(numbers[np.linspace(0, len(numbers) - 1, count).astype(int)])

    passes = assign_passes(loader._dataset.inter_feat, rng=None)
    chosen = spread(np.argsort(np.bincount(passes), kind="stable"), _PASSES)
    rows = np.concatenate([spread(np.flatnonzero(passes == n), _ROWS_A_PASS) for n in chosen])
    return rows, passes[rows]


def _total(loss: Any) -> Any:
    return sum(loss) if isinstance(loss, tuple) else loss


def _gradients(model: Model, loss: Any) -> list[Tensor]:
    """The loss, and then its gradient for each weight."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(_total(loss), weights, materialize_grads=True)
    return [_total(loss).detach(), *(gradient.to_dense() for gradient in gradients)]


def _agree(found: list[Tensor] | None, expected: list[Tensor] | None) -> bool:
    if not found or not expected:
        return False
    # A gradient that is zero in theory, as that of attention's key bias, holds only rounding.
    floor = 1e-3 * max(float(tensor.abs().max()) for tensor in expected[1:] or expected)
    return all(
        a.shape == b.shape and (a - b).abs().max() <= _TOLERANCE * b.abs().max().clamp(min=floor)
        for a, b in zip(found, expected, strict=True)
    )


class _NoDropout(TorchFunctionMode):
    """Models are tried in training mode, but dropout's draws depend on the tensors' shapes."""

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return args[0] if func is nn.functional.dropout else func(*args, **kwargs or {})


@contextmanager
def _own_randomness() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            random.seed(0)
            np.random.seed(0)  # noqa: NPY002
            torch.manual_seed(0)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
