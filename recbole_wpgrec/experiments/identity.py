"""What decides a run's figures: its model, a user's own code, the data and the settings."""

import hashlib
import json
import shlex
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import Any, Self

from recbole_wpgrec.data.atomic import fingerprint
from recbole_wpgrec.data.prepare import ensure_dataset
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.sources import own_classes, own_code, source_of
from recbole_wpgrec.files import read_yaml
from recbole_wpgrec.folders import Record
from recbole_wpgrec.host.defaults import defaults_for_stored
from recbole_wpgrec.host.stock import DATASET_KEYS, STOCK_PROPERTIES, Config

# These say where and how visibly a run happens.
COSMETIC_KEYS = {"show_progress", "state", "data_path", "checkpoint_dir", "gpu_id", "use_gpu"}
# So do these, but digests have always held them: a stored run's own values stand in for ours.
REPORTING_KEYS = {"log_wandb", "wandb_project", "log_tensorboard", "worker"}

# The keys of version 0.1's property files. Its checkpoints and searches stored only a digest.
_FIRST_KEYS = {
    "protocol/default": """
        exact_protocol eval_args exclude_history metrics topk metric_decimal_place valid_metric
        stopping_step time_limit evaluate_test seed normalize_all""",
    "model/WPGRec": """
        embedding_size wavelet wavelet_depth boundary_tokens attention_size chebyshev_order
        graph_layers gate_reg_weight use_wavelet use_graph use_gate use_attention use_boundary
        learner learning_rate weight_decay train_batch_size train_neg_sample_args loss_type
        dropout_prob user_dropout_prob weight_average prefixes_per_run graph_folds
        graph_refresh_steps softmax_precision decay_share embedding_decay raw_items
        attention_query recency_bias band_gains whole_history feed_forward_ratio mask_history
        label_smoothing softmax_samples lag_neighbours""",
    "model/WPGRecPlus": """
        MAX_ITEM_LIST_LENGTH epochs""",
    "model/BSARec": """
        hidden_size inner_size n_layers n_heads alpha c hidden_dropout_prob attn_dropout_prob
        train_batch_size train_neg_sample_args loss_type""",
}
# Its defaults that have changed since.
_FIRST_DEFAULTS = {
    "model/WPGRecPlus": {"attention_query": True, "whole_history": True, "label_smoothing": "auto"}
}

# RecBole 1.2.1 has keys for what 1.2.0 always does.
_HOST_KEYS: dict[str, dict[str, Any]] = {
    "ItemKNN": {"knn_method": "item"},
    "SimpleX": {"dropout_prob": 0.1},
}
# The two bundle one ml-100k, with other line ends. These are its fingerprints.
_BUNDLED = (
    "b23ebf325e3ab23dac48314ecb280e467baf7d4a0c7ab29640a0d71433a69910",
    "0014e6179fd43452081234ed52c52c0105a26cb287eee17847b225b793e4d267",
)


@dataclass(frozen=True)
class Identity:
    """A stored run is this one if it had the same value for each key that existed at the time.

    A key that a later version adds makes no difference, as long as it has the value in `defaults`,
    which leaves the model as it was.
    """

    model: str
    fingerprint: str
    settings: dict[str, Any]
    defaults: dict[str, Any]
    code: list[str]
    first_code: list[str | None]  # as version 0.1 took it: the classes alone
    later_keys: set[str]  # than version 0.1
    automatic_keys: set[str]  # whose default is `auto`, or was
    first_defaults: dict[str, Any]  # of the keys that are left at a default which has changed

    @classmethod
    def of(cls, config: Config, data_fingerprint: str | None = None) -> Self:
        """Without `data_fingerprint`, that of the dataset's files is taken."""
        if data_fingerprint is None:
            if not config["benchmark_filename"]:
                ensure_dataset(Path(config["data_path"]))
            data_fingerprint = fingerprint(Path(config["data_path"]))
        stock, ours = (
            read_yaml(STOCK_PROPERTIES / "overall.yaml"),
            defaults_for_stored(config.model_class),
        )
        files = ["protocol/default", *(f"model/{c.__name__}" for c in config.model_class.__mro__)]
        first_keys = {*_FIRST_KEYS.get(file, "").split() for file in files}
        changed = {**_FIRST_DEFAULTS.get(file, {}) for file in files}
        current = config.internal_config_dict
        return cls(
            config.model,
            data_fingerprint,
            _decisive(config.resolved),
            _decisive(config.internal_config_dict | ours | stock),
            own_code(config.model_class),
            [source_of(ancestor) for ancestor in own_classes(config.model_class)],
            ours.keys() - first_keys - stock.keys() - DATASET_KEYS,
            {key for key, value in (current | changed).items() if value == "auto"},
            {key: value for key, value in changed.items() if config.resolved[key] == current[key]},
        )

    def with_settings(self, config: Config) -> Self:
        """For another configuration of the same model, on the same data."""
        return replace(self, settings=_decisive(config.resolved))

    @property
    def run_id(self) -> str:
        return self._digest(self.code, self.fingerprint, self.settings)

    @property
    def _fingerprints(self) -> tuple[str, ...]:
        return _BUNDLED if self.fingerprint in _BUNDLED else (self.fingerprint,)

    @property
    def record(self) -> Record:
        """What to store. A `result.json` has the same keys."""
        return {"run_id": self.run_id, "fingerprint": self.fingerprint, "config": self.settings}

    def matches(self, stored: Record) -> bool:
        then = _decisive(stored.get("config", {}))
        added = self.settings.keys() - then.keys() if then else self.later_keys
        untouched = {key for key in added if self.settings.get(key) == self.defaults.get(key)}
        untouched |= added & REPORTING_KEYS
        settings = {key: value for key, value in self.settings.items() if key not in untouched}
        settings |= {key: then[key] for key in REPORTING_KEYS & then.keys()}
        return self._had(stored, settings)

    def require(self, stored: Record, path: Path) -> None:
        if not self.matches(stored):
            raise InputError(
                f"{path} comes from another configuration or other data{self.difference(stored)}. "
                "Resume with the flags that started it, or start again with --overwrite"
            )

    def difference(self, stored: Record) -> str:
        """A remark in brackets on why `stored` does not match, if that can be told."""
        if stored.get("fingerprint", self.fingerprint) not in self._fingerprints:
            return " (the data has changed)"
        if stored.get("model", self.model) != self.model:
            return f" (the model was {stored['model']})"
        if (then := self._settings_of(stored)) is None:
            return " (the model or its code has changed)" if "config" in stored else ""
        flags = [
            f"--{key}={shlex.quote(value if isinstance(value, str) else json.dumps(value))}"
            for key in then | self.settings
            if (value := then.get(key, self.defaults.get(key))) != self.settings.get(key)
        ]
        return f" (it ran with {' '.join(flags)})"

    def _settings_of(self, stored: Record) -> dict[str, Any] | None:
        """A result holds the values that `auto` chose. The digest tells which those were."""
        automatic = [key for key, value in self.settings.items() if value == "auto"]
        guess = self.settings | {key: self.defaults.get(key) for key in automatic}
        guess = {key: value for key, value in guess.items() if key not in self.later_keys}
        then = _decisive(stored.get("config", guess | self.first_defaults))
        automatic = [key for key in {*automatic, *self.automatic_keys} if key in then]
        for count in range(len(automatic), -1, -1):
            for keys in combinations(automatic, count):
                if self._had(stored, settings := then | dict.fromkeys(keys, "auto")):
                    return settings
        return None

    def _had(self, stored: Record, settings: dict[str, Any]) -> bool:
        spellings = [settings]
        if self.model in _HOST_KEYS:
            spellings.append(_HOST_KEYS[self.model] | settings)
        ways = product((self.code, self.first_code), self._fingerprints, spellings)
        return any(stored.get("run_id") == self._digest(*way) for way in ways)

    def _digest(self, code: list, data: str, settings: dict[str, Any]) -> str:
        text = json.dumps([self.model, code, data, settings], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def _decisive(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as they come back from JSON, without the cosmetic ones."""
    kept = {key: value for key, value in settings.items() if key not in COSMETIC_KEYS}
    return json.loads(json.dumps(kept, default=str))
