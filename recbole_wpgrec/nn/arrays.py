"""From the NumPy arrays that describe a batch to the device that computes it."""

import numpy as np
import torch
from torch import Tensor


def to_device_of(like: Tensor, array: np.ndarray) -> Tensor:
    """Send `array` to the device of `like`, without waiting for the work that is queued there.

    Fractions take the type of `like`; whole numbers keep theirs.
    """
    dtype = like.dtype if array.dtype.kind == "f" else None
    return torch.as_tensor(array, dtype=dtype).to(like.device, non_blocking=True)


def round_size(size: int) -> int:
    """`size`, up to 6% larger: a CPU compiles and keeps a product for each shape that it meets."""
    return size + -size % 2 ** max(size.bit_length() - 5, 0)


def rounded_up(values: np.ndarray) -> np.ndarray:
    """`values`, with the last repeated up to a round size."""
    return np.append(values, values[-1:].repeat(round_size(len(values)) - len(values)))
