"""What a run reports: its identity, its lists and each user's figures."""

import hashlib
import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from recbole.config import Config

from recbole_wpgrec.data.atomic import fingerprint
from recbole_wpgrec.data.prepare import ensure_dataset
from recbole_wpgrec.evaluation.ranking import list_table
from recbole_wpgrec.host.configuration import class_source
from recbole_wpgrec.host.evaluation import Ranking

RESULT, TOPK, USERS, CHECKPOINT = "result.json", "test_topk.csv", "test_users.csv", "checkpoint.pt"
USER_FACTS = ("user_id", "history_length", "target_popularity")  # these follow from the split

_COSMETIC_KEYS = {"show_progress", "state", "data_path", "checkpoint_dir", "gpu_id", "use_gpu"}
_LIBRARIES = ("recbole-wpgrec", "recbole", "torch", "numpy", "scipy", "pandas", "pywavelets")


def data_fingerprint(config: Config) -> str:
    folder = Path(config["data_path"])
    ensure_dataset(folder)
    return fingerprint(folder)


def run_id(config: Config) -> str:
    """A digest of all that decides a run's figures: configuration, data and a user's model code."""
    settings = {key: value for key, value in config.resolved.items() if key not in _COSMETIC_KEYS}
    own_code = [
        class_source(ancestor)
        for ancestor in config.model_class.__mro__[:-2]
        if ancestor.__module__.partition(".")[0] not in ("recbole", "recbole_wpgrec")
    ]
    identity = [config.model, own_code, data_fingerprint(config), settings]
    return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def peak_memory_mb() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # its getrusage also counts the process that started this one
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 2**10
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # bytes on macOS


def _ids(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    dataset = ranking.loader.dataset
    users, items = (dataset.field2id_token[f] for f in (dataset.uid_field, dataset.iid_field))
    return users[ranking.loader.users].astype(object), items.astype(object)


def topk_table(ranking: Ranking) -> pd.DataFrame:
    return list_table(*_ids(ranking), ranking.items, ranking.scores)


def user_table(ranking: Ranking) -> pd.DataFrame:
    """Each user's figures, beside the history's length and the targets' mean training degree."""
    targets = ranking.loader.targets
    degrees = ranking.loader.dataset.catalogue.degrees[targets.items]
    popularity = np.bincount(targets.owners, degrees) / targets.lengths
    facts = _ids(ranking)[0], ranking.loader.histories.lengths, popularity
    return pd.DataFrame(dict(zip(USER_FACTS, facts, strict=True)) | ranking.metrics_by_user())
