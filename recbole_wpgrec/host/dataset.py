"""RecBole's datasets under the protocol: the one split, and the rows of its parts."""

import logging
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import recbole.data.dataset as stock_datasets
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.utils import ModelType

from recbole_wpgrec.data.benchmarks import Counts, check_counts
from recbole_wpgrec.data.examples import unroll
from recbole_wpgrec.data.histories import Histories, Ints, Times
from recbole_wpgrec.data.items import ItemTable
from recbole_wpgrec.data.queries import Queries
from recbole_wpgrec.data.split import PART_NAMES, TEST, TRAIN, VALID, LiveSplit, Split, SplitRule
from recbole_wpgrec.data.visits import COMMON_REPEATS, visit_keys, visit_starts
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.configuration import choose_settings, describe_protocol
from recbole_wpgrec.host.metrics import Catalogue
from recbole_wpgrec.host.numbering import NeutrallyNumbered, encode
from recbole_wpgrec.host.stock import dataset_class
from recbole_wpgrec.host.windows import (
    HISTORY_END,
    HISTORY_START,
    VISIT_START,
    HistoryReader,
    WindowedRows,
)

logger = logging.getLogger(__name__)


class ProtocolDataset(NeutrallyNumbered):
    """Mixed into the dataset class that RecBole would use. Its filters and features still work.

    The parts up to `trains` train: `VALID` is for a refit, and `TEST` holds nothing out.
    """

    rule: SplitRule
    split: Split
    catalogue: Catalogue
    dropped: dict[str, int]  # held-out rows whose user or item never trains
    user_ids: np.ndarray  # by number; those that RecBole counts, then those that do not train
    item_ids: np.ndarray
    described_item_num: int  # the catalogue, and after it the items that only `item_table` has
    item_table: ItemTable | None  # with `use_item_features`
    history_rows: Ints  # the training rows, then those of the held-out rows' histories
    history_reader: HistoryReader
    queries: Queries  # of a held-out part
    query_users: Ints  # as a model knows them: 0 for a user who does not train

    def __init__(self, config: Config, trains: int = TRAIN) -> None:
        self.rule = SplitRule.from_eval_args(config["eval_args"], config["benchmark_filename"])
        self._trains = trains
        self._examples: Ints | None = None  # see `unroll`
        self._times: Times | None = None  # of the rows, under a cut in time
        super().__init__(config)

    def _load_data(self, token: str, dataset_path: str) -> None:
        super()._load_data(token, dataset_path)
        self._refuse_keys()
        if self.rule.kind == "files":
            parts = [TRAIN, VALID, TEST] if self.rule.validates else [TRAIN, TEST]
            self._parts = np.repeat(parts, self.file_size_list)
            if self._list_field in self.inter_feat:
                self._unroll_examples()

    def _refuse_keys(self) -> None:
        config = self.config
        keys = self._counting_filters()
        if self.rule.kind == "files":
            keys += [key for key in ("rm_dup_inter", "val_interval") if config[key]]
            reason = "the files of benchmark_filename are taken as they are"
        else:
            keys += ["rm_dup_inter"] * (config["rm_dup_inter"] == "last")
            keys += ["normalize_all"] * bool(config["normalize_all"])
            for key in ("normalize_field", "discretization"):
                keys += [key] * any(field in self.inter_feat for field in config[key] or ())
            reason = "rows after the cut in time would change those before it"
        if keys and self.rule.kind in ("files", "time"):
            raise InputError(f"{keys[0]} = {config[keys[0]]!r} cannot be used: {reason}")

    def _unroll_examples(self) -> None:
        users, lists, items = (
            self.inter_feat[field] for field in (self.uid_field, self._list_field, self.iid_field)
        )
        if lists.isna().any():
            raise InputError(f"benchmark_filename: only some files have {self._list_field}")
        log = unroll(users, lists, items, self._refitted(self._parts))
        self._del_col(self.inter_feat, self._list_field)
        self.inter_feat = pd.DataFrame({self.uid_field: log.user, self.iid_field: log.item})
        self._parts, self._examples = log.part.to_numpy(), log.example.to_numpy()

    def _set_alias(self, alias_name: str, default_value: list[str]) -> None:
        """The lists of pre-split examples have become rows by now."""
        super()._set_alias(alias_name, default_value)
        if self._examples is not None:
            fields = self.alias[alias_name]
            self.alias[alias_name] = fields[fields != self._list_field]

    def _benchmark_presets(self) -> None:
        """Windows are made as for any other log."""

    def _refitted(self, parts: Ints) -> Ints:
        return np.where(parts <= self._trains, TRAIN, parts)

    def _remap_ID_all(self) -> None:
        """Split after the filters and before the numbering: dropped rows add no item."""
        self.dropped = {"valid": 0, "test": 0}
        if self._examples is None:
            self._assign_parts()
        self._add_item_features()
        self.item_table = self._read_item_table()
        ratings = self.inter_feat.get(self.config["RATING_FIELD"])
        self._ratings = None if ratings is None else ratings.to_numpy(float, copy=True)
        self._hidden_ids: dict[str, pd.Series] = {}
        if self.rule.kind == "time":
            self._hide_unless(self._parts == TRAIN, self.inter_feat.columns)
        elif self._examples is not None:
            self._hide_unless(self._parts == TRAIN, [self.uid_field])
        super()._remap_ID_all()

    def _assign_parts(self) -> None:
        log, rule = self.inter_feat, self.rule
        users, items = (encode(log, field) for field in (self.uid_field, self.iid_field))
        if rule.kind != "files":
            check_counts(self.dataset_name, Counts.of(log[self.uid_field], log[self.iid_field]))
            times = log[self.time_field].to_numpy()
            if rule.kind == "time":
                times = rule.seconds(times)
                once = ~pd.DataFrame({0: users, 1: items, 2: times}).duplicated().to_numpy()
                log, users, items, self._times = log[once], users[once], items[once], times[once]
                times = self._times
            self._parts = rule.assign(users, times, self.config["seed"])

        parts = self._parts
        kept = rule.keeps(users, items, parts if self._trains < TEST else self._refitted(parts))
        for part, name in enumerate(PART_NAMES):
            if part not in parts[kept] and (part != VALID or rule.validates):
                raise InputError(f"With {rule}, {self.dataset_name} has no {name} rows")
        self.dropped["valid"] = int(np.sum(parts[~kept] == VALID))
        self.dropped["test"] = int(np.sum(~kept)) - self.dropped["valid"]
        self.inter_feat, self._parts = log[kept].reset_index(drop=True), self._refitted(parts[kept])

    def _data_processing(self) -> None:
        super()._data_processing()
        order = self._make_split()
        self.inter_feat = self.inter_feat.iloc[order].reset_index(drop=True)
        split, train = self.split, self.split.history_rows(TRAIN)
        self.history_rows = np.concatenate([train, split.shown_rows])
        self.history_reader = HistoryReader.of(self.config, split, self.history_rows)
        ratings = None if self._ratings is None else self._ratings[order][train]
        self.catalogue = Catalogue.of(
            self.config, split.users[train], split.items[train], ratings, self.item_num
        )
        del self._hidden_ids, self._parts, self._ratings, self._times
        if self._trains == TRAIN or not hasattr(self.config, "chosen"):  # a refit keeps the choices
            choose_settings(self.config, split)
            self._choose_exclusion()
            self._describe()

    def _make_split(self) -> Ints:
        """Set `split`, and return the order in which it holds the rows."""
        users, self.user_ids = self._numbered(self.uid_field, [])
        described = self.item_table.ids if self.item_table else ()
        items, self.item_ids = self._numbered(self.iid_field, described)
        self.described_item_num = self.item_num + len(
            {*described} - {*self.item_ids[1 : self.item_num]}
        )
        if self._examples is not None:  # a held-out example is judged as a user of its own
            held_out = self._examples >= 0
            first = np.unique(self._examples[held_out], return_index=True)[1]
            ids = self.user_ids[: self.user_num], self.user_ids[users[held_out][first]]
            self.user_ids = np.concatenate(ids)
            users = np.where(held_out, self.user_num + self._examples, users)

        times = self._times
        order = np.argsort(users, kind="stable")
        if times is not None:
            log = Histories.from_lengths(items[order], np.bincount(users), times[order])
            order = order[np.argsort(visit_keys(log), kind="stable")]
        rows = users[order], items[order], self._parts[order], self.user_num, self.item_num
        if times is not None:
            self.split = LiveSplit(*rows, times[order], self.rule.most_visits)
        else:
            self.split = Split(*rows) if self._examples is None else LiveSplit(*rows)
        return order

    def _choose_exclusion(self) -> None:
        if self.config.resolved["exclude_history"] == "auto":
            share = self.split.repeat_share()
            excludes = bool(share < COMMON_REPEATS)
            self.config["exclude_history"] = self.config.chosen["exclude_history"] = excludes
            logger.info(
                "Before the test, %.1f%% of returning users' rows repeat an earlier item. Lists %s "
                "what a user has had; --exclude_history=%s overrules this",
                100 * share, "leave out" if excludes else "may hold", str(not excludes).lower(),
            )  # fmt: skip

    def _describe(self) -> None:
        logger.info(describe_protocol(self.config))
        if any(self.dropped.values()):
            logger.info(
                "Dropped %(valid)d validation and %(test)d test rows whose user or item is absent "
                "from training", self.dropped,
            )  # fmt: skip

    def _change_feat_format(self) -> None:
        if isinstance(self.inter_feat, pd.DataFrame):
            # Without a sequential dataset's copied windows.
            stock_datasets.Dataset._change_feat_format(self)
            self._drop_unused_col()
            self._log = self.inter_feat
            if self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL:
                self._aug_presets()
                self._sources = {
                    field + self.config["LIST_SUFFIX"]: column
                    for field, column in self._columns(self.history_rows).items()
                    if field != self.uid_field
                }
                self.inter_feat = self._training_rows()

    def build(self) -> list[ProtocolDataset]:
        self._change_feat_format()
        is_sequential = self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL
        if is_sequential and not len(self.inter_feat):
            what = "visits" if self.rule.kind == "time" else "items"
            raise InputError(
                f"No user of {self.dataset_name} has two training {what} to learn from"
            )
        train = self.copy(self.inter_feat if is_sequential else self._rows_of(TRAIN))
        return [train, self._held_out(VALID), self._held_out(TEST)]

    def _held_out(self, part: int) -> ProtocolDataset:
        queries, rows = self.split.queries(part)
        if not len(queries) and part in self.split.parts:
            raise InputError(
                f"With {self.rule}, no {PART_NAMES[part]} row of {self.dataset_name} follows an "
                "item that trains"
            )
        if self.rule.most_users:
            kept = queries.of_some_users(self.rule.most_users)
            queries, rows = queries.take(kept), rows[kept]
        columns = self._columns(rows)
        users = columns[self.uid_field]
        if self.config["MODEL_TYPE"] != ModelType.SEQUENTIAL:
            dataset = self.copy(self._rows_of(part))
        else:
            if self.rule.kind == "time":  # a model is told nothing of the visit, not even its time
                columns = {field: torch.zeros_like(column) for field, column in columns.items()}
                columns |= {self.uid_field: users, VISIT_START: torch.from_numpy(rows)}
            dataset = self.copy(self._windowed(columns, *self.split.pointers(queries, part)))
        dataset.query_users = users.numpy()
        dataset.queries = replace(queries, is_new=dataset.query_users == 0)
        return dataset

    def _training_rows(self) -> WindowedRows:
        """The training rows that have a history, which ends where their visit begins."""
        train = self.split.train
        start, end = np.repeat(train.offsets[:-1], train.lengths), visit_starts(train)
        kept = np.flatnonzero(end > start)
        return self._windowed(self._columns(self.history_rows[kept]), start[kept], end[kept])

    def _windowed(self, columns: dict[str, torch.Tensor], start: Ints, end: Ints) -> WindowedRows:
        pointers = {
            HISTORY_START: start,
            HISTORY_END: end,
            self.item_list_length_field: np.minimum(end - start, self.max_item_list_len),
        }
        columns = columns | {field: torch.from_numpy(array) for field, array in pointers.items()}
        return WindowedRows(columns, self._sources, self.max_item_list_len)

    def _rows_of(self, part: int) -> Interaction:
        return Interaction(self._columns(np.flatnonzero(self.split.parts == part)))

    def _columns(self, rows: Ints) -> dict[str, torch.Tensor]:
        return {field: column[rows] for field, column in self._log.interaction.items()}

    def inter_matrix(self, form: str = "coo", value_field: str | None = None) -> Any:
        """RecBole would rebuild a sequential dataset's rows from windows, which visits defeat."""
        if self.config["MODEL_TYPE"] != ModelType.SEQUENTIAL:
            return super().inter_matrix(form, value_field)
        fields = self.uid_field, self.iid_field
        return self._create_sparse_matrix(self._rows_of(TRAIN), *fields, form, value_field)


@cache
def _under_protocol(stock: type[stock_datasets.Dataset]) -> type[ProtocolDataset]:
    if stock is stock_datasets.Dataset:
        return ProtocolDataset
    return type(f"Protocol{stock.__name__}", (ProtocolDataset, stock), {})


def __getattr__(name: str) -> type[ProtocolDataset]:
    """Let pickle find those classes by name, as a spawned worker needs."""
    if not name.startswith("Protocol"):
        raise AttributeError(name)
    return _under_protocol(getattr(stock_datasets, name.removeprefix("Protocol")))


def create_dataset(config: Config, trains: int = TRAIN) -> ProtocolDataset:
    """Load the dataset from its files; RecBole's cache would go stale when they change."""
    return _under_protocol(dataset_class(config))(config, trains)
