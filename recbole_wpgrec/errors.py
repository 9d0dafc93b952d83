"""The one error that users are expected to meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or configuration. The commands print the message and exit with status 2."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return a question that names the closest known name, or nothing if none is close."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(str(name).lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[close[0]]}?" if close else ""
