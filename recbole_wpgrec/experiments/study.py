"""Optuna's study in a folder, which several workers may share and a kill does not harm."""

import json
import os
from contextlib import suppress
from pathlib import Path

import optuna
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.space import Space
from recbole_wpgrec.files import write_text

JOURNAL = "study.journal"


class JournalLock:
    """Optuna's own lock is a link that outlives a killed worker. The system frees this one."""

    def __init__(self, folder: Path) -> None:
        self.lock, self.journal = FileLock(folder / ".study.lock"), folder / JOURNAL

    def acquire(self) -> bool:
        """Also cut off the half line that a kill or a full disk has left."""
        self.lock.acquire()
        with suppress(OSError), self.journal.open("r+b") as file:  # it may be absent or empty
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self.lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


def open_study(
    lock: JournalLock, identity: Identity, space: Space, maximize: bool, overwrite: bool
) -> optuna.Study:
    """Return this search's study. With `overwrite`, it may join others in the journal."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    described = json.dumps(space, sort_keys=True, default=str)
    with lock:
        _drop_broken_lines(lock.journal)
        storage = JournalStorage(JournalFileBackend(str(lock.journal), lock))  # type: ignore[arg-type]
        studies = [study for study in storage.get_all_studies() if "identity" in study.user_attrs]
        name, stored = f"tune-{len(studies) + 1}" if studies else "tune", {}
        for other in studies:
            stored = other.user_attrs["identity"]
            if stored["space"] == described and identity.matches(stored):
                name = other.study_name
                break
        else:
            if studies and not overwrite:
                why = " (the space has changed)" if identity.matches(stored) else ""
                raise InputError(
                    f"{lock.journal.parent} holds a search with other settings or data"
                    f"{why or identity.difference(stored)}; use another --out, or --overwrite"
                )
        study = optuna.create_study(
            storage=storage,
            study_name=name,
            direction="maximize" if maximize else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
            load_if_exists=True,
        )
        if "identity" not in study.user_attrs:
            study.set_user_attr("identity", identity.record | {"space": described})
    return study


def counts(trial: FrozenTrial) -> bool:
    """A trial that was interrupted does not count; one that failed by itself does."""
    return trial.state in (TrialState.COMPLETE, TrialState.PRUNED) or "error" in trial.user_attrs


def _drop_broken_lines(journal: Path) -> None:
    """Version 0.1 went on writing after a half line."""
    lines, whole = journal.read_bytes().splitlines() if journal.exists() else [], []
    for line in lines:
        with suppress(ValueError):
            json.loads(line)
            whole.append(line.decode() + "\n")
    if len(whole) < len(lines):
        write_text(journal, "".join(whole))
