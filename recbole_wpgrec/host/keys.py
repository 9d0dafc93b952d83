"""Which keys a configuration may hold. A key has its effect, or it is named.

A key without effect is refused. Published files hold many that RecBole passes over, so a key from a
file is only named in the log, unless it may be a typo.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.utils import ModelType

from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.files import read_yaml
from recbole_wpgrec.host.defaults import declared_keys
from recbole_wpgrec.host.registry import is_closed_form, is_ours, is_stock, our_ancestors
from recbole_wpgrec.host.stock import STOCK_PROPERTIES, dataset_class

FROM_FILES = "keys_from_files"  # lists the keys of merged settings that a file gave

_TYPO = 0.85  # the similarity to a known key from which an unknown one is taken for a typo

# Keys that RecBole reads, though no property file has them: always, for a class, for a transform.
_UNLISTED = {"model", "dataset", "encoding", "tail_ratio"}
_UNLISTED_BY_CLASS = {
    "DiffRec": {"norm"},
    "FEARec": {"contrast", "sim", "tau", "use_filter"},
    "HRM": {"reg_weight"},
    "KnowledgeRecommender": {"train_rec_step", "train_kg_step"},
}
_UNLISTED_BY_TRANSFORM = {
    "crop_itemseq": {"eta"},
    "mask_itemseq": {"mask_ratio", "ft_ratio"},
    "reorder_itemseq": {"beta"},
}


def _each(keys_by_text: dict[str, str]) -> dict[str, str]:
    return {key: text for text, keys in keys_by_text.items() for key in keys.split()}


# Keys of RecBole's earlier versions, by their successors. RecBole 1.2 passes over them too.
_RETIRED = _each(
    {
        "train_neg_sample_args": "neg_sampling training_neg_sample_num "
        "training_neg_sample_distribution",
        "eval_args": "eval_setting group_by_user split_ratio leave_one_num real_time_process",
        "user_inter_num_interval": "min_user_inter_num max_user_inter_num",
        "item_inter_num_interval": "min_item_inter_num max_item_inter_num",
        "val_interval": "lowest_val highest_val equal_val not_equal_val",
        "alias_of_item_id": "fields_in_same_space",
    }
)
_IDLE = _each(
    {
        "use_gpu and gpu_id choose the device": "device",
        "files are named by the flag --config_files": "config_file config_files",
        "the protocol reads the data anew, as a cache would go stale": "save_dataset "
        "dataset_save_path save_dataloaders dataloaders_save_path",
        "several processes are started by torchrun": "local_rank nproc world_size ip port offset",
        "the loss is recorded unrounded": "loss_decimal_place",
        "it follows from valid_metric": "valid_metric_bigger",
    }
)
_KNOWLEDGE = (
    "HEAD_ENTITY_ID_FIELD TAIL_ENTITY_ID_FIELD RELATION_ID_FIELD ENTITY_ID_FIELD kg_reverse_r "
    "entity_kg_num_interval relation_kg_num_interval alias_of_entity_id alias_of_relation_id"
)


class UnknownKeyError(InputError):
    """The model lacks these `keys`, or they would have no effect on it."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__(" ".join(problems.values()))
        self.keys = list(problems)

    def __reduce__(self) -> tuple:
        return InputError, self.args


class Values(dict[str, Any]):
    """A configuration's values, which note the keys that are asked for."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)

    def __reduce__(self) -> tuple:
        return dict, (dict(self),)  # a checkpoint holds a plain dictionary


def known_keys(config: Config) -> set[str]:
    """The keys that have a default or a declaration, and the few that RecBole reads without."""
    known = {*config.internal_config_dict, *declared_keys(config.model_class), *_UNLISTED}
    for ancestor in config.model_class.__mro__:
        known |= _UNLISTED_BY_CLASS.get(ancestor.__name__, set())
    transform = (config.internal_config_dict | config.external_config_dict)["transform"]
    return (known | _UNLISTED_BY_TRANSFORM.get(str(transform), set())) - {"MODEL_TYPE"}


def _is_users(model: type) -> bool:
    return not (is_ours(model) or is_stock(model))


def _idle_keys(config: Config, is_command: bool) -> dict[str, str]:
    """RecBole's keys and ours that do nothing here, each with the reason."""
    model, idle = config.model_class, dict(_IDLE)
    ours = [ancestor.__name__ for ancestor in our_ancestors(model)]
    if is_command:
        idle["checkpoint_dir"] = "--out names the folder of a run"
    if ("WPGRecPlus" not in ours and not _is_users(model)) or ours == ["WPGRec"]:
        idle["use_item_features"] = "only WPGRecPlus reads it"
    if "WPGRec" in ours and is_ours(model):  # a subclass may read them
        idle["transform"] = "its loss reads the histories as they are"
        idle |= _each({"softmax_precision sets its precision": "enable_amp enable_scaler"})
    if is_ours(model):
        idle["require_pow"] = "its loss has no such term"
    reads_graph = issubclass(dataset_class(config), KnowledgeBasedDataset)
    if not (reads_graph or _is_users(model)):
        idle |= _each({"it reads no knowledge graph": _KNOWLEDGE})
    return idle


def _spare_keys(config: Config, is_command: bool) -> dict[str, str]:
    """Keys that one command may give to all its models, though this one has no use for them."""
    model = config.model_class
    spare: dict[str, str] = {}
    if _is_users(model):
        return spare
    if is_closed_form(model):
        steps = "epochs stopping_step learner learning_rate weight_decay clip_grad_norm"
        spare |= _each({"it takes no gradient steps": steps})
    if is_closed_form(model) or model.type != ModelType.SEQUENTIAL:
        spare["MAX_ITEM_LIST_LENGTH"] = "it reads no window of a history"
    if is_command and "WPGRec" in (ancestor.__name__ for ancestor in our_ancestors(model)):
        spare["worker"] = "its trainer makes the batches itself"
    return spare


def sort_keys(config: Config, is_command: bool) -> set[str]:
    """Refuse bad keys, all at once. Return those that are passed over, with a note for the log.

    A user's model may read any key. Those that nothing declares wait in `config.undeclared`.
    """
    model, known = config.model_class, known_keys(config)
    idle = _idle_keys(config, is_command)
    # RecBole's entry points also take in the flags of pytest or a notebook, which are left out.
    given = config.file_config_dict | config.variable_config_dict
    problems: dict[str, str] = {}
    passed: dict[str, str] = {}
    for key, value in given.items():
        if key in idle and value not in (None, config.internal_config_dict.get(key)):
            verdict = "has no effect on" if key in known else "is not a configuration key of"
            text = f"{key} {verdict} {config.model}: {idle[key]}."
            is_refused = is_command and key not in config.keys_from_files
            (problems if is_refused else passed)[key] = text
        elif key in known or key in idle or key == FROM_FILES:
            continue
        elif key in _RETIRED:
            passed[key] = f"{key} has no effect: RecBole has replaced it with {_RETIRED[key]}."
        elif not is_command and not our_ancestors(model):
            continue  # RecBole takes any key, and the caller's script may read it
        elif _is_users(model):
            config.undeclared.append(key)
        elif is_stock(model) and key in config.keys_from_files and not _is_typo(key, known):
            passed[key] = f"{key} has no effect on {config.model}, which has no such key."
        else:
            problems[key] = _unknown(key, config.model, known)
    if problems:
        raise UnknownKeyError(problems)
    config.notes += passed.values()
    config.notes += [
        f"{key} has no effect on {config.model}: {reason}."
        for key, reason in _spare_keys(config, is_command).items()
        if given.get(key) not in (None, config.internal_config_dict.get(key))
    ]
    return set(passed)


def unread_keys(config: Config) -> list[str]:
    """The undeclared keys that the model has not asked for so far."""
    return [key for key in config.undeclared if key not in config.final_config_dict.asked]


def settle_unread_keys(config: Config) -> list[str]:
    """Refuse the keys that the model never asked for. Return a note on each that is passed over."""
    unread, known = unread_keys(config), known_keys(config) | config.final_config_dict.asked
    problems = {
        key: _unknown(key, config.model, known)
        for key in unread
        if key not in config.keys_from_files or _is_typo(key, known)
    }
    if problems:
        last = [*problems][-1]
        problems[last] += " A key that is read only at times belongs in the class's `defaults`."
        raise UnknownKeyError(problems)
    config.undeclared = []
    return [f"{key} may have no effect: {config.model} has not read it." for key in unread]


def _is_typo(key: str, known: Iterable[str]) -> bool:
    close = get_close_matches(str(key).lower(), [name.lower() for name in known], cutoff=_TYPO)
    return bool(close) and key not in _stock_model_keys()


def _unknown(key: str, model: str, known: Iterable[str]) -> str:
    return f"{key} is not a configuration key of {model}.{suggestion(key, known)}"


@cache
def _stock_model_keys() -> set[str]:
    return {*read_yaml(file) for file in (STOCK_PROPERTIES / "model").glob("*.yaml")}
