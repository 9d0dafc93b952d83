"""From a source file to a dataset folder that RecBole reads."""

import logging
import re
from pathlib import Path
from typing import Any

from recbole_wpgrec.data.atomic import format_interactions
from recbole_wpgrec.data.benchmarks import (
    BENCHMARKS,
    Counts,
    canonical_name,
    check_counts,
    keep_core,
)
from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.items import format_items, read_item_table
from recbole_wpgrec.data.logs import read_log
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.files import replacing, require_plain_name

logger = logging.getLogger(__name__)

_WHOLE = re.compile(rb"(?<=\d)\.0+(?=\t)")


def prepare(
    file: Source | None = None,
    *,
    name: str,
    data_path: str | Path = "dataset",
    core: int | None = None,
    item_features: Source | None = None,
    **reading: Any,
) -> Path:
    """Write `data_path/name/name.inter` from `file`, or from a benchmark's download.

    Only a benchmark's own format under the benchmark's name is filtered, unless `core` asks for
    it. A table of `item_features` becomes `name.item`. A file that exists is never changed.
    `reading` holds the `ReadOptions`.
    """
    name = canonical_name(require_plain_name(name, "name"))
    target = Path(data_path, name, f"{name}.inter")
    benchmark = BENCHMARKS.get(name)
    options = ReadOptions.read(reading)
    if file is not None:
        source = file
    elif benchmark:
        source = benchmark.fetch(Path(data_path))
    else:
        raise InputError(
            f"{name} is not one of {', '.join(BENCHMARKS)}, so it needs a file to read."
            + suggestion(name, BENCHMARKS)
        )

    log, source_format, _ = read_log(source, options, with_ratings=True)
    logger.info("Read %s (%s)", Counts.of(log.user_id, log.item_id), source_format)
    if benchmark and source_format == benchmark.source_format:
        log = benchmark.filter(log)
    if core is not None:
        log = keep_core(log, core)
    counts = Counts.of(log.user_id, log.item_id)
    if file is None and benchmark and not benchmark.md5 and counts != benchmark.counts:
        raise InputError(
            f"{source} gives {counts}, not {benchmark.counts}. Fetch {benchmark.url} again"
        )
    check_counts(name, counts)

    contents = {target: format_interactions(log)}
    if item_features is not None:
        items = read_item_table(item_features, options)
        items.match(catalogue := log.item_id.unique())
        contents[target.with_suffix(".item")] = format_items(items, catalogue)
    elif options.feature_types:
        raise InputError("feature_types is for a table of items: give one with --item_features")
    for path, content in contents.items():
        if path.exists() and not _holds(path, content):
            raise InputError(f"{path} exists and holds other data; use another name or data_path")
    for path, content in contents.items():
        if not path.exists():
            with replacing(path) as scratch:
                scratch.write_bytes(content)
    logger.info("Kept %s: %s", counts, target)
    return target


def _holds(path: Path, content: bytes) -> bool:
    """Earlier releases kept the `.0` of an id such as `7.0`."""
    stored = path.read_bytes()
    return stored == content or _WHOLE.sub(b"", stored) == _WHOLE.sub(b"", content)


def ensure_dataset(folder: Path) -> None:
    """Make sure that `folder` holds a dataset: prepare a missing benchmark, refuse any other."""
    name = folder.name
    if (folder / f"{name}.inter").is_file():
        return
    if name in BENCHMARKS:
        prepare(name=name, data_path=folder.parent)
        return
    known = [*BENCHMARKS, "ml-100k", *(path.stem for path in folder.parent.glob("*/*.inter"))]
    raise InputError(
        f"There is no dataset {name}: {folder / name}.inter does not exist."
        f"{suggestion(name, known)} `wpgrec prepare FILE --name={name}` makes one"
    )
