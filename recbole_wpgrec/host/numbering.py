"""Numbers for a dataset's ids that tell nothing of the held-out rows."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from recbole.utils import FeatureType

from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.queries import Mask
from recbole_wpgrec.host.reading import ExactlyRead


class NeutrallyNumbered(ExactlyRead):
    kg_feat: Any
    _hidden_ids: dict[str, pd.Series]  # by field and row: the ids that became padding

    def _hide_unless(self, trains: Mask, fields: Iterable[str]) -> None:
        """Let RecBole number, count and average only what trains; other tokens become padding."""
        log = self.inter_feat
        for field in fields:
            column, kind = log[field], self.field2type[field]
            if kind == FeatureType.FLOAT:
                log[field] = column.fillna(column[trains].mean())
            elif kind == FeatureType.TOKEN:
                is_known = column.isin(column[trains].unique())
                log[field], self._hidden_ids[field] = column.where(is_known), column[~is_known]
            elif kind == FeatureType.TOKEN_SEQ:
                seen = set(np.concatenate(column[trains].to_numpy()))
                log[field] = [cell[[token in seen for token in cell]] for cell in column]
        for name, field in (("user_feat", self.uid_field), ("item_feat", self.iid_field)):
            if (table := getattr(self, name)) is not None and field in fields:
                setattr(self, name, table[table[field].isin(log[field])].reset_index(drop=True))
        if self.iid_field in fields and hasattr(self, "entity2item"):
            self._unlink_all_but({*log[self.iid_field].unique()})

    def _unlink_all_but(self, items: set[str]) -> None:
        """Take the other items out of the knowledge graph."""
        others = [self.item2entity.pop(item) for item in self.item2entity.keys() - items]
        for entity in others:
            self.entity2item.pop(entity, None)
        ends = self.kg_feat[[self.head_entity_field, self.tail_entity_field]]
        self.kg_feat = self.kg_feat[~ends.isin(others).any(axis=1)].reset_index(drop=True)

    def _remap(self, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
        """Number ids by their hash: RecBole's order of first appearance tells of the future."""
        if not remap_list:
            return
        distinct, encoded = [], []  # RecBole gets each id of a column once, however long the log is
        for table, field, kind in remap_list:
            if kind == FeatureType.TOKEN:
                codes, ids = pd.factorize(table[field])
                short = pd.DataFrame({field: np.asarray(ids, dtype=object)})
                encoded.append((table, field, codes, short))
            distinct.append((short if kind == FeatureType.TOKEN else table, field, kind))
        tokens = pd.Series(self._concat_remaped_tokens(distinct)[0]).dropna().unique()
        first_field = remap_list[0][1]
        first = pd.DataFrame({first_field: _by_hash(tokens)}), first_field, FeatureType.TOKEN
        super()._remap([first, *distinct])
        for table, field, codes, short in encoded:
            table[field] = np.append(short[field], 0)[codes]  # the code of an empty cell is -1

    def _numbered(self, field: str, more_ids: Iterable[str]) -> tuple[Ints, np.ndarray]:
        """Each row's number, and each number's id.

        What RecBole counts comes first, then `more_ids`, so that no hidden id shifts their numbers.
        """
        numbers = self.inter_feat[field].to_numpy(np.int64, copy=True)
        counted = self.field2id_token[field].astype(object)
        hidden = self._hidden_ids.get(field, pd.Series(index=pd.RangeIndex(0), dtype=object))
        given = {*more_ids} - {*counted[1:]}
        others = np.concatenate([_by_hash(given), _by_hash({*hidden.unique()} - given)])
        numbers[hidden.index] = len(counted) + pd.Index(others).get_indexer(hidden.astype(object))
        return numbers, np.concatenate([counted, others])


def encode(log: pd.DataFrame, field: str) -> Ints:
    """Return a code for each id, and keep the codes in the column, as comparing text is slow."""
    codes, ids = pd.factorize(log[field])
    log[field] = pd.Categorical.from_codes(codes, np.asarray(ids, dtype=object))
    return codes


def _by_hash(ids: Iterable[str]) -> np.ndarray:
    return np.array(sorted(ids, key=lambda id_: blake2b(str(id_).encode()).digest()), dtype=object)
