"""A search for hyperparameters, on validation data only."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from recbole_wpgrec import parallel
from recbole_wpgrec.data.split import VALID
from recbole_wpgrec.errors import InputError, is_out_of_memory
from recbole_wpgrec.experiments.identity import COSMETIC_KEYS, REPORTING_KEYS, Identity
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.experiments.run import build, only_refits, select
from recbole_wpgrec.experiments.sources import own_classes
from recbole_wpgrec.experiments.space import (
    Space,
    changed,
    contains,
    format_choice,
    read_space,
    require_valid,
    suggest,
)
from recbole_wpgrec.experiments.study import JOURNAL, JournalLock, counts, open_study
from recbole_wpgrec.files import format_yaml, make_folder, write_csv, write_text
from recbole_wpgrec.folders import refuse_foreign
from recbole_wpgrec.host.assembly import (
    Files,
    configure,
    load_data,
    merge_settings,
    read_dataset,
    require_known_keys,
)
from recbole_wpgrec.host.keys import FROM_FILES
from recbole_wpgrec.host.registry import ModelClass
from recbole_wpgrec.host.stock import DATASET_KEYS, Config
from recbole_wpgrec.host.trackers import tracking
from recbole_wpgrec.host.training import Epoch
from recbole_wpgrec.runtime import logging_to_stderr, require_count, torch_threads

logger = logging.getLogger(__name__)

BEST, TRIALS = "best.yaml", "trials.csv"

# The data and the exam are left to the run that reads `best.yaml`, unless the search was told.
_UNPINNED_KEYS = {
    *COSMETIC_KEYS,
    *REPORTING_KEYS,
    *DATASET_KEYS,
    *("eval_args", "exclude_history", "repeatable", "metrics", "topk", "refit", "evaluate_test"),
}


def tune(
    model: str | ModelClass | None = None,
    dataset: str | None = None,
    *,
    out: str | Path,
    trials: int = 20,
    space: str | Path | dict[str, Any] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    config_files: Files = None,
    config_dict: dict[str, Any] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Search until `out` holds `trials` trials. Write `best.yaml` and return its content.

    A key that is given a value is not searched, except that your own `space` wins over
    `config_files`. The first trial takes the configured values, where the space has them. The same
    call continues an interrupted search, and several at once share it.
    """
    parallel.require_alone("tune")
    given = merge_settings(config_files, config_dict, settings)
    config = configure(model, dataset, given)
    fixed = given if space is None else merge_settings(None, config_dict, settings)
    whole = read_space(space, config)
    searched = {key: entry for key, entry in whole.items() if key not in fixed}
    if not searched:
        raise InputError("Nothing is left to search: the space is empty, or all its keys are set")
    name = model if isinstance(model, str) else given.get("model")
    with logging_to_stderr(), torch_threads(threads):
        if skipped := [key for key in whole if key in fixed]:
            logger.info("Not searched, as you set them: %s", ", ".join(skipped))
        require_known_keys(config)
        require_valid(searched, config)
        search = Search(config, searched, Identity.of(config), Path(out))
        return search.run(require_count("trials", trials), overwrite, name=name).best


class Found(NamedTuple):
    best: dict[str, Any]  # the content of `best.yaml`
    choice: dict[str, Any]  # of that, what was searched
    score: float
    trials: int


class Search:
    """The trials of one model on one dataset. None is handed the test targets."""

    def __init__(self, config: Config, space: Space, identity: Identity, folder: Path) -> None:
        if not (folder / JOURNAL).exists():
            refuse_foreign([folder / BEST, folder / TRIALS])
        self.config, self.space, self.identity, self.folder = config, space, identity, folder
        self.dataset = read_dataset(config)
        if VALID not in self.dataset.split.parts:
            raise InputError("A search needs a split with a validation part")

    def run(
        self,
        trials: int,
        overwrite: bool = False,
        *,
        name: str | None = None,
        winner: Path | None = None,
        say: Callable[[str], None] = lambda text: None,
    ) -> Found:
        """`winner` gets the best trial's last checkpoint; give it only if no other worker runs."""
        make_folder(self.folder)
        lock, maximize = JournalLock(self.folder), self.config["valid_metric_bigger"]
        study = open_study(lock, self.identity, self.space, maximize, overwrite)
        with lock:
            self._offer_first_guess(study, is_alone=winner is not None)
        while True:
            with lock:
                best = self._write(study, name or _model_name(self.config))
                if (done := sum(map(counts, study.trials))) >= trials:
                    break
                # Seeded by the trial's number, so no resumed search or other worker repeats a draw.
                seed = (self.config["seed"] + len(study.trials)) % 2**32
                study.sampler = optuna.samplers.TPESampler(seed=seed)
                trial = study.ask()
                choice = {key: suggest(trial, key, entry) for key, entry in self.space.items()}
            logger.info("Trial %d: %s", trial.number, format_choice(choice))
            outcome = self._try(study, trial, winner)
            logger.info("Trial %d: %s", trial.number, outcome)
            say(f"trial {done + 1} of {trials}: {outcome} ({format_choice(choice)})")
        if best is None:
            raise InputError(f"Every trial failed: {study.trials[-1].user_attrs.get('error')}")
        return Found(best, study.best_params, study.best_value, done)

    def _offer_first_guess(self, study: optuna.Study, is_alone: bool) -> None:
        """Offer it again if it was interrupted."""
        lost = (TrialState.FAIL, TrialState.RUNNING) if is_alone else (TrialState.FAIL,)
        if all(trial.state in lost and not counts(trial) for trial in study.trials):
            guess = {key: self.config[key] for key in self.space}
            study.enqueue_trial({k: v for k, v in guess.items() if contains(self.space[k], v)})

    def _try(self, study: optuna.Study, trial: optuna.Trial, winner: Path | None) -> str:
        try:
            score = self._score(study, trial, winner)
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
            return "pruned"
        except (ValueError, FloatingPointError, MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not is_out_of_memory(error):
                raise
            trial.set_user_attr("error", str(error))  # a bad combination, or a run that diverged
            study.tell(trial, state=TrialState.FAIL)
            return f"failed: {error}"
        except KeyboardInterrupt:
            study.tell(trial, state=TrialState.FAIL)
            raise
        study.tell(trial, score)
        return f"validation {self.config['valid_metric']} {score:.4f}"

    def _score(self, study: optuna.Study, trial: optuna.Trial, winner: Path | None) -> float:
        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        for twin in complete:  # a small space repeats itself
            if twin.params == trial.params and twin.value is not None:
                trial.set_user_attr("settings", twin.user_attrs.get("settings", {}))
                return twin.value
        config = changed(self.config, trial.params)
        metric = config["valid_metric"].lower()

        def report(epoch: Epoch) -> None:
            trackers.log_epoch(epoch)
            if epoch.valid:
                trial.report(epoch.valid[metric], epoch.number)
                if not epoch.stopped_by and trial.should_prune():
                    raise optuna.TrialPruned

        config["evaluate_test"] = False  # the loader would count the test targets that repeat
        train_data, valid_data, _ = load_data(config, dataset=self.dataset)
        progress = Progress(self.identity.with_settings(config).record)
        trainer = build(config, train_data, progress)
        with tracking(config, self.folder / f"trial-{trial.number}") as trackers:
            score = select(trainer, train_data, valid_data, progress, None, report)["valid"][metric]
        trial.set_user_attr("settings", _pinned(config))
        sign = 1 if config["valid_metric_bigger"] else -1
        is_best = not complete or sign * score > sign * study.best_value
        if winner and is_best and not only_refits(config):
            progress.save(winner, trainer)
        return score

    def _write(self, study: optuna.Study, name: str) -> dict[str, Any] | None:
        if study.trials and study.trials[0].state != TrialState.WAITING:
            columns = ("number", "state", "value", "params")
            write_csv(self.folder / TRIALS, study.trials_dataframe(columns))
        if not study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
            return None
        trial = study.best_trial
        given = _plain(self.config.variable_config_dict)
        chosen = {"model": name, "dataset": self.config.dataset} | trial.params
        others = given | trial.user_attrs.get("settings", {})
        others = {
            k: v for k, v in others.items() if k not in {*chosen, "evaluate_test", FROM_FILES}
        }
        text = f"# Trial {trial.number}, with a validation score of {trial.value:.4f}.\n"
        text += format_yaml(chosen)
        if others:
            text += f"\n# All else that it used.\n{format_yaml(others)}"
        write_text(self.folder / BEST, text)
        return chosen | others


def _pinned(config: Config) -> dict[str, Any]:
    used = config.resolved | config.chosen
    return _plain({key: value for key, value in used.items() if key not in _UNPINNED_KEYS})


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(settings, default=str))


def _model_name(config: Config) -> str:
    is_own = config.model_class in own_classes(config.model_class)
    return f"{config.model_class.__module__}:{config.model}" if is_own else config.model
