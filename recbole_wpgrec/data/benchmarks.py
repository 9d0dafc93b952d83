"""The four benchmark datasets: where they come from, and how they are filtered."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy import pooch

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.runtime import require_count

logger = logging.getLogger(__name__)

CORE = 5


class Counts(NamedTuple):
    users: int
    items: int
    interactions: int

    @classmethod
    def of(cls, users: pd.Series, items: pd.Series) -> Counts:
        return cls(users.nunique(), items.nunique(), len(users))

    def __str__(self) -> str:
        return f"{self.users:,} users, {self.items:,} items, {self.interactions:,} interactions"


@dataclass(frozen=True)
class Benchmark:
    url: str
    md5: str | None  # Amazon publishes none, so its download is checked by its counts
    source_format: str
    counts: Counts
    first_of_each_pair: bool = False

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]

    def fetch(self, folder: Path) -> Path:
        """Return the publisher's file in `folder`, downloading it if it is not there."""
        path = folder / self.filename
        if path.is_file():
            if self.md5 and pooch.file_hash(path, "md5") != self.md5:
                raise InputError(f"{path} is not the file at {self.url}: its MD5 sum differs")
            return path
        try:
            pooch.retrieve(self.url, self.md5 and f"md5:{self.md5}", self.filename, folder)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The download failed. Fetch {self.url}, save it as {path} and run this "
                f"command again. The cause: {error}"
            ) from None
        return path

    def filter(self, log: pd.DataFrame) -> pd.DataFrame:
        """Apply the recipe that gives the standard sequences."""
        if self.first_of_each_pair:
            before, log = len(log), log.drop_duplicates(["user_id", "item_id"])
            logger.info("Dropped %s repeats of a user and item", f"{before - len(log):,}")
        return keep_core(log, CORE)


def keep_core(log: pd.DataFrame, least: int) -> pd.DataFrame:
    """Drop users and items with fewer than `least` rows, until none is left to drop."""
    require_count("core", least)

    def is_common(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes)[codes] >= least

    users, items = (pd.factorize(log[field])[0] for field in ("user_id", "item_id"))
    rows = np.arange(len(log))
    while not (kept := is_common(users[rows]) & is_common(items[rows])).all():
        rows = rows[kept]
    if not len(rows):
        raise InputError(f"Nothing is left once all users and items must have {least} rows")
    logger.info("Dropped %s rows outside the %d-core", f"{len(log) - len(rows):,}", least)
    return log.iloc[rows]


_AMAZON = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
_GROUPLENS = "https://files.grouplens.org/datasets"

BENCHMARKS = {
    "beauty": Benchmark(
        f"{_AMAZON}/reviews_Beauty_5.json.gz",
        md5=None,
        source_format="Amazon reviews",
        counts=Counts(22_363, 12_101, 198_502),
    ),
    "sports": Benchmark(
        f"{_AMAZON}/reviews_Sports_and_Outdoors_5.json.gz",
        md5=None,
        source_format="Amazon reviews",
        counts=Counts(35_598, 18_357, 296_337),
    ),
    "lastfm": Benchmark(
        f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip",
        md5="296d61afe4e8632b173fc2dd3be20ce2",
        source_format="Last.fm tags",
        counts=Counts(1_090, 3_646, 52_551),
        first_of_each_pair=True,
    ),
    "ml-1m": Benchmark(
        f"{_GROUPLENS}/movielens/ml-1m.zip",
        md5="c4d9eecfca2ab87c1945afe126590906",
        source_format="MovieLens ratings",
        counts=Counts(6_040, 3_416, 999_611),
    ),
}
NAMED_DATASETS = (*BENCHMARKS, "ml-100k")


def canonical_name(name: str) -> str:
    """The named datasets answer to any letter case."""
    return name.lower() if name.lower() in NAMED_DATASETS else name


def check_counts(name: str, counts: Counts) -> None:
    """Warn if `name` is a benchmark's and `counts` are not."""
    if (benchmark := BENCHMARKS.get(name.lower())) and counts != benchmark.counts:
        logger.warning(
            "%s has %s, which is not the benchmark (%s): do not compare with published figures",
            name, counts, benchmark.counts,
        )  # fmt: skip
