"""The faults in RecBole 1.2.0's models that 1.2.1 mends, which pip cannot install."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import recbole
import wrapt
from torch import Tensor

from recbole_wpgrec.host.patches import replace
from recbole_wpgrec.host.swapping import swapped


def repair() -> None:
    if recbole.__version__ != "1.2.0":
        return
    for path, method, replacement in (
        ("general_recommender.NGCF", "forward", partial(_without_dropout, "message_dropout")),
        ("sequential_recommender.GRU4RecKG", "forward", partial(_without_dropout, "dropout")),
        ("sequential_recommender.FEARec", "get_same_item_index", _with_other_histories),
        ("general_recommender.DiffRec", "predict", _own_item),
        ("general_recommender.LDiffRec", "predict", _own_item),
        ("general_recommender.ADMMSLIM", "predict", _on_device),
        ("general_recommender.Random", "predict", _on_device),
        ("general_recommender.SLIMElastic", "predict", _on_device),
    ):
        package, name = path.split(".")
        hook = partial(_mend, name, method, replacement)
        wrapt.register_post_import_hook(hook, f"recbole.model.{package}.{name.lower()}")


def _mend(name: str, method: str, replacement: Callable, module: ModuleType) -> None:
    replace(getattr(module, name), method, replacement)


def _without_dropout(rate: str, stock: Callable, model: Any, *args: Any, **kwargs: Any) -> Any:
    """It makes a new dropout layer in each pass, which then drops in evaluation too."""
    with swapped(model, rate, getattr(model, rate) * model.training):
        return stock(model, *args, **kwargs)


def _with_other_histories(stock: Callable, model: Any, dataset: Any) -> dict[int, np.ndarray]:
    """It draws rows with the same target until one has another history, though none may have."""
    histories = dataset.inter_feat[model.ITEM_SEQ]
    return {
        item: rows[:1] if (histories[rows] == histories[rows[0]]).all() else rows
        for item, rows in stock(model, dataset).items()
    }


def _own_item(stock: Callable, model: Any, interaction: Any) -> Tensor:
    """It scores each row's user with the items of all rows."""
    return stock(model, interaction).diagonal()


def _on_device(stock: Callable, model: Any, interaction: Any) -> Tensor:
    return stock(model, interaction).to(model.device)
