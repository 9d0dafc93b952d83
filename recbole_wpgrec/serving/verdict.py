"""What `fit` says of its model: how it was judged, and whether it beats the simple rules."""

from datetime import UTC, datetime
from textwrap import fill
from typing import Any

import pandas as pd

METRIC = "ndcg@10"


def describe(held_out: pd.DataFrame, verdict: dict[str, Any]) -> str:
    """`held_out` has the model's row first. A model of format 1 has no `verdict`."""
    if held_out.empty:
        return "This model was not measured by fit; its run's result.json has its figures."
    table = held_out.drop(columns=held_out.filter(regex="_recall@20")).to_string(
        float_format="%.4f"
    )
    if not verdict:
        return f"Accuracy on each user's last item, while it was held out:\n{table}"
    paragraphs = [_question(verdict), _answer(held_out, verdict)]
    question, answer = (fill(paragraph, 100) for paragraph in paragraphs)
    return f"{question}\n{table}\n{answer}"


def _question(verdict: dict[str, Any]) -> str:
    if verdict["cut"] is None:
        return (
            f"Accuracy on the last item of {verdict['users']:,} users, while it was held out. "
            "Other users' later rows trained, so this is no forecast of the weeks to come:"
        )
    cut = datetime.fromtimestamp(verdict["cut"], UTC)
    return (
        f"Accuracy forward in time, after training on the rows before {cut:%Y-%m-%d %H:%M} UTC: "
        f"{verdict['visits']:,} later visits of {verdict['users']:,} users, each predicted from "
        f"the user's earlier ones. {verdict['unlistable_share']:.1%} of their items had not "
        "occurred before that time:"
    )


def _answer(held_out: pd.DataFrame, verdict: dict[str, Any]) -> str:
    model, rule = held_out.index[0], verdict["best_rule"]
    figure = f"{model} has an NDCG@10 of {held_out.at[model, METRIC]:.3f}"
    if verdict["interval"] is None:
        return f"{figure}. With so few users, it cannot be called better than the simple rules."
    figure += " (95% interval {:.3f} to {:.3f})".format(*verdict["interval"])
    low, high = verdict["lead_interval"]
    lead = f"{verdict['lead']:+.3f} ({low:+.3f} to {high:+.3f})"
    if low > 0:
        return f"{figure}. It beats the best simple rule, {rule}, by {lead}."
    if high < 0:
        return f"{figure}. It is no better than the simple rule {rule}, but worse: {lead}."
    return f"{figure}. It is no better than the simple rule {rule}: the difference is {lead}."
