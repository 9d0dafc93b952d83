"""A fitted model beside the simple rules, on the same held-out queries."""

from typing import Any

import numpy as np
from scipy import stats

from recbole_wpgrec.data.visits import cut_time
from recbole_wpgrec.evaluation.rules import RULES, OwnFrequent, OwnRecent, Popularity
from recbole_wpgrec.host.evaluation import Ranking
from recbole_wpgrec.serving.verdict import METRIC

Figures = dict[str, dict[str, float]]


def judge(name: str, ranking: Ranking) -> tuple[Figures, dict[str, Any]]:
    """The figures of the model `name` and of each rule, and the facts for `verdict.describe`."""
    loader, k = ranking.loader, ranking.items.shape[1]
    rankings = {name: ranking}
    train, excludes = loader.dataset.split.train, loader.config["exclude_history"]
    for rule_name, rule in (RULES | {"popularity": Popularity}).items():
        if not (excludes and issubclass(rule, OwnFrequent | OwnRecent)):
            scores, items = rule(train, loader.dataset.item_num).lists(loader.queries, k, excludes)
            rankings[rule_name] = Ranking(loader, items, scores)
    figures = {name: each.metrics() for name, each in rankings.items()}
    best_rule = max([*figures][1:], key=lambda rule: figures[rule][METRIC])
    own, rules = (rankings[each].metrics_by_user()[METRIC] for each in (name, best_rule))
    times = loader.queries.log.times
    return figures, loader.queries.summary() | {
        "cut": None if times is None else cut_time(times),
        "interval": _interval(own, lowest=0),
        "best_rule": best_rule,
        "lead": float(np.mean(own - rules)),
        "lead_interval": _interval(own - rules, lowest=-1),
    }


def _interval(by_user: np.ndarray, lowest: float) -> list[float] | None:
    """Student's 95% interval for the mean over users."""
    if len(by_user) < 2:
        return None
    margin = stats.t.ppf(0.975, len(by_user) - 1) * stats.sem(by_user)
    return np.clip([by_user.mean() - margin, by_user.mean() + margin], lowest, 1).tolist()
