"""How a dataset's files are read and filtered: exact times, and ids as text."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

from recbole_wpgrec.data.atomic import read_header, read_interactions
from recbole_wpgrec.data.items import ItemTable, read_item_table
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.prepare import ensure_dataset
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.metrics import needs_ratings


class ExactlyRead(Dataset):
    """RecBole's reader is slow, loses ids such as `NA` and invents missing times.

    A configuration with the attribute `log`, a table of users, items and times, needs no files.
    Its `item_table` stands in for NAME.item.
    """

    inter_feat: Any  # a DataFrame, and an Interaction once built
    item_feat: Any
    user_feat: Any

    @property
    def _list_field(self) -> str:
        return self.iid_field + self.config["LIST_SUFFIX"]

    @property
    def _item_file(self) -> Path:
        return Path(self.dataset_path, f"{self.dataset_name}.item")

    def _load_data(self, token: str, dataset_path: str) -> None:
        if (log := vars(self.config).get("log")) is None:
            if self.benchmark_filename_list is None:
                ensure_dataset(Path(dataset_path))
            elif not Path(dataset_path).is_dir():
                raise InputError(f"benchmark_filename: there is no folder {dataset_path}")
            super()._load_data(token, dataset_path)
            return
        kinds = {self.uid_field: "token", self.iid_field: "token", self.time_field: "float"}
        table = log[["user_id", "item_id", "timestamp"]].set_axis(list(kinds), axis=1)
        self.inter_feat = self._declared(table, kinds, FeatureSource.INTERACTION)
        self.user_feat = self.item_feat = None

    def _load_feat(self, filepath: str, source: FeatureSource) -> pd.DataFrame | None:
        if source != FeatureSource.INTERACTION:
            return super()._load_feat(filepath, source)
        path = Path(filepath)
        header = self._header(path)
        required = {self.uid_field: "token", self.iid_field: "token", self.time_field: "float"}
        if self.benchmark_filename_list is not None:
            if self._list_field in header:
                self._require(path, {self._list_field: "token_seq"})
                del required[self.time_field]
                self._require(path, required)
                return self._read(path, [*required, self._list_field], [*required], source)
            if self.time_field not in header:
                del required[self.time_field]  # the order of the rows is enough
        self._require(path, required)
        loaded, unloaded = self._get_load_and_unload_col(source)
        wanted = {*(header if loaded is None else loaded)} - (unloaded or set()) | {*required}
        if needs_ratings(self.config):
            wanted.add(self.config["RATING_FIELD"])
        return self._read(path, [field for field in header if field in wanted], [*required], source)

    def _unloaded_features(self) -> list[str]:
        """The columns of NAME.item that the model reads, unless `load_col` chooses for itself."""
        if self.config["load_col"] is None or "item" in self.config["load_col"]:
            return []
        named = [*(self.config["selected_features"] or []), self.config["item_attribute"]]
        return list(dict.fromkeys(filter(None, named)))

    def _add_item_features(self) -> None:
        """Read them after the filters, so that the model has the rows that any other has."""
        if fields := self._unloaded_features():
            path = self._item_file
            if not path.is_file() or not {*fields} <= self._header(path).keys():
                raise InputError(
                    f"{self.config['model']} reads the columns {fields} of {path}, which "
                    + (f"has {list(self._header(path))}" if path.is_file() else "does not exist")
                )
            self._require(path, {self.iid_field: "token"})
            items = self._read(
                path, [self.iid_field, *fields], [self.iid_field], FeatureSource.ITEM
            )
            items = items[items[self.iid_field].isin(self.inter_feat[self.iid_field])]
            self.item_feat = items.drop_duplicates(self.iid_field, ignore_index=True)
            self.field2source[self.iid_field] = FeatureSource.ITEM_ID
            self.feat_name_list = self._build_feat_name_list()
            self._init_alias()

    def _read_item_table(self) -> ItemTable | None:
        """All of NAME.item, for a model that can list an item by its features alone."""
        if not self.config["use_item_features"]:
            return None
        if (table := vars(self.config).get("item_table")) is None:
            if not self._item_file.is_file():
                raise InputError(
                    f"use_item_features needs {self._item_file}; prepare --item_features writes it"
                )
            table = read_item_table(self._item_file, ReadOptions(encoding=self._dialect[1]))
        table.match(self.inter_feat[self.iid_field].unique())
        return table

    @property
    def _dialect(self) -> tuple[str, str]:
        return self.config["field_separator"], self.config["encoding"] or "utf-8"

    def _header(self, path: Path) -> dict[str, str]:
        return read_header(path, *self._dialect)

    def _require(self, path: Path, kinds: dict[str, str]) -> None:
        header = self._header(path)
        for field, kind in kinds.items():
            if header.get(field) != kind:
                raise InputError(f"{path} needs a column {field}:{kind}; it has {list(header)}")

    def _read(
        self, path: Path, fields: list[str], required: list[str], source: FeatureSource
    ) -> pd.DataFrame:
        table = read_interactions(path, fields, required, *self._dialect)
        return self._declared(table, self._header(path), source)

    def _declared(
        self, table: pd.DataFrame, kinds: dict[str, str], source: FeatureSource
    ) -> pd.DataFrame:
        """Make the table's fields known to RecBole, and put its rows in time order."""
        for field in table:
            length = self._split_sequences(table, field, kinds[field])
            self.set_field_property(field, FeatureType(kinds[field]), source, length)
            if kinds[field].startswith("float"):
                self.field2bucketnum[field] = 2
        if self.time_field not in table:
            return table
        return table.sort_values(self.time_field, kind="stable", ignore_index=True)

    def _split_sequences(self, table: pd.DataFrame, field: str, kind: str) -> int:
        """Turn the cells of a sequence field into arrays, and return the field's length."""
        if not kind.endswith("seq"):
            return 1
        limit = (self.config["seq_len"] or {}).get(field)
        cells = table[field].fillna("").str.split(self.config["seq_separator"], regex=False)
        dtype = float if kind == "float_seq" else str
        table[field] = [np.array([*filter(None, cell)][:limit], dtype) for cell in cells]
        return table[field].map(len).max()

    def _remove_duplication(self) -> None:
        """The rows are in time order already, and RecBole's sort would not keep ties in theirs."""
        if keep := self.config["rm_dup_inter"]:
            self.inter_feat.drop_duplicates(
                [self.uid_field, self.iid_field], keep=keep, inplace=True
            )

    def _counting_filters(self) -> list[str]:
        keys = ("user_inter_num_interval", "item_inter_num_interval")
        return [key for key in keys if self.config[key] not in (None, "[0,inf)")]

    def _filter_by_inter_num(self) -> None:
        """RecBole counts every row in Python, even for its default, which keeps them all."""
        if self._counting_filters():
            super()._filter_by_inter_num()

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise InputError(f"The configured filters leave nothing of {self.dataset_name}")
        super()._reset_index()
