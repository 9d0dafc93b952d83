"""How far a run has come, in a form that survives a kill."""

import pickle
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from recbole.trainer import Trainer

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import atomic
from recbole_wpgrec.host.state import Snapshot, restore, snapshot
from recbole_wpgrec.host.training import Epoch

_TRAINER_STATE = ("cur_step", "best_valid_score", "best_valid_result")


@dataclass
class Progress:
    run_id: str
    curve: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best: Snapshot = field(default_factory=dict)
    stopped_by: str | None = None
    fit_seconds: float = 0  # building the model, training and validating

    @property
    def seconds(self) -> float:
        return self.curve[-1]["seconds"] if self.curve else 0

    def record(self, epoch: Epoch, trainer: Trainer, seconds: float, fit_seconds: float) -> None:
        figures = {"train_seconds": epoch.train_seconds, "loss": epoch.loss, "valid": epoch.valid}
        self.curve.append({"epoch": epoch.number, "seconds": seconds, **figures})
        self.stopped_by, self.fit_seconds = epoch.stopped_by, fit_seconds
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
        with atomic(path) as scratch:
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


def require_same_run(path: Path, found: str | None, expected: str) -> None:
    if found != expected:
        raise InputError(
            f"{path} comes from another configuration or other data. Resume with the flags that "
            "started it, or start again with --overwrite"
        )
