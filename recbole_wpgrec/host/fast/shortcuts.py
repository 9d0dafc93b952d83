"""The shortcuts that a model takes, put around its unchanged methods."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender

from recbole_wpgrec.host.fast.grouping import GROUP_SIZES, GroupedEncoder
from recbole_wpgrec.host.fast.passes import CARRIER
from recbole_wpgrec.host.fast.softmax import FusedSoftmax
from recbole_wpgrec.host.swapping import swapped


@dataclass(frozen=True)
class Shortcuts:
    encoder: str | None = None  # the method that is run without padding
    shared_fields: tuple[str, ...] = ()  # if any, rows share a pass where it reads only these
    softmax: str | None = None  # the fused softmax's precision
    group_sizes: tuple[int, int] | None = None

    def loss(self, model: SequentialRecommender, batch: Interaction) -> tuple[Any, set[str]]:
        """Return the model's loss, and the shortcuts that it came to take."""
        with ExitStack() as stack:
            used = stack.enter_context(self.encoding(model, batch))
            softmax = self.softmax and stack.enter_context(
                FusedSoftmax(model.n_items, self.softmax)
            )
            loss = model.calculate_loss(batch)
        return loss, used | ({"softmax"} if softmax and softmax.used else set())

    @contextmanager
    def encoding(
        self, model: SequentialRecommender, batch: Interaction | None = None
    ) -> Iterator[set[str]]:
        if not self.encoder:
            yield set()
            return
        sizes = self.group_sizes or GROUP_SIZES.get(model.device.type, GROUP_SIZES["cuda"])
        encoder = GroupedEncoder(model, getattr(model, self.encoder), sizes)
        if self.shared_fields and batch is not None:
            encoder.carriers = batch[CARRIER]
            encoder.shared = [batch[field] for field in self.shared_fields]
        with swapped(model, self.encoder, encoder):
            yield encoder.used
