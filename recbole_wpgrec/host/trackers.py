"""A run's curve and final figures, for TensorBoard and for Weights & Biases."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.utils import WandbLogger
from torch.utils.tensorboard import SummaryWriter

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.training import Epoch

TENSORBOARD = "tensorboard"  # the events' folder, inside a run's


class Silent:
    """Stands in for a writer or a logger, and drops what it is given."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: None


@dataclass(frozen=True)
class Trackers:
    """Steps count from 0, as those of RecBole's trainer do."""

    tensorboard: SummaryWriter | Silent
    wandb: WandbLogger | Silent

    def log_epoch(self, epoch: Epoch) -> None:
        step = epoch.number - 1
        if epoch.loss is not None:
            self.tensorboard.add_scalar("Loss/Train", epoch.loss, step)
            self.wandb.log_metrics({"epoch": step, "train_loss": epoch.loss, "train_step": step})
        if epoch.valid:
            self._add_scalars("Valid", epoch.valid, step)
            self.wandb.log_metrics(epoch.valid | {"valid_step": step}, head="valid")

    def log_figures(self, valid: dict[str, float] | None, test: dict[str, float] | None) -> None:
        """The best epoch's validation figures, and the test's."""
        for tag, head, figures in (("Best_valid", "best_valid", valid), ("Test", "eval", test)):
            if figures:
                self._add_scalars(tag, figures, 0)
                self.wandb.log_eval_metrics(figures, head=head)
        self.tensorboard.flush()

    def _add_scalars(self, tag: str, figures: dict[str, float], step: int) -> None:
        for name, value in figures.items():
            self.tensorboard.add_scalar(f"{tag}/{name}", value, step)


@contextmanager
def tracking(config: Config, folder: Path | None) -> Iterator[Trackers]:
    """Open the trackers that a command's configuration asks for, for one run."""
    if config["log_tensorboard"] and not folder:
        raise InputError("log_tensorboard writes into a run's folder, and this run has none")
    tensorboard = wandb = Silent()
    with ExitStack() as stack:
        if config["log_tensorboard"] and folder and parallel.is_first():
            tensorboard = stack.enter_context(SummaryWriter(folder / TENSORBOARD))
        if config["log_wandb"] and parallel.is_first():
            stack.enter_context(_wandb_run(config))
            wandb = WandbLogger(config)
        yield Trackers(tensorboard, wandb)


@contextmanager
def _wandb_run(config: Config) -> Iterator[None]:
    """Log to the caller's run if there is one, as in a sweep, or else to a new one."""
    try:
        wandb = import_module("wandb")
    except ImportError:
        raise InputError("log_wandb needs the package wandb: pip install wandb") from None
    if wandb.run is not None:
        yield
        return
    names = {"model": config.model, "dataset": config.dataset}
    wandb.init(project=config["wandb_project"], config=config.resolved | config.chosen | names)
    try:
        yield
    finally:
        wandb.finish()
