"""From what a user names to its text: a file, an archive, a folder, a pattern or standard input."""

import glob
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from io import TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import IO

lazy from fsspec.implementations.local import LocalFileSystem

from recbole_wpgrec.errors import InputError

MAX_LINE = 4_000_000  # characters
STANDARD_INPUT = Path("-")

_ARCHIVE_MEMBERS = ("ratings.dat", "user_taggedartists-timestamps.dat")
_COMPRESSED = (".gz", ".bz2", ".xz", ".lzma", ".zst", ".lz4")


def list_files(source: object) -> list[Path]:
    """A folder's or a pattern's files come in the order of their names, `day2` before `day10`."""
    if not isinstance(source, str | PathLike):
        raise InputError(f"Expected a file's path or a pandas frame, not a {type(source).__name__}")
    path = Path(source)
    if path.is_dir():
        pattern = f"{glob.escape(str(path))}/**/[!_]*"  # Spark leaves a _SUCCESS beside its parts
    elif re.search(r"[*?\[]", str(path)) and not path.exists():
        pattern = str(path)
    else:
        return [path]
    files = [name for name in glob.glob(pattern, recursive=True) if Path(name).is_file()]  # noqa: PTH207
    if not files:
        raise InputError(f"{source}: there is no file to read")
    return [*map(Path, sorted(files, key=lambda name: re.sub(r"\d+", _padded, name)))]


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)


def read_blocks(path: Path, name: str, encoding: str) -> Iterator[str]:
    """Yield the text in blocks of whole lines, each ended by a line feed. Nothing goes to disk."""
    with _open(path) as file:
        text, lines, is_json = TextIOWrapper(file, encoding), 0, None
        try:
            while block := text.read(MAX_LINE).replace("\ufeff", ""):
                is_json = block.lstrip().startswith(("{", "[")) if is_json is None else is_json
                block += text.readline(-1 if is_json else MAX_LINE + 1)  # JSON may be one line
                if "\0" in block:
                    line = lines + block.count("\n", 0, block.index("\0")) + 1
                    raise UnicodeError(f"line {line} holds a zero byte")
                block += "" if block.endswith("\n") else "\n"
                lines += block.count("\n")
                if len(block) - block.rfind("\n", 0, -1) - 2 > MAX_LINE and not is_json:
                    raise InputError(f"{name}, line {lines} is longer than {MAX_LINE:,} characters")
                yield block
        finally:
            text.detach()  # or it would close standard input


def _open(path: Path) -> AbstractContextManager[IO[bytes]]:
    if path == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    if path.suffix.lower() in _COMPRESSED:
        return LocalFileSystem().open(str(path), compression="infer")
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)]
        names = [name for name in names if Path(name).name in _ARCHIVE_MEMBERS] or names
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files: unpack the one to read")
        return archive.open(names[0])
