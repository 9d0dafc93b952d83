"""What a command prints or writes to `--out`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import replacing


def show(text: object) -> None:
    """Print a command's result, in UTF-8 like its files."""
    write([f"{text}\n".encode(errors="surrogateescape")])


def write(chunks: Iterable[bytes], out: str | None = None) -> None:
    """Write to the file `out`, or to standard output."""
    if out is not None:
        with replacing(Path(out)) as scratch, scratch.open("wb") as file:
            file.writelines(chunks)
        return
    for chunk in chunks:
        try:
            sys.stdout.flush()
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
        except BrokenPipeError:  # a reader such as `head` has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return


def protect_inputs(out: str | None, *inputs: str | Path | None) -> None:
    if out and Path(out).resolve() in {Path(path).resolve() for path in inputs if path}:
        raise InputError(f"--out={out} is one of this command's inputs")
