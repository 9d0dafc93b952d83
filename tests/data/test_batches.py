import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support import as_lists, histories_of

from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.nn.layout import Blocks

logs = st.lists(st.lists(st.integers(1, 9), max_size=25), min_size=1, max_size=6)


@settings(derandomize=True, deadline=None, database=None)
@given(logs, st.integers(1, 7), st.integers(1, 9), st.integers(1, 30))
def test_an_epoch_holds_each_prefix_once_with_its_window_and_edges(log, run, window, batch):
    histories, rng, seen = histories_of(*log), np.random.default_rng(0), []
    sizes = np.arange(len(histories.items)) - histories.offsets[histories.owners]
    users, sizes = histories.owners[sizes > 0], sizes[sizes > 0]
    for some in Runs.cut(users, run, rng).in_batches(batch, rng):
        rows = Prefixes.of(histories, users[some], sizes[some], window, run)
        assert np.bincount(rows.earlier).max() <= run
        blocks = Blocks.of(rows, tau=0)
        own_blocks = rows.tokens[blocks.tokens][blocks.slots // blocks.slot_rows.shape[1]]
        packed = np.take_along_axis(own_blocks, blocks.layout.from_start(np.arange(window)), 1)
        new_edges = as_lists(rows.new_edges)
        for n, end in enumerate(rows.ends):
            user = histories.owners[end]
            prefix = log[user][: end - histories.offsets[user]]
            seen.append((user, len(prefix)))
            assert rows.tokens[rows.starts[n] :][: rows.lengths[n]].tolist() == prefix[-window:]
            assert packed[n, : rows.lengths[n]].tolist() == prefix[-window:]
            edges = [item for new in new_edges[rows.earlier[n] : n + 1] for item in new]
            assert sorted(edges) == sorted(set(prefix))
            assert rows.degrees[n] == len(edges)
    assert sorted(seen) == [(u, n) for u, items in enumerate(log) for n in range(1, len(items))]
