"""RecTools' SASRec under the clock, through `rectools_worker.py` in its own environment."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Bench, Curve
from benchmarks.ours import SINGLE_USERS, config_of
from recbole_wpgrec.host.assembly import load_data
from recbole_wpgrec.host.evaluation import Ranking
from recbole_wpgrec.host.loaders import RankingLoader


@contextmanager
def _worker(bench: Bench, loader: RankingLoader, *task: object) -> Iterator[Iterator[dict]]:
    """Yield its answers. It starts on the next one only when asked, so the two never compete."""
    with TemporaryDirectory() as folder:
        log = Path(folder, "log.npz")
        np.savez(log, user_id=loader.histories.owners, item_id=loader.histories.items)
        script = Path(__file__).with_name("rectools_worker.py")
        command = map(str, (bench.rectools, script, log, bench.threads, bench.window, *task))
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


def curve(bench: Bench) -> Curve:
    """To the early stop or the time limit, with its lists judged by our metrics."""
    config = config_of(bench, "SASRec")
    loader, points = load_data(config).valid, []
    with _worker(bench, loader, "curve", 60 * bench.minutes) as answers:
        for answer in answers:
            lists = np.array(answer["lists"])
            ndcg = Ranking(loader, lists, np.zeros(lists.shape)).metrics()["ndcg@10"]
            points.append((answer["seconds"], ndcg))
            best = np.argmax([ndcg for _, ndcg in points])
            if len(points) - best > config["stopping_step"]:
                break
    return points


def single(bench: Bench) -> float:
    """The median seconds of `recommend` for one user."""
    loader = load_data(config_of(bench, "SASRec")).valid
    with _worker(bench, loader, "single", SINGLE_USERS) as answers:
        return next(answers)["seconds"]
