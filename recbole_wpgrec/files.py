"""Reading with clear errors, and writing files that are whole or absent."""

import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
lazy import pandas as pd

from recbole_wpgrec.errors import InputError

# A wheel holds the property files inside the package, a checkout beside it.
_PACKAGE = Path(__file__).parent
PROPERTIES = (_PACKAGE if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent) / "properties"

MAX_YAML_DEPTH, MAX_YAML_VALUES = 30, 100_000
_TOO_LARGE = f"it is nested over {MAX_YAML_DEPTH} deep, or holds over {MAX_YAML_VALUES:,} values"
_NESTED = (dict, list, tuple)
_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!=+*/&^])", re.DOTALL)


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `1e-3` is a number, as it is in RecBole's files."""


class _Dumper(yaml.SafeDumper):
    """Writes what `_Loader` reads back: the text `1e-3` gets quotes."""


yaml.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
    _Loader,
    _Dumper,
)


def parse_yaml(text: str | bytes) -> Any:
    try:
        content = yaml.load(text, _Loader)
    except RecursionError:
        raise InputError(_TOO_LARGE) from None
    level, total = [content], 0  # aliases can make a short text huge, or endless
    for _ in range(MAX_YAML_DEPTH + 1):
        nested = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, _NESTED)]
        if (total := total + sum(map(len, nested))) > MAX_YAML_VALUES:
            break
        if not (level := [*values for values in nested]):
            return content
    raise InputError(_TOO_LARGE)


def format_yaml(content: dict[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Read a file of `key: value` pairs, which may be empty."""
    try:
        content = parse_yaml(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold `key: value` pairs")
    return content or {}


@contextmanager
def reading(path: Path, *other_errors: type[Exception]) -> Iterator[None]:
    """Name the table in whatever stops it from being read."""
    errors: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, *other_errors)
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path}: {error}. Name its encoding with --encoding") from None
    except errors as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}".strip()) from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def own_or_shipped(name: str | Path, folder: str) -> Path:
    """Return the user's file `name` or, failing that, the one so named in `properties/folder`."""
    shipped = PROPERTIES / folder / f"{name}.yaml"
    return shipped if shipped.is_file() and not Path(name).is_file() else Path(name)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made a folder: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has written all of it."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} cannot be written: it is not a plain file")
    path = path.resolve()  # a link stays a link
    make_folder(path.parent)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        if path.exists():  # before it holds anything: a private file stays private
            scratch.touch(0o600)
            scratch.chmod(path.stat().st_mode | stat.S_IWUSR)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        copy_permissions(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def copy_permissions(old: Path, new: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.copymode(old, new)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def format_csv(table: pd.DataFrame, header: bool = True) -> bytes:
    """UTF-8, with an apostrophe before any text that a spreadsheet would execute."""
    guarded = {}
    for name, column in table.select_dtypes(object).items():
        formulas = {text: f"'{text}" for text in column.unique() if _FORMULA.match(str(text))}
        guarded[name] = column.map(formulas).fillna(column) if formulas else column
    return table.assign(**guarded).to_csv(index=False, header=header).encode()


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(format_csv(table))


def require_plain_name(name: str, key: str) -> str:
    """Return `name` if it can stand for a file in a folder, and for nothing outside it."""
    if not isinstance(name, str) or name in ("", ".", "..") or re.search(r"[/\\\0]", name):
        raise InputError(f"{key} = {name!r}: expected a name, not a path")
    return name
