"""RecTools' SASRec under the clock, through `rectools_worker.py` in its own environment."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Bench, Curve, best_of
from benchmarks.ours import SINGLE_USERS, config_of
from recbole_wpgrec.host.assembly import load_data
from recbole_wpgrec.host.evaluation import Ranking
from recbole_wpgrec.host.loaders import RankingLoader

_SAME_SETTINGS = {
    "n_factors": "hidden_size",
    "n_blocks": "n_layers",
    "n_heads": "n_heads",
    "dropout_rate": "hidden_dropout_prob",
    "session_max_len": "MAX_ITEM_LIST_LENGTH",
}
_TRIALS = [{"lr": lr, "batch_size": size} for lr, size in ((1e-3, 32), (3e-3, 128), (1e-2, 128))]
_PATIENCE = 20  # epochs; it begins on a long plateau


@contextmanager
def _worker(
    bench: Bench, loader: RankingLoader, settings: dict, *task: object
) -> Iterator[Iterator[dict]]:
    """Yield its answers. It starts on the next one only when asked, so the two never compete."""
    with TemporaryDirectory() as folder:
        log = Path(folder, "log.npz")
        np.savez(log, user_id=loader.histories.owners, item_id=loader.histories.items)
        script = Path(__file__).with_name("rectools_worker.py")
        command = map(
            str, (bench.rectools, script, log, bench.threads, json.dumps(settings), *task)
        )
        pipe = subprocess.PIPE
        with subprocess.Popen([*command], stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:

            def answers() -> Iterator[dict]:
                for line in process.stdout:
                    yield json.loads(line)
                    process.stdin.write("\n")

            try:
                yield answers()
            finally:
                process.kill()


def tuned_curve(bench: Bench) -> tuple[Curve, bool]:
    """The best of a few trials in our tuned SASRec's shape, and whether it stopped by itself."""
    config = config_of(bench, "SASRec", **bench.tuned_settings("SASRec"))
    shape = {theirs: config[ours] for theirs, ours in _SAME_SETTINGS.items()}
    loader = load_data(config).valid
    curves = [_curve(bench, loader, shape | trial) for trial in _TRIALS]
    return max(curves, key=lambda found: best_of(found[0])[1])


def _curve(bench: Bench, loader: RankingLoader, settings: dict) -> tuple[Curve, bool]:
    """To the early stop or the time limit, with its lists judged by our metrics."""
    points = []
    with _worker(bench, loader, settings, "curve", 60 * bench.minutes) as answers:
        for answer in answers:
            lists = np.array(answer["lists"])
            ndcg = Ranking(loader, lists, np.zeros(lists.shape)).metrics()["ndcg@10"]
            points.append((answer["seconds"], ndcg))
            if len(points) - points.index(best_of(points)) > _PATIENCE:
                return points, True
    return points, False


def single(bench: Bench) -> float:
    """The median seconds of `recommend` for one user."""
    loader = load_data(config_of(bench, "SASRec")).valid
    settings = {"n_factors": 64, "session_max_len": bench.window}
    with _worker(bench, loader, settings, "single", SINGLE_USERS) as answers:
        return next(answers)["seconds"]
