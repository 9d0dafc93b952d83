"""How far a run has come, in a form that survives a kill."""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from recbole.data.dataloader import TrainDataLoader
from recbole.trainer import Trainer

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import replacing
from recbole_wpgrec.folders import require_same_run
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.state import Snapshot, restore, snapshot
from recbole_wpgrec.host.training import Epoch, train_epochs

_TRAINER_STATE = ("cur_step", "best_valid_score", "best_valid_result")


@dataclass
class Progress:
    run_id: str
    curve: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best: Snapshot = field(default_factory=dict)
    stopped_by: str | None = None
    seconds: float = 0
    fit_seconds: float = 0  # of those, for building the model, training and validating

    def train(
        self,
        trainer: Trainer,
        train_data: TrainDataLoader,
        valid_data: RankingLoader | None,
        checkpoint: Path | None,
        on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    ) -> None:
        """Train to the end, from `checkpoint` if it exists, and leave the best epoch's model."""
        if checkpoint and checkpoint.exists():
            self.resume(checkpoint, trainer)
        show, last = trainer.config["show_progress"] and parallel.is_first(), time.monotonic()
        epochs = train_epochs(trainer, train_data, valid_data, show, self.fit_seconds)
        for epoch in () if self.stopped_by else epochs:
            passed = time.monotonic() - last
            last += passed
            self.record(epoch, trainer, passed)
            if checkpoint and parallel.is_first():
                self.save(checkpoint, trainer)
            on_epoch(epoch)
        restore(trainer.model, self.best)

    def record(self, epoch: Epoch, trainer: Trainer, seconds: float) -> None:
        self.seconds, self.fit_seconds = self.seconds + seconds, self.fit_seconds + seconds
        figures = {"train_seconds": epoch.train_seconds, "loss": epoch.loss, "valid": epoch.valid}
        self.curve.append({"epoch": epoch.number, "seconds": self.seconds, **figures})
        self.stopped_by = epoch.stopped_by
        if epoch.is_best:
            self.best_epoch, self.best = epoch.number, snapshot(trainer.model)

    def save(self, path: Path, trainer: Trainer) -> None:
        state = {
            "progress": vars(self),
            "model": snapshot(trainer.model),
            "optimizer": trainer.optimizer.state_dict(),
            "trainer": {name: getattr(trainer, name) for name in _TRAINER_STATE},
        }
        content = BytesIO()  # torch would report a full disk as a failure of its own
        torch.save(state, content)
        with replacing(path) as scratch:
            scratch.write_bytes(content.getbuffer())

    def resume(self, path: Path, trainer: Trainer) -> None:
        """Continue this progress and `trainer` from the checkpoint at `path`."""
        state = read_checkpoint(path)
        require_same_run(path, state["progress"]["run_id"], self.run_id)
        vars(self).update(state["progress"])
        vars(trainer).update(state["trainer"], start_epoch=len(self.curve))
        trainer.optimizer.load_state_dict(state["optimizer"])
        restore(trainer.model, state["model"])


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, "cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
        raise InputError(f"{path} is damaged; --overwrite starts the run again") from None
