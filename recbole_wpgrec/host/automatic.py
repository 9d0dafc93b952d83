"""The values that WPGRecPlus gives to keys that are `auto`, from the training data's shape."""

from typing import NamedTuple

import numpy as np

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.data.visits import follows_a_visit, visit_starts

TARGETS_A_VISIT = 6  # more, of one history in one epoch, cost time and add no accuracy

_SPARSE, _DENSE = 15, 250  # training targets an item
_WIDE = 100_000  # training targets


class Shape(NamedTuple):
    targets: int  # in an epoch
    items: int
    has_times: bool = False

    @classmethod
    def of(cls, histories: Histories, item_count: int) -> Shape:
        sizes = np.bincount(visit_starts(histories)[follows_a_visit(histories)])
        targets = int(sizes.clip(max=TARGETS_A_VISIT).sum())
        return cls(max(targets, 1), item_count - 1, histories.times is not None)


TYPICAL = Shape(100_000, 10_000)


def plus_settings(shape: Shape) -> dict[str, int | float]:
    """Few targets an item call for strong regularisation, and a small log for many epochs."""

    def by_density(sparse: float, dense: float) -> float:
        density = np.log(shape.targets / shape.items)
        return round(float(np.interp(density, np.log([_SPARSE, _DENSE]), [sparse, dense])), 2)

    # About a hundred steps an epoch, but enough rows a step to pay for updating every item.
    batch = max(np.clip(shape.targets / 128, 32, 1024), min(shape.items / 16, 8192))
    # Forward in time the counts matter more, and a smaller network with fewer epochs does as well.
    wide_from, usual_epochs = (4 * _WIDE, 8) if shape.has_times else (_WIDE, 12)
    is_wide = shape.targets >= wide_from  # and a wide model needs more regularisation still
    epochs = round(np.clip(usual_epochs * (120_000 / shape.targets) ** 0.3, 3, 30))
    return {
        "use_time": shape.has_times,
        "whole_history": shape.has_times,  # one large visit can fill the window
        "epochs": epochs,
        "eval_step": -(-epochs // 2),
        "train_batch_size": 2 ** round(np.log2(batch)),
        "embedding_size": 64 * round(by_density(4, 3)) if is_wide else 128,
        "feed_forward_ratio": round(by_density(1 if is_wide else 2, 4)),
        "gated_layers": round(by_density(0, 3)) if is_wide else 0,
        "dropout_prob": by_density(0.7 if is_wide else 0.6, 0.2),
        "user_dropout_prob": by_density(0.6 if is_wide else 0.4, 0.05),
        "label_smoothing": by_density(0.25 if is_wide else 0.1, 0),  # only if asked for
        "embedding_decay": by_density(0.3, 0.1),
        "weight_average": by_density(0.98, 0.99),
        # A wide correction learns noise from few examples, and from the like ones of a period.
        "correction_size": 64 if is_wide and not shape.has_times else 32,
        "correction_count": 1 if is_wide else 3,
    }
