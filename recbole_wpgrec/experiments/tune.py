"""A search for hyperparameters, on validation data only."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from recbole.config import Config

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.outputs import run_id
from recbole_wpgrec.experiments.run import execute
from recbole_wpgrec.experiments.space import Space, contains, extremes, read_space, suggest
from recbole_wpgrec.files import format_yaml, make_folder, write_csv, write_text
from recbole_wpgrec.host.assembly import Files, configure, load_data, merge_settings
from recbole_wpgrec.host.registry import ModelClass
from recbole_wpgrec.host.training import Epoch
from recbole_wpgrec.runtime import logging_to_stderr, require_count, torch_threads

logger = logging.getLogger(__name__)

_SETTLED = (TrialState.COMPLETE, TrialState.PRUNED)


def tune(
    model: str | ModelClass | None = None,
    dataset: str | None = None,
    *,
    out: str | Path,
    trials: int = 20,
    space: str | Path | dict[str, Any] | None = None,
    threads: int | None = None,
    config_files: Files = None,
    config_dict: dict[str, Any] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Search until `out` holds `trials` trials. Write `best.yaml` and return its content.

    A key that is given a value is not searched. The first trial takes the model's own defaults,
    where the space has them. The same call continues an interrupted search, and several
    at once share it.
    """
    parallel.require_alone("tune")
    fixed = merge_settings(config_files, config_dict, settings)
    config = configure(model, dataset, fixed)
    searched = {k: v for k, v in read_space(space, config).items() if k not in fixed}
    if not searched:
        raise InputError("Nothing is left to search: the space is empty, or all its keys are set")
    require_count("trials", trials)

    def configure_trial(choice: dict[str, Any]) -> Config:
        return configure(model, dataset, fixed | choice | {"evaluate_test": False})

    for key, entry in searched.items():
        for value in extremes(entry):
            configure_trial({key: value})

    folder = Path(out)
    name = model if isinstance(model, str) else fixed.get("model", _model_name(config))
    header = fixed | {"model": name, "dataset": config.dataset}
    with logging_to_stderr(), torch_threads(threads):
        load_data(config)  # a bad dataset stops here, and not in every trial
        make_folder(folder)
        turn = FileLock(folder / ".study.lock")  # among the workers that share the folder
        with turn:
            study = _open_study(folder, config, searched)
        while True:
            with turn:
                best = _write(folder, study, header)
                if _counted(study) >= trials:
                    break
                # Seeded by the trial's number, so no resumed search or other worker repeats a draw.
                seed = (config["seed"] + len(study.trials)) % 2**32
                study.sampler = optuna.samplers.TPESampler(seed=seed)
                trial = study.ask()
                choice = {key: suggest(trial, key, entry) for key, entry in searched.items()}
            logger.info("Trial %d: %s", trial.number, choice)
            _run_trial(study, trial, configure_trial)
    if best is None:
        raise InputError(f"Every trial failed: {study.trials[-1].user_attrs.get('error')}")
    return best


def _model_name(config: Config) -> str:
    module = config.model_class.__module__
    is_registered = module.partition(".")[0] in ("recbole", "recbole_wpgrec")
    return config.model if is_registered else f"{module}:{config.model}"


def _open_study(folder: Path, config: Config, space: Space) -> optuna.Study:
    identity = {"run_id": run_id(config), "space": json.dumps(space, sort_keys=True, default=str)}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(folder / "study.journal"))),
        study_name="tune",
        direction="maximize" if config["valid_metric_bigger"] else "minimize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
        load_if_exists=True,
    )
    if not study.trials:
        study.set_user_attr("identity", identity)
        study.enqueue_trial(
            {k: config[k] for k, entry in space.items() if contains(entry, config[k])}
        )
    elif study.user_attrs.get("identity") != identity:
        raise InputError(f"{folder} holds a search with other settings or data; use another --out")
    return study


def _counted(study: optuna.Study) -> int:
    """A trial that was interrupted does not count; one that failed by itself does."""
    return sum(trial.state in _SETTLED or "error" in trial.user_attrs for trial in study.trials)


def _run_trial(
    study: optuna.Study, trial: optuna.Trial, configure_trial: Callable[[dict[str, Any]], Config]
) -> None:
    try:
        config = configure_trial(trial.params)
        metric = config["valid_metric"].lower()

        def report(epoch: Epoch) -> None:
            if epoch.valid:
                trial.report(epoch.valid[metric], epoch.number)
                if not epoch.stopped_by and trial.should_prune():
                    raise optuna.TrialPruned

        study.tell(trial, execute(config, on_epoch=report)["valid"][metric])
    except optuna.TrialPruned:
        logger.info("Trial %d was pruned", trial.number)
        study.tell(trial, state=TrialState.PRUNED)
    except (ValueError, FloatingPointError) as error:  # a bad combination, or a run that diverged
        logger.warning("Trial %d failed: %s", trial.number, error)
        trial.set_user_attr("error", str(error))
        study.tell(trial, state=TrialState.FAIL)
    except KeyboardInterrupt:
        study.tell(trial, state=TrialState.FAIL)
        raise


def _write(folder: Path, study: optuna.Study, header: dict[str, Any]) -> dict[str, Any] | None:
    columns = ("number", "state", "value", "params")
    write_csv(folder / "trials.csv", study.trials_dataframe(columns))
    if not study.get_trials(states=[TrialState.COMPLETE]):
        return None
    best = json.loads(json.dumps(header | study.best_params, default=str))
    best.pop("evaluate_test", None)
    comment = (
        f"# Trial {study.best_trial.number}, with a validation score of {study.best_value:.4f}.\n"
    )
    write_text(folder / "best.yaml", comment + format_yaml(best))
    return best
