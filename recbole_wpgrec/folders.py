"""The one owner of output folders.

A command locks its folder, and builds the new result in a hidden folder inside it. The old result
gives way only once the new one is whole. `result.json` lists the files that came with it, and no
other file is ever replaced or deleted.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import copy_permissions, make_folder, read_json, replacing, write_text

RESULT, MODEL_FILE, CHECKPOINT = "result.json", "model.safetensors", "checkpoint.pt"
TOPK, USERS = "test_topk.csv", "test_users.csv"
HELD_OUT = "held-out"  # the run inside a folder of `fit`

_DRAFT = ".unfinished"
_STARTED = ".started.json"  # in the draft: which run it belongs to
_OBSOLETE = ".obsolete.json"  # in the draft, once that is whole: the old files that have to go

Record = dict[str, Any]


class IdentityLike(Protocol):
    """Tells one run from another, by the record that is stored with each."""

    @property
    def record(self) -> Record: ...

    def matches(self, stored: Record) -> bool: ...

    def require(self, stored: Record, path: Path) -> None: ...


@contextmanager
def claim(
    out: str | Path | None,
    resume: bool = False,
    overwrite: bool = False,
    writes: Iterable[str] = (),
) -> Iterator[Folder | None]:
    """Hold the folder `out`, if it may be written to. `writes` names the files that will be."""
    if resume and (out is None or overwrite):
        raise InputError("--resume needs --out, the folder to continue, and no --overwrite")
    if out is None:
        yield None
        return
    folder = Folder(Path(out), resume)
    with locked(folder.path):
        folder.swap()
        folder.require_own(writes)
        has_run = folder.result() is not None or folder.is_under_way()
        has_model = (folder.path / MODEL_FILE).exists()
        if resume and has_model and not has_run and not folder.draft.exists():
            raise InputError(f"{out} holds a model, but no run to resume")
        if (has_run or has_model) and not (resume or overwrite):
            raise InputError(f"{out} holds a run: use another --out, --resume or --overwrite")
        yield folder


@contextmanager
def locked(folder: Path, name: str = ".wpgrec.lock") -> Iterator[None]:
    """Make `folder`, and refuse a second holder. One that stays empty is taken away again."""
    is_new = not folder.exists()
    make_folder(folder)
    lock = FileLock(folder / name, timeout=0)  # the system frees it when a process dies
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another command is writing to {folder}; use another --out") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release
            (folder / name).unlink()
        lock.release()
        with suppress(OSError):
            if is_new:
                folder.rmdir()


def refuse_foreign(paths: Iterable[Path]) -> None:
    """Stop if one of `paths`, none of which we wrote, exists."""
    for path in filter(Path.exists, paths):
        raise InputError(
            f"{path} would be replaced, but wpgrec did not write it, or it has changed since. "
            "Move it, or use another --out"
        )


@dataclass(frozen=True)
class Folder:
    """A run's folder. After `begin`, write the new files to `draft`, and then `commit`."""

    path: Path
    resume: bool = False

    @property
    def draft(self) -> Path:
        return self.path / _DRAFT

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT

    def part(self, name: str) -> Folder:
        """A run within this one. It becomes the subfolder `name` when this one is committed."""
        return Folder(self.draft / name, self.resume)

    def result(self) -> Record | None:
        """The content of `result.json`, if that is a run's."""
        content = _read(self.path / RESULT)
        return content if "run_id" in content else None

    def is_under_way(self) -> bool:
        kept = [self.checkpoint, *self.draft.rglob(CHECKPOINT), *self.draft.rglob(RESULT)]
        if not self.result():  # version 0.1 began a fit outside the draft
            kept += [self.path / HELD_OUT / name for name in (CHECKPOINT, RESULT)]
        return any(path.exists() for path in kept)

    def has_begun(self, identity: IdentityLike) -> bool:
        """Whether this run was started here, and has not ended."""
        started = _read(self.draft / _STARTED)
        return bool(started) and identity.matches(started)

    def finished(self, identity: IdentityLike) -> Record | None:
        """The result of the run that is being resumed, if it has ended."""
        result = self.result() if self.resume and not self.has_begun(identity) else None
        if result:
            identity.require(result, self.path / RESULT)
        return result

    def begin(self, identity: IdentityLike | None = None) -> None:
        """Clear what an unfinished run left, unless this one resumes it."""
        if not self.resume:
            self.checkpoint.unlink(missing_ok=True)
            shutil.rmtree(self.draft, ignore_errors=True)
        for scratch in [*self.path.glob(f".{CHECKPOINT}.*.part"), *self.draft.rglob(".*.part")]:
            scratch.unlink()
        self.draft.mkdir(0o700, parents=True, exist_ok=True)  # the old files may be private
        if identity:
            _write(self.draft / _STARTED, identity.record)

    def commit(self, result: Record | None = None) -> None:
        """Put the draft in place of the old result. `result` gains the key `files`."""
        if result is not None:
            (self.draft / RESULT).unlink(missing_ok=True)
            result["files"] = {name: (self.draft / name).stat().st_size for name in self._drafted()}
            _write(self.draft / RESULT, result)
        new = self._drafted()
        self.require_own(new)
        for name in new:
            copy_permissions(self.path / name, self.draft / name)
        _write(self.draft / _OBSOLETE, {"names": sorted(self._written() - set(new))})
        self.swap()

    def swap(self) -> None:
        """Move a whole draft into place. If a kill interrupts this, the next claim completes it."""
        if not (obsolete := _read(self.draft / _OBSOLETE)):
            return
        new = sorted(self._drafted(), key=lambda name: name == RESULT)  # it marks the end
        if RESULT in new:  # the old one must not describe new files
            (self.path / RESULT).unlink(missing_ok=True)
        for path in (self.path / name for name in obsolete["names"] if _is_inside(name)):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()  # an emptied subfolder
        for name in new:
            _move(self.draft / name, self.path / name)
        shutil.rmtree(self.draft)

    def require_own(self, names: Iterable[str]) -> None:
        written = self._written()
        refuse_foreign(self.path / name for name in names if name not in written)

    def _drafted(self) -> list[str]:
        files = (path for path in self.draft.rglob("[!.]*") if path.is_file())
        return sorted(path.relative_to(self.draft).as_posix() for path in files)

    def _written(self) -> set[str]:
        """The files here that are ours, and still as we left them."""
        names = {MODEL_FILE, CHECKPOINT}
        if result := self.result():
            names.add(RESULT)
            if "files" not in result and result.get("test"):  # version 0.1 kept no list
                names |= {TOPK, USERS}
            for name, size in result.get("files", {}).items():
                with suppress(OSError):
                    if (self.path / name).stat().st_size == size:
                        names.add(name)
        inner = Folder(self.path / HELD_OUT)
        if inner.result() or inner.checkpoint.exists():
            names |= {f"{HELD_OUT}/{name}" for name in inner._written()}
        return names


def _is_inside(name: str) -> bool:
    """A folder may come from elsewhere, and its list must not lead out of it."""
    return not Path(name).anchor and ".." not in Path(name).parts


def _move(source: Path, target: Path) -> None:
    if target.is_symlink():  # it stays a link, and may lead to another disk
        with replacing(target) as scratch:
            shutil.copyfile(source, scratch)
    else:
        make_folder(target.parent)
        source.replace(target)


def _read(path: Path) -> Record:
    with suppress(InputError, OSError):
        if isinstance(content := read_json(path), dict):
            return content
    return {}


def _write(path: Path, content: Record) -> None:
    write_text(path, json.dumps(content, indent=2, default=str))
