"""WPGRec's training epoch."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from recbole.data.dataloader import TrainDataLoader
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from torch import Tensor
from tqdm import tqdm

from recbole_wpgrec import parallel
from recbole_wpgrec.data.batches import Runs
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.host.automatic import TARGETS_A_VISIT
from recbole_wpgrec.host.windows import HISTORY_END, HISTORY_START
from recbole_wpgrec.models.curriculum import Curriculum
from recbole_wpgrec.models.optimiser import averaging, rate_factor, weights_of
from recbole_wpgrec.nn.graphs import Folds
lazy from recbole_wpgrec.models.wpgrec import WPGRec

Loss = Callable[[Interaction], Tensor | tuple[Tensor, ...]]


class WPGRecTrainer(Trainer):
    """Calls `calculate_loss` on batches that are cheap for it, and averages the weights.

    A batch holds runs of consecutive rows, of users in one fold. Between epochs the model holds the
    average, so that is what is validated and saved.
    """

    model: WPGRec

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        names = {weight: name for name, weight in self.model.named_parameters()}
        learned = (weight for weight in self.model.parameters() if weight.requires_grad)
        groups = [
            {"params": list(weights), "lr": self.learning_rate * options["pace"]} | options
            for options, weights in groupby(
                learned, lambda weight: {"pace": 1} | self.model.optimiser_options(names[weight])
            )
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

    @cached_property
    def curriculum(self) -> Curriculum:
        return Curriculum(
            self.model.network, self.model.histories, self.epochs, self.config["seed"]
        )

    def _train_epoch(
        self,
        train_data: TrainDataLoader,
        epoch_idx: int,
        loss_func: Loss | None = None,
        show_progress: bool = False,
    ) -> float:
        model, rng = self.model.train(), np.random.default_rng([self.config["seed"], epoch_idx])
        model.folds = Folds(model.network, self.curriculum.known(epoch_idx), rng)
        rows, users = self._choose_rows(train_data, rng)
        stints = self._plan(rows, users, train_data.step, rng if self.config["shuffle"] else None)
        steps = sum(map(len, stints))
        progress = iter((epoch_idx + np.arange(1, steps + 1) / steps) / self.epochs)
        total = torch.zeros((), device=self.device)
        with (
            averaging(model, self.optimizer, model.settings.weight_average, epoch_idx * steps),
            tqdm(
                desc=f"Epoch {epoch_idx + 1}",
                total=steps,
                leave=False,
                disable=None if show_progress else True,  # None: only on a terminal
            ) as bar,
        ):
            for batches in stints:
                model.folds.renew(math.inf)
                for batch in batches:
                    self._schedule(float(next(progress)))
                    total += self._step(train_data, batch, loss_func or model.calculate_loss)
                    bar.update()
        model.folds.renew(0)
        if parallel.add_up(total).isnan():
            raise FloatingPointError("the training loss is NaN; try a lower learning_rate")
        self.curriculum.finish(epoch_idx)
        return total.item()

    def _choose_rows(
        self, train_data: TrainDataLoader, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """An epoch's training rows, by user and time, and their users. Large visits are sampled."""
        table = train_data._dataset.inter_feat
        users, starts, ends = (
            table[field].numpy() for field in (self.model.USER_ID, HISTORY_START, HISTORY_END)
        )
        rows = np.flatnonzero(ends - starts < self.model.folds.histories.lengths[users])
        rows = rows[np.argsort(ends[rows] + rng.random(len(rows)) / 2, kind="stable")]
        in_visit = np.arange(len(rows)) - np.searchsorted(ends[rows], ends[rows])
        rows = rows[in_visit < TARGETS_A_VISIT]
        return rows, users[rows]

    def _plan(
        self, rows: Ints, users: Ints, batch_size: int, rng: np.random.Generator | None
    ) -> list[list[Ints]]:
        """An epoch's stints. Each is a few batches of one fold, which share the graph's tables."""
        folds = self.model.folds
        runs = Runs.cut(users, self.model.settings.prefixes_per_run, rng)
        stints = []
        for fold in range(folds.count):
            own = runs[np.flatnonzero(folds.of_user[runs.users] == fold)]
            batches = [rows[some] for some in own.in_batches(batch_size, rng)]
            count = max(round(len(batches) / folds.lifetime), 1)  # no tables for a short remainder
            size = max(math.ceil(len(batches) / count), 1)
            stints += [batches[n : n + size] for n in range(0, len(batches), size)]
        return [stints[n] for n in rng.permutation(len(stints))] if rng else stints

    def _schedule(self, progress: float) -> None:
        if share := self.model.settings.decay_share:
            for group in self.optimizer.param_groups:
                group["lr"] = self.learning_rate * rate_factor(progress, share) * group["pace"]

    def _step(self, train_data: TrainDataLoader, rows: Ints, calculate_loss: Loss) -> Tensor:
        """Each process takes a share of the batch, and their gradients add up to the batch's."""
        self.optimizer.zero_grad(set_to_none=self.device.type != "cpu")  # see ItemEmbeddings
        loss = torch.zeros((), device=self.device)
        if len(own := rows[parallel.share(len(rows))]):
            batch = train_data.collate_fn(own)
            # Our own loss reads the batch on the host, and would wait for a GPU to send it back.
            if not getattr(calculate_loss, "reads_on_host", False):
                batch = batch.to(self.device)
            losses = calculate_loss(batch)
            loss = sum(losses, loss) if isinstance(losses, tuple) else losses
            loss = loss * (len(own) / len(rows))
            loss.backward()
        weights = weights_of(self.optimizer)
        parallel.add_up_gradients(weights)
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(weights, **self.clip_grad_norm)
        self.optimizer.step()
        return loss.detach()
