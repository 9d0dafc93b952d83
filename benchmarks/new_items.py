"""What item features are worth forward in time: over all items, and among the new ones alone."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from benchmarks.harness import print_table
from recbole_wpgrec import prepare
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.data.queries import Queries
from recbole_wpgrec.evaluation.accuracy import hits
from recbole_wpgrec.evaluation.ranking import exclude, pairs, rows_at_once, top_k
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.run import Run, execute
from recbole_wpgrec.host.assembly import configure, merge_settings

_K = 10
_DECAYS = (0.0, 0.5, 0.8, 0.95, 1.0)  # of an older item's weight; the baseline gets its best


def _run(data_path: str, use_item_features: bool, settings: dict) -> Run:
    own = {"data_path": data_path, "use_item_features": use_item_features, "refit": False}
    own["eval_args"] = {"split": {"time": 0.9, "validation": False}}
    config = configure("WPGRecPlus", "log", merge_settings("time", own, settings))
    return execute(config, None, Identity.of(config))


def _among_new(score: Callable[[Histories], Tensor], queries: Queries, first_new: int) -> float:
    """NDCG of lists that hold only new items, over the visits that have such a target."""
    targets = queries.targets.only(queries.targets.items >= first_new)
    gains, figures = 1 / np.log2(np.arange(_K) + 2), np.full(len(queries), np.nan)
    for index in queries.batches(rows_at_once(len(queries.known))):
        if len(index := index[targets.lengths[index] > 0]):
            histories, wanted = queries.histories(index), targets.take(index)
            scores = exclude(score(histories), pairs(histories))
            scores[:, :first_new] = -torch.inf
            found = hits(wanted, top_k(scores, _K)[1].cpu().numpy())
            figures[index] = found @ gains / gains.cumsum()[wanted.lengths.clip(max=_K) - 1]
    return float(np.nanmean(queries.by_user(figures)))


def _neighbours(tokens: sp.csr_matrix, decay: float) -> Callable[[Histories], Tensor]:
    def score(histories: Histories) -> Tensor:
        entries = decay**histories.rows_after, (histories.owners, histories.items)
        weights = sp.csr_array(entries, (len(histories), tokens.shape[0]), np.float32)
        return torch.from_numpy(tokens @ (weights @ tokens).toarray().T).T.contiguous()

    return score


def measure(log: str, table: str, **settings: object) -> dict[str, str]:
    with TemporaryDirectory() as data_path:
        prepare(log, name="log", item_features=table, data_path=data_path)
        plain = _run(data_path, False, settings).result["test"]["ndcg@10"]
        run = _run(data_path, True, settings)
    model, queries = run.trainer.model, run.loaders.test.queries
    known = np.isin(np.arange(len(run.loaders.test.dataset.item_ids)), model.scorer.known)
    queries, tokens = replace(queries, known=known), model.content.features.tokens
    figures = {
        "all items, ids only": plain,
        "all items, with features": run.result["test"]["ndcg@10"],
        "new items, with features": _among_new(model.scorer.scores, queries, model.n_items),
        "new items, TF-IDF neighbours": max(
            _among_new(_neighbours(tokens, decay), queries, model.n_items) for decay in _DECAYS
        ),
    }
    return {name: f"{figure:.4f}" for name, figure in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.new_items", description=__doc__)
    parser.add_argument("log", help="with real times")
    parser.add_argument("table", help="of items")
    print_table("NDCG@10", [measure(**vars(parser.parse_args()))])
