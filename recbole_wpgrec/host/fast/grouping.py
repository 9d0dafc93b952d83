"""Running a model's own encoder on groups of windows of similar length, without their padding."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from recbole_wpgrec.data.histories import Ints, in_pieces
from recbole_wpgrec.host.swapping import swapped

# In time steps: the padding that a further group must save, and the most that a group holds.
GROUP_SIZES = {"cpu": (192, 4096), "cuda": (2**14, 2**20)}


def group_by_length(lengths: Ints, overhead: int, limit: int) -> list[Ints]:
    """Split the windows where that saves most padding, as long as it saves over `overhead`."""

    def split(rows: Ints) -> list[Ints]:
        longest = lengths[rows[-1]]
        saved = np.arange(1, len(rows) + 1) * (longest - lengths[rows])
        if saved.max() <= overhead:
            return in_pieces(rows, max(limit // longest, 1))
        cut = saved.argmax() + 1
        return split(rows[:cut]) + split(rows[cut:])

    return split(np.argsort(lengths, kind="stable"))


@dataclass
class GroupedEncoder:
    """Stands in for `encode`, the method of `model` that reads a batch's windows.

    It takes and returns what that method does. Rows share the pass of their `carriers`, unless the
    method is handed other tensors than the `shared` ones, such as windows that the model altered.
    """

    model: SequentialRecommender
    encode: Callable[..., Tensor]
    sizes: tuple[int, int]
    carriers: Tensor | None = None
    shared: Collection[Tensor] = ()
    used: set[str] = field(default_factory=set)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        windows = [x for x in tensors if self._is_windows(x) and x.dim() == 2]
        if not windows:
            return self.encode(*args, **kwargs)
        filled = torch.stack([x != 0 for x in windows]).any(0)
        steps = torch.arange(1, filled.shape[1] + 1, device=filled.device)
        lengths = (filled * steps).amax(1).clamp(min=1).cpu().numpy()

        shares, carriers = False, np.arange(len(lengths))
        if self.carriers is not None and {*map(id, tensors)} <= {*map(id, self.shared)}:
            shares, carriers = True, self.carriers.cpu().numpy()
        if lengths.min() < len(steps):  # or else a trial would prove nothing
            self.used.add("one_pass" if shares else "no_padding")
        leaders = np.unique(carriers)
        outputs, served = [], []
        for group in group_by_length(lengths[leaders], *self.sizes):
            members = np.sort(leaders[group])
            rows = np.flatnonzero(np.isin(carriers, members))
            wanted = (members.searchsorted(carriers[rows]), lengths[rows] - 1) if shares else None
            outputs.append(self._encode_group((args, kwargs), members, lengths, wanted))
            served.append(rows)
        return _rows(torch.cat(outputs), np.argsort(np.concatenate(served)))

    def _is_windows(self, tensor: Tensor) -> bool:
        return tensor.dim() > 1 and tensor.shape[1] == self.model.max_seq_length

    def _encode_group(
        self, inputs: Any, group: Ints, lengths: Ints, wanted: tuple[Ints, Ints] | None
    ) -> Tensor:
        """Return the outputs of the rows `group`, or at the `wanted` places in it and steps."""
        width = int(lengths[group].max())

        def select(tensor: Tensor) -> Tensor:
            if tensor.shape[:1] != lengths.shape:
                return tensor
            return _rows(tensor[:, :width] if self._is_windows(tensor) else tensor, group)

        args, kwargs = tree_map_only(Tensor, select, inputs)
        if wanted is None:
            output = self.encode(*args, **kwargs)
        else:
            places, steps = wanted

            def gather_wanted(output: Tensor, _: Tensor) -> Tensor:
                return _rows(output.flatten(0, 1), places * width + steps)

            with swapped(self.model, "gather_indexes", gather_wanted):
                output = self.encode(*args, **kwargs)
            if output.dim() == 3:
                output = _rows(output, places)
        if output.dim() == 3:  # every step's output, from which the caller picks
            output = torch.nn.functional.pad(output, (0, 0, 0, self.model.max_seq_length - width))
        return output


def _rows(tensor: Tensor, rows: Ints) -> Tensor:
    return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device))
