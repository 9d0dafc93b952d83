"""The `wpgrec` command."""

import sys
from pathlib import Path
from typing import Any

import recbole_wpgrec
from recbole_wpgrec.cli.flags import join_values, parse_settings
from recbole_wpgrec.cli.parser import SWITCHES, build_parser
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.training import format_metrics
from recbole_wpgrec.runtime import logging_to_stderr


def main(argv: list[str] | None = None) -> int:
    """Return the exit status: 0 done, 1 failed, 2 bad input or configuration."""
    arguments = join_values(sys.argv[1:] if argv is None else argv, SWITCHES)
    namespace, others = build_parser().parse_known_args(arguments)
    options = vars(namespace)
    command = _COMMANDS[options.pop("command")]
    try:
        with logging_to_stderr():
            return command(options, parse_settings(others))
    except (InputError, FloatingPointError, OSError) as error:
        print(f"wpgrec: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("wpgrec: interrupted", file=sys.stderr)
        return 130


def _prepare(options: dict[str, Any], settings: dict[str, Any]) -> int:
    if settings:
        raise InputError(f"prepare has no flag --{next(iter(settings))}")
    print(recbole_wpgrec.prepare(**options))
    return 0


def _run(options: dict[str, Any], settings: dict[str, Any]) -> int:
    result = recbole_wpgrec.run(**options, config_dict=settings)
    part = "test" if result["test"] else "valid"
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


_COMMANDS = {"prepare": _prepare, "run": _run, "compare": _compare, "tune": _tune}
