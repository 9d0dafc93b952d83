"""Refusing a model that cannot fit in memory, before it is built."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch
from recbole.config import Config

from recbole_wpgrec.data.split import Split
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.settings import WPGRecSettings

_COPIES = 10  # of the weights: gradient, Adam's two, average, the best so far, and a checkpoint
_DENSE_MODELS = ("EASE", "ADMMSLIM")  # RecBole's models that invert an items × items matrix


def memory_limit() -> int:
    """The machine's memory in bytes, or its container's."""
    limit = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def require_memory(config: Config, split: Split) -> None:
    """The estimate is a lower bound, so nothing that could run is refused."""
    floats = _largest_parts(config, split)
    if (needed := 4 * sum(floats.values())) > (limit := memory_limit()):
        raise InputError(
            f"{config.model} needs over {needed / 2**30:,.1f} GB of memory here, and there are "
            f"{limit / 2**30:,.1f} GB. Most goes to {max(floats, key=floats.__getitem__)}"
        )


def _largest_parts(config: Config, split: Split) -> dict[str, int]:
    items = split.item_count
    if config.model in _DENSE_MODELS:
        return {f"matrices of {items - 1:,} × {items - 1:,} items": 3 * items**2}
    if not issubclass(config.model_class, WPGRec) or config["device"].type != "cpu":
        return {}
    settings = WPGRecSettings.read(config.final_config_dict)
    with torch.device("meta"):
        network = WPGRecNetwork(settings, items)
    weights = sum(weight.numel() for weight in network.parameters())
    lengths = split.train.lengths
    steps = int((lengths * (lengths.clip(max=network.window) // 2)).sum())  # over all prefixes
    batch_share = min(config["train_batch_size"] / lengths.sum(), 1)
    longest = min(int(lengths.max()), network.window)
    return {
        f"the weights for {items - 1:,} items: lower embedding_size": _COPIES * weights,
        "a batch: lower train_batch_size or MAX_ITEM_LIST_LENGTH": int(
            2 * batch_share * steps * settings.embedding_size
        ),
        "the wavelet matrices: lower MAX_ITEM_LIST_LENGTH": 2**network.depth * longest**3 // 3,
    }
