"""Two processes that work through the experiments from both ends, until they meet.

Neighbours share their trainings and their compiled code, so these two seldom wait for each other.
"""

import io
import multiprocessing
import os
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import groupby, takewhile
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Semaphore

from threadpoolctl import threadpool_limits

from convcp.cli.startup import lasting_imports
from experiments.framework.catalogue import section_of
from experiments.framework.context import Context
from experiments.framework.experiment import load_experiment
from experiments.framework.running import complain, run_one

GRACE_SECONDS = 2.0  # to end after a terminal's Ctrl-C, which reaches both processes


@contextmanager
def _half_the_cores() -> Iterator[None]:
    import numba  # slow to import, which --help is spared

    threads = numba.get_num_threads()
    with threadpool_limits(half := max(1, threads // 2)):
        numba.set_num_threads(half)
        try:
            yield
        finally:
            numba.set_num_threads(threads)


def _claimed(contexts: Iterable[Context], unclaimed: Semaphore) -> Iterator[Context]:
    return takewhile(lambda _: unclaimed.acquire(block=False), contexts)


def _backwards(contexts: Sequence[Context]) -> Iterator[Context]:
    """On entering a section, it first trains what can be done `ahead` there."""
    for _, group in groupby(reversed(contexts), lambda context: section_of(context.name)):
        section = list(group)
        for context in section:
            with suppress(Exception):  # the experiment itself will meet it, and record it
                load_experiment(context.name).ahead(context)
        yield from section


def _from_the_end(contexts: Sequence[Context], unclaimed: Semaphore, pipe: Connection) -> None:
    with suppress(KeyboardInterrupt, BrokenPipeError):  # it is for the first process to tell
        with lasting_imports():
            for context in contexts:  # a library's threads can be limited only once it is loaded
                load_experiment(context.name)
        with _half_the_cores():
            for context in _claimed(_backwards(contexts), unclaimed):
                with redirect_stdout(io.StringIO()) as text:
                    succeeded = run_one(context)
                pipe.send((context.name, (succeeded, text.getvalue())))


def _received(pipe: Connection) -> Iterator[tuple[str, tuple[bool, str]]]:
    with suppress(EOFError):
        while True:
            yield pipe.recv()


def run_side_by_side(contexts: Sequence[Context]) -> list[bool]:
    """Whether each succeeded. Their tables are printed in order."""
    spawning = multiprocessing.get_context("spawn")  # OpenMP doesn't survive a fork
    unclaimed, (pipe, its_end) = spawning.Semaphore(len(contexts)), spawning.Pipe(duplex=False)
    second = spawning.Process(target=_from_the_end, args=(contexts, unclaimed, its_end))
    with its_end:
        second.start()
    try:
        with _half_the_cores():
            successes = [*map(run_one, _claimed(contexts, unclaimed))]
        outcomes = dict(_received(pipe))
    finally:
        pipe.close()
        second.join(GRACE_SECONDS)
        if second.pid and second.is_alive():
            os.kill(second.pid, signal.SIGINT)
        second.join()
    for context in contexts[len(successes) :]:
        if context.name not in outcomes:
            complain(f"{context.name}: its process was killed; run it again without --side-by-side")
        succeeded, text = outcomes.get(context.name, (False, ""))
        print(text, end="", flush=True)
        successes.append(succeeded)
    return successes
