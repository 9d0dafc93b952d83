"""From a source file to a dataset folder that RecBole reads."""

import logging
from pathlib import Path

from recbole_wpgrec.data.atomic import format_interactions
from recbole_wpgrec.data.benchmarks import BENCHMARKS, Counts, canonical_name, check_counts
from recbole_wpgrec.data.sources import read_source
from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.files import atomic, require_plain_name

logger = logging.getLogger(__name__)


def prepare(
    file: str | Path | None = None,
    *,
    name: str,
    data_path: str | Path = "dataset",
    encoding: str = "utf-8-sig",
) -> Path:
    """Write `data_path/name/name.inter` from `file`, or from a benchmark's download.

    Only a benchmark's own format under the benchmark's name is filtered. A dataset that exists
    is never changed.
    """
    name = canonical_name(require_plain_name(name, "name"))
    target = Path(data_path, name, f"{name}.inter")
    benchmark = BENCHMARKS.get(name)
    if file is not None:
        path = Path(file)
    elif benchmark:
        path = benchmark.fetch(Path(data_path))
    else:
        raise InputError(
            f"{name} is not one of {', '.join(BENCHMARKS)}, so it needs a file to read."
            + suggestion(name, BENCHMARKS)
        )

    source_format, log = read_source(path, encoding)
    logger.info("Read %s from %s (%s)", Counts.of(log.user_id, log.item_id), path, source_format)
    read = len(log)
    if benchmark and source_format == benchmark.source_format:
        log = benchmark.filter(log)
    counts = Counts.of(log.user_id, log.item_id)
    if log.empty:
        raise InputError(f"The recipe for {name} leaves nothing of {path}; use another name")
    if file is None and benchmark and not benchmark.md5 and counts != benchmark.counts:
        raise InputError(
            f"{path} gives {counts}, not {benchmark.counts}. Fetch {benchmark.url} again"
        )
    check_counts(name, counts)

    content = format_interactions(log)
    if not target.exists():
        with atomic(target) as scratch:
            scratch.write_bytes(content)
    elif target.read_bytes() != content:
        raise InputError(f"{target} exists and holds other data; use another name or data_path")
    logger.info("Kept %s and dropped %s: %s", counts, f"{read - len(log):,}", target)
    return target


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
