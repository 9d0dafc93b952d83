"""Configuration keys as flags, in RecBole's spelling but never evaluated."""

from argparse import ArgumentParser
from typing import Any

import yaml

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import parse_yaml

_TEXT_KEYS = {
    "data_path",
    "checkpoint_dir",
    "gpu_id",
    "encoding",
    "field_separator",
    "seq_separator",
}
_LIST_KEYS = {"metrics", "topk"}


def parse_value(text: str) -> Any:
    """Read `text` as YAML. What is not YAML, such as RecBole's `[5,inf)`, stays text."""
    try:
        return None if text == "None" else parse_yaml(text)
    except yaml.YAMLError, ValueError:
        return text


def split_list(text: str) -> list[str]:
    """`a,b` or `[a, b]`."""
    names = text.strip().removeprefix("[").removesuffix("]").split(",")
    return [name.strip(" '\"") for name in names if name.strip()]


def value_list(text: str) -> list[Any]:
    return [parse_value(item) for item in split_list(text)]


def parse_settings(arguments: list[str]) -> dict[str, Any]:
    """Read `--key=value` pairs."""
    settings: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.removeprefix("--").partition("=")
        if not argument.startswith("--") or not equals:
            raise InputError(f"{argument}: expected --key=value or --key value")
        if key in _TEXT_KEYS or key.endswith("_FIELD"):
            settings[key] = text
        else:
            settings[key] = value_list(text) if key in _LIST_KEYS else parse_value(text)
    return settings


def join_values(arguments: list[str], parsers: list[ArgumentParser]) -> list[str]:
    """Write each `--key value` as `--key=value`, so that no value is taken for a file name."""
    actions = [*parser._actions for parser in parsers]
    switches = {*action.option_strings for action in actions if action.nargs == 0}
    joined: list[str] = []
    for argument in arguments:
        last = joined[-1] if joined else ""
        waits = last.startswith("--") and "=" not in last and last not in switches
        if waits and not argument.startswith("--"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined
