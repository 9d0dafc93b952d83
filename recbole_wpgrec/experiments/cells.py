"""What a comparison's processes do: a cell, or the search that comes before a model's cells."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_wpgrec import folders
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.plan import Cell, Series
from recbole_wpgrec.experiments.progress import read_checkpoint
from recbole_wpgrec.experiments.run import RUN_FILES, execute
from recbole_wpgrec.experiments.space import describe
from recbole_wpgrec.experiments.study import JOURNAL, JournalLock, open_study
from recbole_wpgrec.experiments.tune import Found, Search
from recbole_wpgrec.experiments.worker import Say, Work
from recbole_wpgrec.files import read_json, write_text
from recbole_wpgrec.folders import Folder, Record
from recbole_wpgrec.host.assembly import configure
from recbole_wpgrec.host.stock import Config

LOG, SEARCH = "run.log", "search"
_FOUND, _WINNER = "found.json", "winner.pt"  # in a search's folder


def cell_work(cell: Cell, identity: Identity) -> Work:
    arguments, path = _arguments(cell.config), cell.folder

    def work(say: Say) -> None:
        with folders.claim(path, overwrite=True, writes=RUN_FILES) as folder:
            assert folder
            if identity.matches(folder.result() or {}):  # an overlapping shard was here
                return
            winner = path.parent / SEARCH / _WINNER
            if identity.matches(_stored_in(winner)):  # its training is this cell's
                folder.begin(identity)
                winner.replace(folder.checkpoint)
                say("takes over the best trial's model")
            elif identity.matches(_stored_in(folder.checkpoint)):
                say("resumes")
            else:
                execute(configure(*arguments), folder, identity)
                return
            execute(configure(*arguments), replace(folder, resume=True), identity)

    return work


def search_work(series: Series, identity: Identity) -> Work:
    arguments, folder = _arguments(series.config), series.folder / SEARCH
    space, trials, model = series.space, series.trials, series.variant.model

    def work(say: Say) -> None:
        with folders.locked(folder):
            search = Search(configure(*arguments), space, identity, folder)
            name = model if isinstance(model, str) else None
            found = search.run(trials, overwrite=True, name=name, winner=folder / _WINNER, say=say)
            content = identity.record | {"space": describe(space), "found": found._asdict()}
            write_text(folder / _FOUND, json.dumps(content, indent=2))

    return work


def is_finished(cell: Cell, identity: Identity) -> bool:
    return identity.matches(Folder(cell.folder).result() or {})


def obstacle(cell: Cell, identity: Identity) -> str | None:
    """Name the work of another configuration that running `cell` would destroy, if there is any."""
    folder = Folder(cell.folder)
    if is_finished(cell, identity) or folder.has_begun(identity):
        return None
    stored = folder.result() or _stored_in(folder.checkpoint)
    if not stored or identity.matches(stored):
        return None
    return f"{cell.folder}{identity.difference(stored)}"


def found_by(series: Series, identity: Identity) -> Found | None:
    """The end of the search, if it has had its trials."""
    with suppress(InputError, OSError):
        stored = read_json(series.folder / SEARCH / _FOUND)
        if identity.matches(stored) and stored["space"] == describe(series.space):
            found = Found(**stored["found"])
            return found if found.trials >= series.trials else None
    return None


def search_obstacle(series: Series, identity: Identity) -> str | None:
    """Like `obstacle`, for a search that has not ended."""
    folder = series.folder / SEARCH
    if not (folder / JOURNAL).exists():
        cells = (Folder(cell.folder) for cell in series.cells({}))
        return next((f"{cell.path} (it was not tuned)" for cell in cells if cell.result()), None)
    try:
        maximize = series.config["valid_metric_bigger"]
        open_study(JournalLock(folder), identity, series.space, maximize, overwrite=False)
    except InputError:
        return f"{folder} (a search with other settings or data)"
    return None


def _arguments(config: Config) -> tuple[type, str, dict[str, Any]]:
    settings = config.variable_config_dict | {"show_progress": False}
    return config.model_class, config.dataset, settings


def _stored_in(checkpoint: Path) -> Record:
    with suppress(InputError):
        return read_checkpoint(checkpoint)["progress"]["identity"]
    return {}
