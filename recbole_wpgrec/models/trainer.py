"""WPGRec's fast training epoch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from recbole.trainer import Trainer
from torch import Tensor
from tqdm import tqdm

from recbole_wpgrec import parallel
from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.withholding import Withheld

_WITHHELD_SHARE = 0.5  # of the epochs
_REFIT_EPOCHS = 16
_WARM_UP_SHARE, _LAST_RATE = 0.03, 0.05
_SHARED_PACE = 0.1  # for Θ and W_f, a step in which moves every user and every item


class WPGRecTrainer(Trainer):
    """Trains on every prefix, one fold of users at a time, and averages the weights.

    Between epochs the model holds the average, so that is what is validated and saved. With lag
    graphs, the first epochs leave out the newest targets, on which the correction is fitted.
    """

    model: WPGRec

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        groups = [
            {"params": list(weights), "lr": self.learning_rate * options["pace"]} | options
            for options, weights in groupby(self._weights(), self._options)
        ]
        if self.learner.lower() != "adamw" or kwargs:
            optimizer = super()._build_optimizer(**{"params": groups} | kwargs)
        else:
            optimizer = torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True)
        # The groups follow from the configuration; a checkpoint adds only each weight's state.
        optimizer.register_load_state_dict_pre_hook(
            lambda own, saved: own.state_dict() | {"state": saved["state"]}
        )
        return optimizer

    def _options(self, weight: Tensor) -> dict[str, float]:
        """`pace` is the weight's share of the learning rate."""
        network, decay = self.model.network, self.model.settings.embedding_decay
        if weight is network.embeddings and decay is not None:
            return {"pace": 1, "weight_decay": decay}
        is_shared = weight is network.fusion or (
            network.chebyshev and weight is network.chebyshev.theta
        )
        return {"pace": _SHARED_PACE if is_shared else 1}

    def _weights(self) -> list[Tensor]:
        return [weight for weight in self.model.parameters() if weight.requires_grad]

    @cached_property
    def _withheld(self) -> Withheld:
        return Withheld(self.model.network, self.model.histories, self.config["seed"])

    def _train_epoch(
        self,
        train_data: object,
        epoch_idx: int,
        loss_func: None = None,
        show_progress: bool = False,
    ) -> float:
        withholding = max(int(_WITHHELD_SHARE * self.epochs), 1) if self.model.lags else 0
        if epoch_idx >= withholding:
            return self._train_on(self.model.histories, epoch_idx, show_progress)
        loss = self._train_on(self._withheld.earlier, epoch_idx, show_progress)
        if epoch_idx == withholding - 1 or (epoch_idx + 1) % _REFIT_EPOCHS == 0:
            self._withheld.fit_correction()
        elif epoch_idx == 0:  # in case the run stops early
            self._withheld.fit_correction(draft=True)
        parallel.copy_from_first(self.model.network)  # each has fitted its own correction
        return loss

    def _train_on(self, histories: Histories, epoch: int, show_progress: bool) -> float:
        network = self.model.network
        visits = self._plan(histories, np.random.default_rng([self.config["seed"], epoch]))
        steps = sum(len(batches) for _, batches in visits)
        progress = iter((epoch + np.arange(1, steps + 1) / steps) / self.epochs)
        total = torch.zeros((), device=self.device)
        self.model.train()
        with (
            self._averaging(first_step=epoch * steps),
            tqdm(
                desc=f"Epoch {epoch + 1}", total=steps, leave=False, disable=not show_progress
            ) as bar,
        ):
            for fold, batches in visits:
                tables = TrainingGraph(network, histories).tables(held_out=fold)
                for runs in batches:
                    self._schedule(float(next(progress)))
                    total += self._step(histories, runs, tables)
                    bar.update()
        if parallel.add_up(total).isnan():
            raise FloatingPointError("the training loss is NaN; try a lower learning_rate")
        return total.item()

    def _plan(
        self, histories: Histories, rng: np.random.Generator
    ) -> list[tuple[Ints, list[Runs]]]:
        """Draw the folds, and return an epoch's visits: a fold and a few batches of its users."""
        settings = self.model.settings
        runs = Runs.every_prefix(histories, settings.prefixes_per_run, rng)
        folds = rng.permutation(len(histories)) % settings.folds
        visits = []
        for fold in range(settings.folds):
            own_runs = runs[np.flatnonzero(folds[runs.users] == fold)]
            batches = list(own_runs.in_batches(self.config["train_batch_size"], rng))
            users, size = np.flatnonzero(folds == fold), self.model.steps_a_graph
            if settings.use_graph and len(batches) > size:  # no tables for a short remainder
                size = math.ceil(len(batches) / round(len(batches) / size))
            visits += [(users, batches[n : n + size]) for n in range(0, len(batches), size)]
        return [visits[index] for index in rng.permutation(len(visits))]

    def _schedule(self, progress: float) -> None:
        """Warm up, hold, and fall linearly over the last `decay_share` of the epochs."""
        if share := self.model.settings.decay_share:
            falling = _LAST_RATE + (1 - _LAST_RATE) * (1 - progress) / share
            rate = self.learning_rate * min(progress / _WARM_UP_SHARE, 1, falling)
            for group in self.optimizer.param_groups:
                group["lr"] = rate * group["pace"]

    def _step(self, histories: Histories, batch: Runs, tables: GraphTables | None) -> Tensor:
        """Each process takes a share of the batch, and their gradients add up to the batch's."""
        network, runs = self.model.network, batch[parallel.share(len(batch.users))]
        sample = self.model.sampler.draw(histories.items[batch.ends(histories)])
        self.optimizer.zero_grad()
        loss = torch.zeros((), device=self.device)
        if len(runs.users):
            prefixes = Prefixes.of(histories, runs, network.window)
            loss = network.loss(prefixes, histories.items[prefixes.ends], tables, sample)
            loss = loss * (runs.counts.sum() / batch.counts.sum())
            loss.backward()
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        parallel.add_up_gradients(weights)
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(weights, **self.clip_grad_norm)
        self.optimizer.step()
        return loss.detach()

    @contextmanager
    def _averaging(self, first_step: int) -> Iterator[None]:
        """Swap in the weights that the optimiser left, and average them after each step."""
        weights = [parameter.detach() for parameter in self._weights()]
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
