"""Tables of items: reading them, and RecBole's `NAME.item`."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from recbole_wpgrec.data.atomic import FIELD_TYPES
from recbole_wpgrec.data.cells import Cells, Source, read_cells
from recbole_wpgrec.data.columns import ITEM, TITLE, Role, plain
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.kinds import Kind, choose_kind, convert, is_named_as_text
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.values import as_numbers, id_index, ids
from recbole_wpgrec.errors import InputError, suggestion

logger = logging.getLogger(__name__)

_ATOMIC_TYPES: dict[Kind, str] = {
    "category": "token",
    "categories": "token_seq",
    "text": "token_seq",
    "number": "float",
    "vector": "float_seq",
}
_CHOICES = (*get_args(Kind), "id", "ignore")
_TYPED = re.compile(r"(.*):(token|float|token_seq|float_seq)")
_ID_FLAG = "--feature_types='{COLUMN: id}'"
_MIN_VECTOR_COLUMNS = 8


@dataclass(frozen=True)
class ItemTable:
    """One row an item. `columns` holds each feature's cells, as `kinds.convert` gives them."""

    name: str
    ids: np.ndarray
    kinds: dict[str, Kind]
    columns: dict[str, np.ndarray]

    def rows_of(self, item_ids: Iterable[str]) -> Ints:
        """The row of each of `item_ids`, or −1."""
        return pd.Index(self.ids).get_indexer(id_index(item_ids))

    def new_ids(self, item_ids: Iterable[str]) -> np.ndarray:
        """The items of the table that are not among `item_ids`."""
        return self.ids[~pd.Index(self.ids).isin(id_index(item_ids))]

    def match(self, item_ids: Iterable[str]) -> Ints:
        """As `rows_of`, for a log's distinct items. Prints how many fit; none is an error."""
        item_ids = list(item_ids)
        rows = self.rows_of(item_ids)
        if not (found := np.sum(rows >= 0)):
            raise InputError(
                f"{self.name} describes no item of the log: it has ids such as "
                f"{self.ids[:3].tolist()}, and the log {[*map(str, item_ids[:3])]}. "
                f"{_ID_FLAG} chooses another column of ids"
            )
        logger.info(
            "%s has rows for %s of the log's %s items, and for %s new items",
            self.name, f"{found:,}", f"{len(rows):,}", f"{len(self.ids) - found:,}",
        )  # fmt: skip
        return rows


def read_item_table(
    source: Source, options: ReadOptions, kinds: Mapping[str, Kind] | None = None
) -> ItemTable:
    """Read all features or, given the `kinds` of an earlier table, exactly those.

    A row without any feature is left out.
    """
    asked = options.feature_types or {}
    for column, choice in asked.items():
        if choice not in _CHOICES:
            raise InputError(
                f"feature_types: {column!r} cannot be {choice!r}, only one of "
                f"{', '.join(_CHOICES)}.{suggestion(choice, _CHOICES)}"
            )
    cells, role = _read_cells(source, options)
    if not (cells.has_header or cells.layout == "::" or (role.given or "").isdecimal()):
        raise InputError(
            f"{cells.name}: no line names a column of items; it starts with "
            f"{cells.table.iloc[0].tolist()[:8]}. Choose it with {_ID_FLAG}, by name or, where "
            "there is no header, by number from 1"
        )
    name, id_column = cells.name, _id_column(cells, role)
    item_ids = ids(name, cells.table[id_column])
    is_last = _last_of_each(name, item_ids)
    features = cells.table.drop(columns=id_column)[is_last]
    if twice := [column for column in features.columns[features.columns.duplicated()] if column]:
        raise InputError(f"{name} has two columns called {twice[0]!r}")
    columns = {
        column: values.astype(object) if values.dtype == "category" else values
        for column, values in features.items()
    }
    columns = _with_vectors_joined(columns, asked, kinds or {})

    if kinds is None:
        chosen = _choose(name, columns, asked)
    else:
        chosen = {
            field: (_column_of(name, columns, field, kind), kind) for field, kind in kinds.items()
        }
    values = {
        field: _converted(name, columns[column], kind, options)
        for field, (column, kind) in chosen.items()
    }
    # `format_items` gives the log's other items an empty row, which would tell of the test rows.
    is_described = np.any([_has_value(column) for column in values.values()], axis=0)
    return ItemTable(
        name,
        item_ids.to_numpy()[is_last][is_described],
        {field: kind for field, (_, kind) in chosen.items()},
        {field: column[is_described] for field, column in values.items()},
    )


def read_items(source: Source, options: ReadOptions, with_titles: bool = False) -> pd.DataFrame:
    """Read `item_id`, and `title` if asked. Without a header they are the first two columns."""
    cells, role = _read_cells(source, options)
    table, name = cells.table, cells.name
    if not (cells.has_header or with_titles) and len(table) == 1 and table.shape[1] > 1:
        raise InputError(
            f"{name} has one line of {table.shape[1]} cells: put each id on its own line"
        )
    items = pd.DataFrame({"item_id": ids(name, table[_id_column(cells, role)])})
    if with_titles:
        title = replace(TITLE, given=options.title_column or (None if cells.has_header else "2"))
        items["title"] = table[title.require(table.columns, name)].astype("string").str.strip()
    return items


def format_items(table: ItemTable, item_ids: Iterable[str] = ()) -> bytes:
    """`NAME.item`, which RecBole loads, and which is read back with the same kinds and cells.

    Each of the log's `item_ids` gets at least an empty row, or RecBole drops its interactions.
    """
    cells: dict[str, Any] = {"item_id:token": table.ids}
    for field, kind in table.kinds.items():
        column = table.columns[field]
        cells[f"{field}:{_ATOMIC_TYPES[kind]}"] = (
            ["" if np.isnan(row).all() else " ".join(row.astype(str)) for row in column]
            if kind == "vector"
            else column
        )
    undescribed = id_index(item_ids).difference(pd.Index(table.ids))
    frame = pd.DataFrame(cells).set_index("item_id:token")
    frame = frame.reindex(frame.index.append(undescribed).rename("item_id:token"))
    return frame.to_csv(sep="\t", lineterminator="\n").encode()


def _read_cells(source: Source, options: ReadOptions) -> tuple[Cells, Role]:
    named = [column for column, choice in (options.feature_types or {}).items() if choice == "id"]
    if len(named) > 1:
        raise InputError(f"feature_types: only one of {named} can hold the ids")
    role = replace(
        ITEM.preferring(options.item_column), flag=_ID_FLAG, given=next(iter(named), None)
    )
    return read_cells(source, [role], options), role


def _id_column(cells: Cells, role: Role) -> str:
    return role.require(cells.table.columns, cells.name) if cells.has_header or role.given else "1"


def _last_of_each(source: str, item_ids: pd.Series) -> np.ndarray:
    if item_ids.empty:
        raise InputError(f"{source} holds no items")
    is_replaced = item_ids.duplicated(keep="last").to_numpy()
    if is_replaced.any():
        again = item_ids[is_replaced]
        logger.warning(
            "%s: %s items, such as %r, have more than one row. The last row of each counts",
            source, f"{again.nunique():,}", again.iloc[0],
        )  # fmt: skip
    return ~is_replaced


def _with_vectors_joined(
    columns: dict[str, pd.Series], asked: Mapping[str, str], kinds: Mapping[str, Kind]
) -> dict[str, pd.Series]:
    """Make one column `emb` of the numbered columns `emb_0`, `emb_1` and so on."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for name in columns.keys() - asked.keys():
        if numbered := re.fullmatch(r"(.*?)[\W_]*(\d+)", name):
            groups[numbered[1] or "vector"][int(numbered[2])] = name
    for stem, group in sorted(groups.items()):
        is_wanted = stem in asked or kinds.get(_field(stem, "vector")) == "vector"
        if stem in columns or not (is_wanted or (len(group) >= _MIN_VECTOR_COLUMNS and not kinds)):
            continue
        members = [columns[name] for _, name in sorted(group.items())]
        matrix = np.column_stack([as_numbers(member).to_numpy(np.float32) for member in members])
        is_filled = ~np.isnan(matrix).all(axis=1)
        filled = matrix[is_filled]
        if is_wanted or (np.isfinite(filled).mean() > 0.99 and (filled % 1 > 0).any()):
            rows = [row if has else None for row, has in zip(matrix, is_filled, strict=True)]
            columns = {name: cells for name, cells in columns.items() if name not in group.values()}
            columns[stem] = pd.Series(rows, members[0].index, object, stem)
    return columns


def _choose(
    source: str, columns: dict[str, pd.Series], asked: Mapping[str, str]
) -> dict[str, tuple[str, Kind]]:
    """Return the column and the kind of each feature, by its name in an atomic file."""
    given = {
        Role("--feature_types", (), name).require(columns, source): choice
        for name, choice in asked.items()
        if choice != "id"
    }
    choices: dict[str, Any] = {
        name: given.get(name) or _atomic_kind(name) or choose_kind(cells)
        for name, cells in columns.items()
    }
    told = ", ".join(f"{_untyped(name)}: {choice}" for name, choice in choices.items() if name)
    chosen: dict[str, tuple[str, Kind]] = {}
    for name, kind in choices.items():
        if kind != "ignore" and chosen.setdefault(_field(name, kind), (name, kind))[0] != name:
            raise InputError(
                f"{source}: two columns would be {_field(name, kind)!r}; rename {name!r}"
            )
    if not chosen:
        raise InputError(f"{source} says nothing of its items but their ids")
    logger.info("%s: the columns are read as {%s}; --feature_types overrules this", source, told)
    return chosen


def _column_of(source: str, columns: Iterable[str], field: str, kind: Kind) -> str:
    for name in columns:
        if _field(name, kind).lower() == field.lower():
            return name
    raise InputError(
        f"{source} lacks the column {field!r}, which the model reads; it has {list(columns)[:20]}"
    )


def _untyped(name: str) -> str:
    return typed[1] if (typed := _TYPED.fullmatch(name)) else name


def _field(name: str, kind: Kind) -> str:
    """RecBole has one type for text and for categories, so a field's name tells them apart."""
    field = re.sub(r'[\s:"]+', "_", _untyped(name))
    if field in FIELD_TYPES:  # the log's own fields
        field = f"item_{field}"
    if kind == "text" and not _is_text_field(field):
        return f"{field}_text"
    return f"{field}_values" if kind == "categories" and _is_text_field(field) else field


def _is_text_field(field: str) -> bool:
    return is_named_as_text(field) and not plain(field).endswith("values")


def _atomic_kind(name: str) -> Kind | None:
    if not (typed := _TYPED.fullmatch(name)):
        return None
    if typed[2] == "token_seq" and _is_text_field(typed[1]):
        return "text"
    return next(kind for kind, atomic in _ATOMIC_TYPES.items() if atomic == typed[2])


def _converted(source: str, column: pd.Series, kind: Kind, options: ReadOptions) -> np.ndarray:
    if kind == "categories" and str(column.name).endswith(":token_seq"):
        column = column.str.split()
    return convert(source, column, kind, options)


def _has_value(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind != "f":
        return column != ""
    return ~np.isnan(column.reshape(len(column), -1)).all(axis=1)
