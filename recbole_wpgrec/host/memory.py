"""Refusing a model that cannot fit in memory, before it is built."""

from contextlib import suppress
from pathlib import Path

import psutil
from recbole.config import Config

from recbole_wpgrec.data.split import Split
from recbole_wpgrec.errors import InputError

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
    """Counts of floats, by what holds them. A model may offer its own as `memory_parts`."""
    items = split.item_count
    if config.model in _DENSE_MODELS:
        return {f"matrices of {items - 1:,} × {items - 1:,} items": 3 * items**2}
    if hasattr(config.model_class, "memory_parts") and config["device"].type == "cpu":
        return config.model_class.memory_parts(config, split)
    return {}
