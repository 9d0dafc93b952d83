"""Jobs in processes of their own, so that a crash takes no other along and memory is its own."""

import logging
import multiprocessing
import os
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from threadpoolctl import threadpool_limits

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import make_folder
from recbole_wpgrec.runtime import logging_to_stderr, reuse_freed_memory, torch_threads

logger = logging.getLogger(__name__)

# A server imports these once, and each job is forked from it. An optimiser imports the last.
_PRELOADED = [
    "recbole_wpgrec.experiments.cells",
    "recbole.model.general_recommender",
    "recbole.model.sequential_recommender",
    "torch._dynamo",
]

Say = Callable[[str], None]
Work = Callable[[Say], object]


@dataclass(frozen=True)
class Job:
    name: str
    work: Work  # what it says appears in the log of the calling process
    log: Path  # gets all else that it prints
    then: Callable[[str | None], Iterable[Job]]  # gets why it failed; returns the jobs that follow


def run_jobs(jobs: Iterable[Job], at_once: int, threads: int) -> None:
    """Run the jobs in order. None outlives this call, or this process."""
    waiting, running = deque(jobs), dict[Any, tuple[Job, Any]]()
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.popleft()
                logger.info("Running %s", job.name)
                pipe, process = _start(job, threads)
                running[pipe] = job, process
            ready: list[Any] = wait(running)
            for pipe in ready:
                job, process = running[pipe]
                has_ended, text = _receive(pipe, process)
                if not has_ended:
                    logger.info("%s: %s", job.name, text)
                    continue
                process.join()
                del running[pipe]
                waiting.extendleft(reversed([*job.then(text)]))
    finally:
        for _, process in running.values():
            process.kill()
            process.join()


def _receive(pipe: Connection, process: multiprocessing.Process) -> tuple[bool, str | None]:
    try:
        return pipe.recv()
    except EOFError:
        process.join()
        status = process.exitcode or 0
        return True, f"killed by signal {-status}" if status < 0 else f"exit status {status}"


def _start(job: Job, threads: int) -> tuple[Connection, Any]:
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(_PRELOADED)
    make_folder(job.log.parent)
    receiver, sender = context.Pipe(duplex=False)
    arguments = cloudpickle.dumps(job.work), sender, job.log, threads, dict(os.environ), sys.path
    process = context.Process(target=_serve, args=arguments)
    with sender, _without_main():
        process.start()
    return receiver, process


@contextmanager
def _without_main() -> Iterator[None]:
    """A new process would run the user's script again. Its classes travel by value instead."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _serve(
    work: bytes, pipe: Connection, log: Path, threads: int, environment: dict, path: list[str]
) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # for a data loader's workers
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path  # multiprocessing takes "" for the folder in which Python started
    sys.stdout = sys.stderr = log.open("a", 1, "utf-8")
    for stream in (1, 2):
        os.dup2(sys.stdout.fileno(), stream)
    reuse_freed_memory()
    failure = None
    try:
        call = cloudpickle.loads(work)
        torch.autograd.set_detect_anomaly(False)  # RecBole's sequential models leave it on
        with logging_to_stderr(), threadpool_limits(threads, "blas"), torch_threads(threads):
            call(lambda text: pipe.send((False, text)))
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        failure = kind + " ".join(str(error).split())
    with suppress(OSError):
        pipe.send((True, failure))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
