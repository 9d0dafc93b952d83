"""The `wpgrec` command."""

import os
import sys
from pathlib import Path
from typing import Any

import recbole_wpgrec
from recbole_wpgrec import parallel
from recbole_wpgrec.cli.flags import join_values, parse_settings
from recbole_wpgrec.cli.parser import SWITCHES, build_parser
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import atomic, format_csv
from recbole_wpgrec.host.training import format_metrics
from recbole_wpgrec.runtime import logging_to_stderr
from recbole_wpgrec.serving.saved import MODEL_FILE


def main(argv: list[str] | None = None) -> int:
    """Return the exit status: 0 done, 1 failed, 2 bad input or configuration."""
    arguments = join_values(sys.argv[1:] if argv is None else argv, SWITCHES)
    namespace, others = build_parser().parse_known_args(arguments)
    options = vars(namespace)
    name = options.pop("command")
    try:
        settings = parse_settings(others)
        if settings and name in ("prepare", "recommend", "explain"):
            raise InputError(f"{name} has no flag --{next(iter(settings))}")
        with logging_to_stderr():
            return _COMMANDS[name](options, settings)
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except MemoryError as error:
        print(f"wpgrec: out of memory. {error}", file=sys.stderr)
        return 1
    except (InputError, FloatingPointError, OSError) as error:
        print(f"wpgrec: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("wpgrec: interrupted", file=sys.stderr)
        return 130


def _prepare(options: dict[str, Any], settings: dict[str, Any]) -> int:
    print(recbole_wpgrec.prepare(**options))
    return 0


def _run(options: dict[str, Any], settings: dict[str, Any]) -> int:
    result = recbole_wpgrec.run(**options, config_dict=settings)
    part = "test" if result["test"] else "valid"
    if parallel.is_first():
        print(f"{result['model']} on {result['dataset']}, {part}: {format_metrics(result[part])}")
    return 0


def _compare(options: dict[str, Any], settings: dict[str, Any]) -> int:
    results = recbole_wpgrec.compare(**options, config_dict=settings)
    print(Path(options["out"], "table.md").read_text("utf-8"), end="")
    return 1 if results.attrs["failures"] else 0


def _tune(options: dict[str, Any], settings: dict[str, Any]) -> int:
    recbole_wpgrec.tune(**options, config_dict=settings)
    print(Path(options["out"], "best.yaml").read_text("utf-8"), end="")
    return 0


def _fit(options: dict[str, Any], settings: dict[str, Any]) -> int:
    recommender = recbole_wpgrec.Recommender.fit(**options, config_dict=settings)
    print("Accuracy on each user's last item, while it was held out:")
    print(recommender.held_out.to_string(float_format="%.4f"))
    return 0


def _recommend(options: dict[str, Any], settings: dict[str, Any]) -> int:
    _protect_inputs(options)
    recommender = recbole_wpgrec.Recommender.load(options.pop("model"))
    out = options.pop("out", None)
    chunks = (
        format_csv(table, header=not n) for n, table in enumerate(recommender.batches(**options))
    )
    if out is None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.flush()
    else:
        with atomic(Path(out)) as scratch, scratch.open("wb") as file:
            file.writelines(chunks)
    return 0


def _explain(options: dict[str, Any], settings: dict[str, Any]) -> int:
    _protect_inputs(options)
    recbole_wpgrec.explain(**options)
    print(options["out"])
    return 0


def _protect_inputs(options: dict[str, Any]) -> None:
    given = (options[key] for key in ("histories", "titles", "items") if key in options)
    inputs = {Path(path).resolve() for path in (*given, Path(options["model"], MODEL_FILE))}
    if "out" in options and Path(options["out"]).resolve() in inputs:
        raise InputError(f"--out={options['out']} is one of this command's inputs")


_COMMANDS = {
    "prepare": _prepare,
    "run": _run,
    "compare": _compare,
    "tune": _tune,
    "fit": _fit,
    "recommend": _recommend,
    "explain": _explain,
}
