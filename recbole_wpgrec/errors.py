"""The one error that users are expected to meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or configuration. The commands print the message and exit with status 2."""


def is_out_of_memory(error: BaseException) -> bool:
    """Torch has a class for a full GPU, but only a message for a full main memory."""
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "OutOfMemoryError"
        or "DefaultCPUAllocator" in str(error)
    )


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return a question that names the closest known name, or nothing if none is close."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(str(name).lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[close[0]]}?" if close else ""
