"""The repairs that let RecBole's datasets give the same tables on pandas 3 as on pandas 1."""

import sys
import warnings
from functools import wraps
from importlib import import_module
from typing import Any

import pandas as pd

from recbole_wpgrec.host.patches import StandIn, replace

_READER = "recbole.data.dataset.dataset"


def repair() -> None:
    reader: Any = import_module(_READER)
    reader.pd = StandIn(pd, read_csv=_read_and_fill_sequences)
    replace(reader.Dataset, "_fill_nan", _fill_nan)
    _count_cell_by_cell()
    # Its fills of a copy, which are made up for here, and its tensors from a table that it drops.
    warnings.filterwarnings("ignore", category=pd.errors.ChainedAssignmentError, module=_READER)
    warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=_READER)


def _read_and_fill_sequences(*args: Any, **kwargs: Any) -> pd.DataFrame:
    """RecBole's own fill of empty sequences now changes only a copy."""
    table = pd.read_csv(*args, **kwargs)
    return table.fillna({name: "" for name in table if str(name).endswith("_seq")})


def _fill_nan(stock: Any, dataset: Any) -> None:
    """It too fills copies, and would leave missing tokens and numbers as they are."""
    for name in dataset.feat_name_list:
        table = getattr(dataset, name)
        for field, column in table.items():
            kind = dataset.field2type[field].value
            if kind in ("token", "float") and column.hasnans:
                table[field] = column.fillna(0 if kind == "token" else column.mean())
    stock(dataset)


def _count_cell_by_cell() -> None:
    """RecBole means each cell's length by `column.agg(len)`. Other callers see no change."""
    stock = pd.Series.agg

    @wraps(stock)
    def agg(column: pd.Series, func: Any = None, *args: Any, **kwargs: Any) -> Any:
        if func is len and sys._getframe(1).f_globals.get("__name__", "").startswith("recbole."):
            return column.map(len)
        return stock(column, func, *args, **kwargs)

    pd.Series.agg = agg
