"""RecBole's atomic interaction files, `NAME.inter`."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_wpgrec.data.values import numbers, require
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import reading

FIELD_TYPES = {"user_id": "token", "item_id": "token", "rating": "float", "timestamp": "float"}


def read_header(path: Path, separator: str, encoding: str) -> dict[str, str]:
    """Return the type of each field."""
    with reading(path):
        cells = pd.read_csv(path, sep=separator, encoding=encoding, nrows=0).columns
    header = {name.strip(): kind.strip() for name, _, kind in (c.partition(":") for c in cells)}
    if len(header) < len(cells) or not set(header.values()) <= {
        "token", "float", "token_seq", "float_seq"
    }:  # fmt: skip
        raise InputError(
            f"{path}, line 1: expected distinct fields such as user_id:token and timestamp:float, "
            f"separated by {separator!r} (field_separator), but found {list(cells)}"
        )
    return header


def read_interactions(
    path: Path, fields: list[str], required: list[str], separator: str, encoding: str
) -> pd.DataFrame:
    """Read `fields`, of which `required` may have no empty cell. Ids stay text, even `NA`."""
    header = read_header(path, separator, encoding)
    with reading(path):
        table = pd.read_csv(
            path,
            sep=separator,
            encoding=encoding,
            header=0,
            names=list(header),
            dtype={name: object for name, kind in header.items() if kind != "float"},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            float_precision="round_trip",
            dtype_backend="numpy_nullable",  # a blank row must not turn whole numbers into floats
            low_memory=False,
        )
    if not isinstance(table.index, pd.RangeIndex):  # pandas takes surplus cells for an index
        raise InputError(f"{path}, line 2 has more cells than the header")
    table = table.set_axis(table.index + 2).dropna(how="all")[fields]
    if table.empty:
        raise InputError(f"{path} holds no interactions")
    for name in fields:
        if header[name] == "float":
            table[name] = numbers(path, table[name], may_be_empty=name not in required)
            continue
        if name in required:
            require(path, table[name], table[name].notna(), "an id")
        codes, ids = pd.factorize(table[name])  # equal ids share one text; an empty cell is -1
        table[name] = pd.Series(
            np.array([*map(str.strip, ids), np.nan], object)[codes], table.index, object
        )
    return table.reset_index(drop=True)


def format_interactions(log: pd.DataFrame) -> bytes:
    fields = [field for field in FIELD_TYPES if field in log]
    header = [f"{field}:{FIELD_TYPES[field]}" for field in fields]
    return log[fields].to_csv(sep="\t", header=header, index=False, lineterminator="\n").encode()


def fingerprint(folder: Path) -> str:
    """A SHA-256 over the atomic files of the dataset in `folder`."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        is_part = path.suffix == ".inter" and path.name.startswith(f"{folder.name}.")  # pre-split
        if (path.stem == folder.name or is_part) and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
