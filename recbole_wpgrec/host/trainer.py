"""WPGRec's fast training epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from recbole.trainer import Trainer
from torch import Tensor
from tqdm import tqdm

from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.nn.graphs import TrainingGraph


class WPGRecTrainer(Trainer):
    """Trains on every prefix, one fold of users at a time, and averages the weights.

    Between epochs the model holds the average, so that is what is validated and saved.
    """

    model: WPGRec

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        if self.learner.lower() != "adamw" or kwargs:
            return super()._build_optimizer(**kwargs)
        return torch.optim.AdamW(
            self.model.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )

    def _train_epoch(
        self,
        train_data: object,
        epoch_idx: int,
        loss_func: None = None,
        show_progress: bool = False,
    ) -> float:
        network, histories = self.model.network, self.model.histories
        visits = self._plan(np.random.default_rng([self.config["seed"], epoch_idx]))
        steps = sum(len(batches) for _, batches in visits)
        total = torch.zeros((), device=self.device)
        self.model.train()
        with (
            self._averaging(first_step=epoch_idx * steps),
            tqdm(
                desc=f"Epoch {epoch_idx + 1}", total=steps, leave=False, disable=not show_progress
            ) as bar,
        ):
            graph = TrainingGraph(network, histories)
            for fold, batches in visits:
                tables = graph.tables(held_out=fold)
                for runs in batches:
                    prefixes = Prefixes.of(histories, runs, network.window)
                    targets = torch.from_numpy(histories.items[prefixes.ends]).to(self.device)
                    total += self._step(network.loss(prefixes, targets, tables))
                    bar.update()
        if total.isnan():
            raise FloatingPointError("the training loss is NaN; try a lower learning_rate")
        return total.item()

    def _plan(self, rng: np.random.Generator) -> list[tuple[Ints, list[Runs]]]:
        """Draw the folds, and return an epoch's visits: a fold and a few batches of its users."""
        settings, histories = self.model.settings, self.model.histories
        runs = Runs.every_prefix(histories, settings.prefixes_per_run, rng)
        folds = rng.permutation(len(histories)) % settings.graph_folds
        visits = []
        for fold in range(settings.graph_folds):
            own_runs = runs[np.flatnonzero(folds[runs.users] == fold)]
            batches = list(own_runs.in_batches(self.config["train_batch_size"], rng))
            users, size = np.flatnonzero(folds == fold), settings.graph_refresh_steps
            visits += [(users, batches[n : n + size]) for n in range(0, len(batches), size)]
        return [visits[index] for index in rng.permutation(len(visits))]

    def _step(self, loss: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss.backward()
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        return loss.detach()

    @contextmanager
    def _averaging(self, first_step: int) -> Iterator[None]:
        """Swap in the weights that the optimiser left, and average them after each step."""
        weights = [parameter.detach() for parameter in self.model.parameters()]
        average = [weight.clone() for weight in weights]
        if (flat := self.model.unaveraged_weights) is not None:
            pieces = flat.split([weight.numel() for weight in weights])
            for weight, piece in zip(weights, pieces, strict=True):
                weight.copy_(piece.view_as(weight))
        step = first_step

        def update(*_: object) -> None:
            nonlocal step
            step += 1
            decay = min(self.model.settings.weight_average, step / (step + 9))  # forget the start
            torch._foreach_lerp_(average, weights, 1 - decay)

        try:
            with self.optimizer.register_step_post_hook(update):
                yield
        finally:
            self.model.unaveraged_weights = torch.nn.utils.parameters_to_vector(weights)
            torch._foreach_copy_(weights, average)
