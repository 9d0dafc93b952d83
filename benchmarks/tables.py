"""Print the accuracy tables of the docs, from the comparisons' `results.csv` in docs/results."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness import ROOT

RESULTS = ROOT / "docs" / "results"
_METRICS = {"hit@10": "HR@10", "ndcg@10": "NDCG@10", "hit@20": "HR@20", "ndcg@20": "NDCG@20"}
_FORWARD = {
    "ndcg@10": "NDCG@10",
    "recall@10": "Recall@10",
    "repeat_recall@10": "of repeats",
    "new_recall@10": "of the others",
}
_NAMES = {"lastfm": "Last.fm", "ml-1m": "ML-1M", "shop": "Model"}


def _figure(values: pd.Series) -> str:
    return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")


def tables() -> Iterator[str]:
    """One for each dataset."""
    results = pd.concat(map(pd.read_csv, sorted(RESULTS.glob("*/results.csv"))))
    if not results.converged.all():
        raise ValueError(f"not converged: {results[~results.converged].model.unique()}")
    for dataset, rows in results.groupby("dataset"):
        metrics = _FORWARD if dataset == "shop" else _METRICS
        lines = [[_NAMES.get(dataset, dataset.title()), "Seeds", "Trials", *metrics.values()]]
        lines.append(["---"] * len(lines[0]))
        for model, own in rows.groupby("model", sort=False):
            figures = [_figure(own.value[own.metric == metric]) for metric in metrics]
            lines.append([model, own.seed.nunique(), own.trials.max() or "", *figures])
        yield "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


if __name__ == "__main__":
    print(*tables(), sep="\n\n")
