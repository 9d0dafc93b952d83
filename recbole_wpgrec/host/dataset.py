"""RecBole's datasets under the protocol: exact order, neutral numbering and the one split."""

import logging
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import recbole.data.dataset as stock_datasets
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType

from recbole_wpgrec.data.atomic import read_header, read_interactions
from recbole_wpgrec.data.benchmarks import Counts, check_counts
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.prepare import ensure_dataset
from recbole_wpgrec.data.split import PART_NAMES, TEST, TRAIN, VALID, Split, SplitRule
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.configuration import choose_settings, describe_protocol
from recbole_wpgrec.host.metrics import Catalogue, needs_ratings
from recbole_wpgrec.host.windows import HISTORY_END, HISTORY_START, WindowedRows

logger = logging.getLogger(__name__)


class ProtocolDataset(Dataset):
    """Mixed into the dataset class that RecBole would use. Its filters and features still work."""

    inter_feat: Any  # a DataFrame, and an Interaction once built
    split: Split
    catalogue: Catalogue
    history_rows: Ints  # the rows of the validation histories, then those of the test histories
    dropped: dict[str, int]  # held-out rows whose user or item never trains

    def _load_data(self, token: str, dataset_path: str) -> None:
        ensure_dataset(Path(dataset_path))
        super()._load_data(token, dataset_path)

    def _load_feat(self, filepath: str, source: FeatureSource) -> pd.DataFrame | None:
        """RecBole's reader is slow, loses ids such as `NA` and invents missing times."""
        if source != FeatureSource.INTERACTION:
            return super()._load_feat(filepath, source)
        path = Path(filepath)
        dialect = self.config["field_separator"], self.config["encoding"] or "utf-8"
        header = read_header(path, *dialect)
        required = {self.uid_field: "token", self.iid_field: "token", self.time_field: "float"}
        for field, kind in required.items():
            if header.get(field) != kind:
                raise InputError(f"{path} needs a column {field}:{kind}; it has {list(header)}")
        loaded, unloaded = self._get_load_and_unload_col(source)
        wanted = {*(header if loaded is None else loaded)} - (unloaded or set()) | {*required}
        if needs_ratings(self.config):
            wanted.add(self.config["RATING_FIELD"])
        fields = [field for field in header if field in wanted]

        table = read_interactions(path, fields, list(required), *dialect)
        for field in fields:
            length = self._split_sequences(table, field, header[field])
            self.set_field_property(field, FeatureType(header[field]), source, length)
            if header[field].startswith("float"):
                self.field2bucketnum[field] = 2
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

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise InputError(f"The configured filters leave nothing of {self.dataset_name}")
        super()._reset_index()

    def _data_filtering(self) -> None:
        """Split after the filters and before the numbering: dropped rows add no item."""
        super()._data_filtering()
        log = self.inter_feat
        check_counts(self.dataset_name, Counts.of(log[self.uid_field], log[self.iid_field]))
        rule = SplitRule.from_eval_args(self.config["eval_args"])
        users, items = (pd.factorize(log[field])[0] for field in (self.uid_field, self.iid_field))
        parts = rule.assign(users, log[self.time_field].to_numpy(), self.config["seed"])
        kept = rule.keeps(users, items, parts)
        self.dropped = {"valid": int(np.sum(parts[~kept] == VALID))}
        self.dropped["test"] = int(np.sum(~kept)) - self.dropped["valid"]
        self.inter_feat, self._parts = log[kept].reset_index(drop=True), parts[kept]
        for part, name in enumerate(PART_NAMES):
            if part not in self._parts:
                raise InputError(f"With {rule}, {self.dataset_name} has no {name} rows")
        ratings = self.inter_feat.get(self.config["RATING_FIELD"])
        self._ratings = None if ratings is None else ratings.to_numpy(float, copy=True)

    def _remap(self, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
        """Number ids by their hash: RecBole's order of first appearance tells of the future."""
        if remap_list:
            tokens = pd.Series(self._concat_remaped_tokens(remap_list)[0]).dropna().unique()
            ordered = sorted(tokens, key=lambda token: blake2b(str(token).encode()).digest())
            field = remap_list[0][1]
            first = pd.DataFrame({field: np.array(ordered, dtype=object)})
            super()._remap([(first, field, FeatureType.TOKEN), *remap_list])

    def _data_processing(self) -> None:
        super()._data_processing()
        order = np.argsort(self.inter_feat[self.uid_field].to_numpy(), kind="stable")
        self.inter_feat = self.inter_feat.iloc[order].reset_index(drop=True)
        users, items = (self.inter_feat[f].to_numpy() for f in (self.uid_field, self.iid_field))
        self.split = Split(users, items, self._parts[order], self.user_num, self.item_num)
        self.history_rows = np.concatenate([self.split.history_rows(p) for p in (VALID, TEST)])

        train = self.split.history_rows(TRAIN)
        ratings = None if self._ratings is None else self._ratings[order][train]
        self.catalogue = Catalogue.of(
            self.config, users[train], items[train], ratings, self.item_num
        )
        logger.info(describe_protocol(self.config))
        choose_settings(self.config, self.split)
        if any(self.dropped.values()):
            logger.info(
                "Dropped %(valid)d validation and %(test)d test rows whose user or item is absent "
                "from training", self.dropped,
            )  # fmt: skip

    def _change_feat_format(self) -> None:
        if isinstance(self.inter_feat, pd.DataFrame):
            Dataset._change_feat_format(self)  # without a sequential dataset's copied windows
            self._log = self.inter_feat
            if self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL:
                self._drop_unused_col()
                self._aug_presets()
                self.inter_feat = self._windowed(np.arange(len(self._log)))

    def build(self) -> list["ProtocolDataset"]:
        self._change_feat_format()
        parts = [np.flatnonzero(self.split.parts == part) for part in (TRAIN, VALID, TEST)]
        if self.config["MODEL_TYPE"] != ModelType.SEQUENTIAL:
            self._drop_unused_col()
            return [self.copy(Interaction(self._columns(rows))) for rows in parts]
        datasets = [self.copy(self._windowed(rows)) for rows in parts]
        if not len(datasets[TRAIN]):
            raise InputError(f"No user of {self.dataset_name} has two training items to learn from")
        return datasets

    def _columns(self, rows: Ints) -> dict[str, torch.Tensor]:
        return {field: column[rows] for field, column in self._log.interaction.items()}

    def _windowed(self, rows: Ints) -> WindowedRows:
        """Those of `rows` that have a history, each pointing to its own in `history_rows`."""
        split, users = self.split, self.split.users[rows]
        known = split.histories(TEST).offsets + len(split.train.items)
        trained_before = np.cumsum(split.parts == TRAIN) - 1
        is_test = split.parts[rows] == TEST
        start = np.where(is_test, known[users], split.train.offsets[users])
        end = np.select(
            [is_test, split.parts[rows] == VALID],
            [known[users + 1], split.train.offsets[users + 1]],
            trained_before[rows],
        )
        rows, start, end = (array[end > start] for array in (rows, start, end))
        pointers = {
            HISTORY_START: start,
            HISTORY_END: end,
            self.item_list_length_field: np.minimum(end - start, self.max_item_list_len),
        }
        sources = {
            field + self.config["LIST_SUFFIX"]: column
            for field, column in self._columns(self.history_rows).items()
            if field != self.uid_field
        }
        columns = self._columns(rows) | {f: torch.from_numpy(a) for f, a in pointers.items()}
        return WindowedRows(columns, sources, self.max_item_list_len)


@cache
def _under_protocol(stock: type[Dataset]) -> type[ProtocolDataset]:
    if stock is Dataset:
        return ProtocolDataset
    return type(f"Protocol{stock.__name__}", (ProtocolDataset, stock), {})


def create_dataset(config: Config) -> ProtocolDataset:
    """Load the dataset from its files; RecBole's cache would go stale when they change."""
    by_type = {
        ModelType.SEQUENTIAL: stock_datasets.SequentialDataset,
        ModelType.KNOWLEDGE: stock_datasets.KnowledgeBasedDataset,
    }
    default = by_type.get(config["MODEL_TYPE"], Dataset)
    return _under_protocol(getattr(stock_datasets, f"{config['model']}Dataset", default))(config)
