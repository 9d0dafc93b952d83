"""The `wpgrec` command.

Each command is a module of this package. Its docstring is its line in `--help`, `add_flags(parser)`
declares its flags, and `main(**flags)` does the work and may return an exit status. A module
imports torch, pandas, RecBole and DuckDB only lazily, so that `--help` answers at once.
"""

import atexit
import gc
import sys
from argparse import SUPPRESS, ArgumentParser
from importlib import import_module
from importlib.metadata import version
from typing import Any

from recbole_wpgrec.cli.flags import join_values, parse_settings
from recbole_wpgrec.cli.training import models_and_keys
from recbole_wpgrec.errors import InputError, is_out_of_memory
lazy from recbole_wpgrec import runtime

COMMANDS = ("prepare", "run", "tune", "compare", "fit", "recommend", "similar", "explain")


def main(argv: list[str] | None = None) -> int:
    """Return the exit status: 0 done, 1 failed, 2 bad input or configuration."""
    atexit.register(_leave_quickly)
    try:
        return _call(_parse(sys.argv[1:] if argv is None else argv))
    except InputError as error:
        message, status = str(error), 2
    except (FloatingPointError, OSError) as error:
        message, status = str(error), 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        message, status = f"out of memory. {error}", 1
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    print(f"wpgrec: {message}", file=sys.stderr)
    return status


def _leave_quickly() -> None:
    """Python would walk over all of torch's objects. Triton reports each that is left as a leak."""
    if "triton" not in sys.modules:
        gc.freeze()


def _parse(arguments: list[str]) -> dict[str, Any]:
    """Return the flags that were given. Those that no command declares are configuration keys."""
    parser = ArgumentParser(
        "wpgrec", description="WPGRec for RecBole.", epilog=models_and_keys(), allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=version("recbole-wpgrec"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            allow_abbrev=False,
            argument_default=SUPPRESS,  # the defaults are those of the Python functions
        )
        module.add_flags(command)

    namespace, others = parser.parse_known_args(
        join_values(arguments, [parser, *commands.choices.values()])
    )
    flags, settings = vars(namespace), parse_settings(others)
    if "config_dict" in flags:
        flags["config_dict"] = settings
    elif settings:
        raise InputError(f"{flags['command']} has no flag --{', --'.join(settings)}")
    return flags


def _call(flags: dict[str, Any]) -> int:
    runtime.reuse_freed_memory()
    with runtime.logging_to_stderr():
        return import_module(f"{__name__}.{flags.pop('command')}").main(**flags) or 0
