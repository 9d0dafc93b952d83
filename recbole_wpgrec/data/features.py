"""From a table of items to matrices: weighted tokens, and ready vectors.

Saved models hold an encoder's state, so its tokens must stay as they are: a change to them needs
a new `FORMAT`, with the old way kept for the old one.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
lazy from sklearn.preprocessing import normalize
lazy from sklearn.utils.extmath import randomized_svd

from recbole_wpgrec.data.histories import Ints, in_pieces
from recbole_wpgrec.data.items import ItemTable
from recbole_wpgrec.data.kinds import Kind
from recbole_wpgrec.errors import InputError

FORMAT = 1
MAX_TOKENS = 50_000
MAX_WIDTH = 256  # wider vectors are reduced to their principal components

Floats = NDArray[np.float32]

_BINS = (4, 16)  # a number falls into a coarse and a fine one, so that near values share a token
_ROWS_AT_ONCE = 10_000
_HAN = "\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED = f"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af{_HAN}"  # Thai to Korean
_PIECE = re.compile(f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)")


class Features(NamedTuple):
    """A row for each item: of length 1, or zeros where nothing is known."""

    tokens: sparse.csr_matrix  # (items, tokens), float32
    vectors: Floats  # (items, width); the width is 0 without ready vectors


@dataclass(frozen=True)
class ItemEncoder:
    """Fitted on one table, it encodes any table with the same `kinds`."""

    kinds: dict[str, Kind]
    edges: dict[str, list[list[float]]]  # of each number's bins
    widths: dict[str, int]  # of each vector
    vocabulary: list[str]
    idf: Floats  # (tokens,)
    centre: Floats  # (sum of widths,)
    projection: Floats  # (sum of widths, width)

    @classmethod
    def fit(cls, table: ItemTable) -> Self:
        columns, kinds = table.columns, table.kinds
        edges = {name: _edges(columns[name]) for name in kinds if kinds[name] == "number"}
        widths = {name: columns[name].shape[1] for name in kinds if kinds[name] == "vector"}
        vocabulary, idf = _fit_tokens(_tokens(table, kinds, edges, np.arange(len(table.ids))))
        centre, projection = _fit_vectors([columns[name] for name in widths])
        if not vocabulary and not projection.size:
            raise InputError(f"{table.name}: no two items have a word or a value in common")
        return cls(dict(kinds), edges, widths, vocabulary, idf, centre, projection)

    def encode(self, table: ItemTable, item_ids: Iterable[str] | None = None) -> Features:
        """A row for each of `item_ids`, by default the table's. Unseen tokens are left out."""
        self._check(table)
        rows = np.arange(len(table.ids)) if item_ids is None else table.rows_of(item_ids)
        tokens = sparse.csr_matrix((len(rows), len(self.vocabulary)), dtype=np.float32)
        if self.vocabulary and len(rows):
            counter = CountVectorizer(analyzer=list, vocabulary=self.vocabulary, dtype=np.float32)
            tokens = counter.transform(_tokens(table, self.kinds, self.edges, rows))
            tokens.data = self.idf[tokens.indices]  # a token counts once in an item
            tokens = sparse.csr_matrix(normalize(tokens))

        vectors = np.zeros((len(rows), self.projection.shape[1]), np.float32)
        for places in in_pieces(np.flatnonzero(rows >= 0), _ROWS_AT_ONCE) if vectors.size else []:
            joined = np.hstack([self._vectors(table, name, rows[places]) for name in self.widths])
            vectors[places] = normalize(np.nan_to_num(joined - self.centre) @ self.projection)
        return Features(tokens, vectors)

    def state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """Plain JSON, whose keys may be stored in any order, and arrays."""
        fields = {name: getattr(self, name) for name in ("kinds", "edges", "vocabulary")}
        arrays = {name: getattr(self, name) for name in ("idf", "centre", "projection")}
        return {"format": FORMAT, "widths": [*map(list, self.widths.items())], **fields}, arrays

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        if fields["format"] != FORMAT:
            raise InputError("The model's item features need a newer release of recbole-wpgrec")
        floats = (np.array(arrays[name], np.float32) for name in ("idf", "centre", "projection"))
        return cls(
            fields["kinds"], fields["edges"], dict(fields["widths"]), fields["vocabulary"], *floats
        )

    def _check(self, table: ItemTable) -> None:
        for name, kind in self.kinds.items():
            if table.kinds.get(name) != kind:
                raise InputError(f"{table.name} lacks the {kind} {name!r}, which the model reads")
        for name, width in self.widths.items():
            if (found := table.columns[name].shape[1]) not in (0, width):
                raise InputError(
                    f"{table.name}: {name!r} holds {found} numbers, but the model reads {width}"
                )

    def _vectors(self, table: ItemTable, name: str, rows: Ints) -> Floats:
        column = table.columns[name]  # without any filled cell it has no width
        return (
            column[rows]
            if column.size
            else np.full((len(rows), self.widths[name]), np.nan, np.float32)
        )


def words(text: str) -> Iterator[str]:
    """Words in lower case. Scripts without spaces give pairs of characters, and Han each one."""
    spaced = unicodedata.normalize("NFKC", text).casefold().translate(_ONLY_LETTERS)
    for unspaced, word in _PIECE.findall(spaced):
        if word:
            yield word
        else:
            yield from (unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1)))
            yield from re.findall(f"[{_HAN}]", unspaced)


class _OnlyLetters(dict[int, str]):
    """Makes a space of all but letters, marks and digits. `\\w` would cut Hindi at its vowels."""

    def __missing__(self, code: int) -> str:
        self[code] = chr(code) if unicodedata.category(chr(code))[0] in "LMN" else " "
        return self[code]


_ONLY_LETTERS = _OnlyLetters()


def _tokens(
    table: ItemTable, kinds: Mapping[str, Kind], edges: Mapping[str, list[list[float]]], rows: Ints
) -> Iterator[list[str]]:
    """The tokens of each row, as `column:value`. Row −1 has none."""

    def values(name: str, cell: Any) -> Iterable[str]:
        match kinds[name]:
            case "text":
                return words(cell)
            case "categories":
                return cell.casefold().split()
            case "category" if cell:
                return [cell.casefold()]
            case "number" if not np.isnan(cell):
                return (f"{n}.{np.searchsorted(bins, cell)}" for n, bins in enumerate(edges[name]))
        return []

    for row in rows:
        names = kinds if row >= 0 else ()
        yield [
            f"{name}:{value}" for name in names for value in values(name, table.columns[name][row])
        ]


def _edges(numbers: np.ndarray) -> list[list[float]]:
    """Each bin's largest value. The top value is no edge, or it might share a bin with all."""
    known = numbers[~np.isnan(numbers)]
    if len(distinct := np.unique(known)) < 2:
        return []
    quantiles = (np.quantile(known, np.arange(1, count) / count, method="lower") for count in _BINS)
    return [np.unique(np.minimum(edges, distinct[-2])).tolist() for edges in quantiles]


def _fit_tokens(items: Iterable[list[str]]) -> tuple[list[str], Floats]:
    weigher = TfidfVectorizer(analyzer=list, binary=True, min_df=2, max_features=MAX_TOKENS)
    try:
        weigher.fit(filter(None, items))  # an empty row says nothing of how rare a token is
    except ValueError:  # no token is in two items
        return [], np.zeros(0, np.float32)
    return weigher.get_feature_names_out().tolist(), weigher.idf_.astype(np.float32)


def _fit_vectors(columns: list[Floats]) -> tuple[Floats, Floats]:
    """Centre the vectors, give each column of the table the same spread, and bound the width."""
    centres: list[np.ndarray] = [np.zeros(0, np.float32)]
    scales = centres.copy()
    for column in columns:
        sample = column[_spread(np.flatnonzero(~np.isnan(column[:, :1]).all(axis=1)))]
        centres.append(sample.sum(axis=0) / max(len(sample), 1))
        spread = np.linalg.norm(sample - centres[-1]) / np.sqrt(max(len(sample), 1))
        scales.append(np.full(column.shape[1], 1 / spread if spread else 1, np.float32))
    centre, scale = np.concatenate(centres), np.concatenate(scales)
    if len(centre) <= MAX_WIDTH:
        return centre, np.diag(scale)
    rows = _spread(
        np.flatnonzero(np.any([~np.isnan(c[:, :1]).all(axis=1) for c in columns], axis=0))
    )
    sample = np.nan_to_num(np.hstack([column[rows] for column in columns]) - centre) * scale
    directions = randomized_svd(sample, min(MAX_WIDTH, len(sample)), random_state=0)[2]
    return centre, np.ascontiguousarray(scale[:, None] * directions.T, np.float32)


def _spread(rows: Ints) -> Ints:
    """A bounded sample from all over the table."""
    return rows[:: len(rows) // _ROWS_AT_ONCE + 1]
