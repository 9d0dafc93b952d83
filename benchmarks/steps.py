"""Times training steps through `run` alone, so that any version's code can be timed.

python steps.py '{"model": ..., "dataset": ..., "limit": ..., "steps": ..., OTHER SETTINGS}'
"""

import json
import sys
import time
from contextlib import suppress
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import recbole_wpgrec
from recbole_wpgrec.runtime import reuse_freed_memory


class _EnoughError(Exception):
    """Ends a run between two steps."""


def epoch_seconds(limit: float, steps: int, **settings: Any) -> float:
    """Extrapolate an epoch of `steps` from `limit` seconds. The first step only warms up."""
    ticks: list[float] = []

    def tick(*_: object) -> None:
        ticks.append(time.perf_counter())
        if len(ticks) >= max(steps, 2) or ticks[-1] - ticks[0] > limit:
            if torch.cuda.is_available():  # the steps that are queued count too
                torch.cuda.synchronize()
                ticks[-1] = time.perf_counter()
            raise _EnoughError

    with register_optimizer_step_post_hook(tick), suppress(_EnoughError):
        recbole_wpgrec.run(**settings)
    return (ticks[-1] - ticks[0]) / (len(ticks) - 1) * steps


if __name__ == "__main__":
    reuse_freed_memory()  # as the commands of every version do
    print(epoch_seconds(**json.loads(sys.argv[1])))
