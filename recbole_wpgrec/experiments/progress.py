"""How far a run has come, in a form that survives a kill."""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import torch

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.files import replacing
from recbole_wpgrec.folders import Folder, Record
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.own_loop import epochs_of
from recbole_wpgrec.host.state import Snapshot, restore, snapshot
from recbole_wpgrec.host.stock import TrainDataLoader, Trainer
from recbole_wpgrec.host.training import Epoch

_TRAINER_STATE = ("cur_step", "best_valid_score", "best_valid_result")


@dataclass
class Progress:
    """One training. A refit is a second one, which carries the `selection` of the first."""

    identity: Record
    curve: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best: Snapshot = field(default_factory=dict)
    stopped_by: str | None = None
    seconds: float = 0
    fit_seconds: float = 0  # of those, for building the model, training and validating
    selection: dict[str, Any] | None = None
    resumed: dict[str, Any] = field(default_factory=dict)  # for the trainer, until it takes over

    @classmethod
    def start(cls, identity: Identity, folder: Folder | None = None) -> Self:
        """Begin anew, or from the checkpoint of a folder that is being resumed."""
        if not (folder and folder.resume and folder.checkpoint.exists()):
            return cls(identity.record)
        state = read_checkpoint(folder.checkpoint)
        progress = state.pop("progress")
        identity.require(progress["identity"], folder.checkpoint)
        return cls(**progress | {"identity": identity.record}, resumed=state)

    def for_refit(self, selection: dict[str, Any]) -> Self:
        return type(self)(
            self.identity, seconds=self.seconds, fit_seconds=self.fit_seconds, selection=selection
        )

    def train(
        self,
        trainer: Trainer,
        train_data: TrainDataLoader,
        valid_data: RankingLoader | None,
        checkpoint: Path | None,
        on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    ) -> None:
        """Train to the end, writing `checkpoint` each epoch, and leave the best epoch's model."""
        if self.resumed:
            vars(trainer).update(self.resumed.pop("trainer"), start_epoch=len(self.curve))
            trainer.optimizer.load_state_dict(self.resumed.pop("optimizer"))
            restore(trainer.model, self.resumed.pop("model"))
        show, last = trainer.config["show_progress"] and parallel.is_first(), time.monotonic()
        spent = self.fit_seconds - (self.selection["fit_seconds"] if self.selection else 0)
        epochs = epochs_of(trainer, train_data, valid_data, show, spent)
        for epoch in () if self.stopped_by else epochs:
            passed = time.monotonic() - last
            last += passed
            self.record(epoch, trainer, passed)
            if checkpoint and parallel.is_first():
                self.save(checkpoint, trainer)
            on_epoch(epoch)
        restore(trainer.model, self.best)

    def spend(self, seconds: float) -> None:
        self.seconds, self.fit_seconds = self.seconds + seconds, self.fit_seconds + seconds

    def record(self, epoch: Epoch, trainer: Trainer, seconds: float) -> None:
        self.spend(seconds)
        figures = {"train_seconds": epoch.train_seconds, "loss": epoch.loss, "valid": epoch.valid}
        self.curve.append({"epoch": epoch.number, "seconds": self.seconds, **figures})
        self.stopped_by = epoch.stopped_by
        if epoch.is_best:
            self.best_epoch, self.best = epoch.number, snapshot(trainer.model)

    def save(self, path: Path, trainer: Trainer) -> None:
        state = {
            "progress": {name: value for name, value in vars(self).items() if name != "resumed"},
            "model": snapshot(trainer.model),
            "optimizer": trainer.optimizer.state_dict(),
            "trainer": {name: getattr(trainer, name) for name in _TRAINER_STATE},
        }
        content = BytesIO()  # torch would report a full disk as a failure of its own
        torch.save(state, content)
        with replacing(path) as scratch:
            scratch.write_bytes(content.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        state = torch.load(path, "cpu", weights_only=True)
        progress = state["progress"]
        if "run_id" in progress:  # version 0.1
            progress["identity"] = {"run_id": progress.pop("run_id")}
    except RuntimeError, OSError, EOFError, LookupError, TypeError, pickle.UnpicklingError:
        raise InputError(f"{path} is damaged; --overwrite starts the run again") from None
    return state
