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


beside = to_device_of
