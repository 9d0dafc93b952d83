"""Pre-split files whose rows are examples: a user, a list of items, and the item that follows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.split import SHOWN, TRAIN


def unroll(
    users: Sequence[str], lists: Sequence[Sequence[str]], items: Sequence[str], parts: Ints
) -> pd.DataFrame:
    """Return the examples as a log with the columns user, item, part and example.

    The training examples become the histories that they were cut from. Each held-out example
    keeps its own list, and `example` holds its number; for training rows it is -1.
    """
    examples = list(zip(users, map(tuple, lists), items, parts, strict=True))
    pieces = [
        (user, history, TRAIN, -1)
        for user, history in _histories([e[:3] for e in examples if e[3] == TRAIN])
    ]
    held_out = (example for example in examples if example[3] != TRAIN)
    for number, (user, shown, item, part) in enumerate(held_out):
        pieces += [(user, list(shown), SHOWN, number), (user, [item], part, number)]

    table = pd.DataFrame(pieces, columns=["user", "item", "part", "example"])
    log = table.loc[table.index.repeat(table.item.map(len))].reset_index(drop=True)
    return log.assign(item=np.array([*piece for piece in table.item], object))


def _histories(examples: list[tuple[str, tuple[str, ...], str]]) -> list[tuple[str, list[str]]]:
    """Join each example to a history that ends in its list, so that no target is counted twice.

    Files of sessions give each example an id of its own, and there the lists alone decide.
    """
    window = max((len(shown) for _, shown, _ in examples), default=0)
    ids_repeat = len({user for user, _, _ in examples}) < len(examples)
    histories: list[tuple[str, list[str]]] = []
    ending_in: defaultdict[tuple, list[list[str]]] = defaultdict(list)
    begun: Counter[str] = Counter()
    for user, shown, item in sorted(examples, key=lambda example: len(example[1])):
        owner = user if ids_repeat else None
        if ending_in[owner, shown]:
            history = ending_in[owner, shown].pop()
        else:
            history = list(shown)
            begun[user] += 1
            histories.append((user if begun[user] == 1 else f"{user}#{begun[user]}", history))
        history.append(item)
        ending_in[owner, tuple(history[-window:])].append(history)
    return histories
