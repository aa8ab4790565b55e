"""Several processes that pre-train one stack together, on ChainerMN and MPI.

Each takes a share of every batch. The competitive gradients are sums, so once the patch sums and
win counts are added over the ranks, all make the update that one process makes on the whole batch.
Rank 0 leads: it alone reads and writes the output folder.
"""

import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from convcp.errors import InputError
from convcp.models.model import Model
from convcp.training.runs import Loop, Resumable, differences

# Set by the launchers of MPICH and its relatives, and of Open MPI.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_LEADERS_HEAD_START = 3.0  # seconds


def launched_processes() -> int:
    return max(int(os.environ.get(name, 1)) for name in _SIZE_VARIABLES)


class Ranks:
    """This process among those of a ChainerMN communicator, of which there are at least two."""

    def __init__(self, communicator: Any) -> None:
        self._communicator = communicator
        self.rank: int = communicator.rank
        self.size: int = communicator.size
        self.rank_on_machine: int = communicator.intra_rank

    def check(self, model: Model, batch: int, winner_ratio: float) -> None:
        if model.is_layerwise:
            raise InputError(f"{model.name} learns in one process; run it without mpiexec")
        if batch < self.size:
            raise InputError(
                f"a batch of {batch} can't be shared by {self.size} processes; raise -B"
            )
        if winner_ratio >= 1:
            raise InputError(
                "a winner ratio from 1 divides by a mean over the whole batch, which several "
                "processes don't share; lower -w, or run without mpiexec"
            )

    def share(self, batch: np.ndarray) -> np.ndarray:
        return batch[self.rank :: self.size]

    def join(self, sums: Any, wins: Any) -> None:
        """Add all ranks' arrays, in place. `sums` has a filter's worth for each element of `wins`.

        A GPU's go through the host, so that MPI need not know CUDA.
        """
        import chainer

        device, host = chainer.backend.get_device_from_array(sums), chainer.get_device("@numpy")
        all_wins = self._communicator.allreduce(host.send(wins))
        # Where wins are counted, the others' sums are zero. A rule's amounts may be negative.
        winners = device.send(np.nonzero((all_wins > 0) | (all_wins.dtype.kind == "f")))
        sums[winners] = device.send(self._communicator.allreduce(host.send(sums[winners])))
        wins[...] = device.send(all_wins)

    def union(self, numbers: set[int]) -> set[int]:
        return set().union(*self._communicator.mpi_comm.allgather(numbers))

    def lead(self, settings: Mapping[str, Any], done: int, learner: Resumable) -> None:
        """Tell the others where the run stands."""
        self._communicator.mpi_comm.bcast((settings, done, learner.state() if done else {}))

    def follower(self, settings: Mapping[str, Any]) -> Loop:
        return _Follower(self.rank, self._communicator.mpi_comm, settings)


class _Follower(Loop):
    """A loop that goes on from where the leader's stands."""

    def __init__(self, rank: int, mpi: Any, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self._rank, self._mpi, self._settings = rank, mpi, settings

    def _begin(self, label: str, parts: Sequence[Resumable], total: int) -> int:
        leaders, done, state = self._mpi.bcast(None)
        if changed := differences(self._settings, leaders):
            raise InputError(
                f"rank {self._rank} differs from rank 0 in {', '.join(changed)}; "
                "give every rank the same flags and files"
            )
        for part in parts if state else ():
            part.restore(state)
        return done


@contextmanager
def launched_ranks() -> Iterator[Ranks | None]:
    """The ranks that mpiexec started, or None for a process by itself. For a program's main thread.

    A rank that fails ends all the others as it exits, since they would wait for it for ever.
    """
    launched = launched_processes()
    if launched == 1:
        yield None
        return
    try:
        from mpi4py import MPI, run
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI library
        raise InputError(
            "several processes need mpi4py and an MPI library; install the extra mpi, "
            "and mpich if the system has no MPI"
        ) from error
    if MPI.COMM_WORLD.size != launched:
        raise InputError(
            f"mpiexec started {launched} processes, but mpi4py sees {MPI.COMM_WORLD.size}; "
            "use the mpiexec of the MPI library that mpi4py loads"
        )
    import chainermn
    import numba

    communicator = chainermn.create_communicator("naive")
    cores = max(1, (os.cpu_count() or 1) // communicator.intra_size)
    threads = min(cores, numba.get_num_threads())
    numba.set_num_threads(threads)
    if communicator.rank:  # after Ctrl-C the leader needs the others, to end its step and save
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with threadpool_limits(threads, user_api="blas"):
            yield Ranks(communicator)
    except BaseException as error:
        run.set_abort_status(error)
        if communicator.rank:  # a fault that all ranks meet is then reported once
            time.sleep(_LEADERS_HEAD_START)
        raise
