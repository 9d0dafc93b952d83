"""The life of a run's folder. Its `result.json` is written last, and marks the end."""

import json
from pathlib import Path
from typing import Any

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.outputs import CHECKPOINT, RESULT, TOPK, USERS
from recbole_wpgrec.files import make_folder, read_json, write_text
from recbole_wpgrec.serving.saved import MODEL_FILE

_FILES = (RESULT, MODEL_FILE, TOPK, USERS, CHECKPOINT)


def claim(out: str | Path | None, resume: bool = False, overwrite: bool = False) -> Path | None:
    """Return the folder `out`, if it may be written to."""
    if resume and (out is None or overwrite):
        raise InputError("--resume needs --out, the folder to continue, and no --overwrite")
    if out is None:
        return None
    folder = Path(out)
    held = {name for name in (RESULT, CHECKPOINT, MODEL_FILE) if (folder / name).exists()}
    if resume and held == {MODEL_FILE}:
        raise InputError(f"{folder} holds a model, but no run to resume")
    if held and not (resume or overwrite):
        raise InputError(f"{folder} holds a run: use another --out, --resume or --overwrite")
    return folder


def finished(folder: Path, run_id: str) -> dict[str, Any] | None:
    """The result of the run `run_id`, if it has ended in `folder`."""
    if not (folder / RESULT).exists():
        return None
    result = read_json(folder / RESULT)
    require_same_run(folder / RESULT, result.get("run_id"), run_id)
    return result


def begin(folder: Path, resume: bool) -> None:
    """Clear what an earlier run left, and the scratch files of one that was killed."""
    parallel.wait()  # until all processes have claimed the folder
    make_folder(folder)
    for name in _FILES if parallel.is_first() else ():
        for path in [*folder.glob(f".{name}.*.part"), *([] if resume else [folder / name])]:
            path.unlink(missing_ok=True)
    parallel.wait()


def forget_run(folder: Path) -> None:
    """Clear the files that described the model before the present one."""
    for name in set(_FILES) - {MODEL_FILE}:
        (folder / name).unlink(missing_ok=True)


def finish(folder: Path, result: dict[str, Any]) -> None:
    write_text(folder / RESULT, json.dumps(result, indent=2, default=str))
    (folder / CHECKPOINT).unlink()


def require_same_run(path: Path, found: str | None, expected: str) -> None:
    if found != expected:
        raise InputError(
            f"{path} comes from another configuration or other data. Resume with the flags that "
            "started it, or start again with --overwrite"
        )
