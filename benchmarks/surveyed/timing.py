"""Time and memory of a piece of work, in this process or in another, without compiling."""

import contextlib
import ctypes
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from numba.core.event import install_timer

Work = Callable[[], object]
MOST_WARM_UPS = 3  # in case something compiles at every call


class Cost(NamedTuple):
    seconds: float
    cores: float  # CPU time over the clock's
    megabytes: float | None  # a process's peak, or how far work in this one raised it


class Peak(NamedTuple):
    megabytes: float | None


def _megabytes(field: str, process: int | str = "self") -> float | None:
    """Only Linux tells. `getrusage` would count the parent's peak as the child's."""
    with contextlib.suppress(OSError):
        if found := re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return None


def _reset_peak() -> float | None:
    """Also hands back freed memory, which would hide the work's needs. Gives what is left."""
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (AttributeError, OSError):
        return None
    return _megabytes("VmRSS")


def python(*arguments: str) -> Peak:
    """Run a whole Python process."""
    peak = None
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = _megabytes("VmHWM", process.pid) or peak
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Peak(peak)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Timer:
    """Work runs until `seconds` have passed, and its best time counts. None is measured twice.

    Work of under a second runs at least three times, since the first may wait for fresh memory.
    """

    def __init__(self, seconds: float, by_cpu: bool) -> None:
        self._seconds, self._by_cpu = seconds, by_cpu
        self._known: WeakKeyDictionary[Work, Cost] = WeakKeyDictionary()

    def _run(self, work: Work) -> tuple[float, float, object]:
        cpu, wall = _cpu_seconds(), time.perf_counter()
        result = work()
        cpu, wall = _cpu_seconds() - cpu, time.perf_counter() - wall
        return cpu if self._by_cpu else wall, cpu / wall, result

    def _first_warm_run(self, work: Work) -> Cost:
        """A run in which Numba compiled or loaded code, or a module was imported, is a warm-up."""
        for _ in range(1 + MOST_WARM_UPS):
            compiling: list[float] = []
            modules, before = len(sys.modules), _reset_peak()
            with install_timer("numba:compiler_lock", compiling.append):
                seconds, cores, result = self._run(work)
            if not compiling and len(sys.modules) == modules:
                break
        if isinstance(result, Peak):
            return Cost(seconds, cores, result.megabytes)
        peak = _megabytes("VmHWM")
        return Cost(seconds, cores, max(0, peak - before) if peak and before else None)

    def cost(self, work: Work) -> Cost:
        if work not in self._known:
            first = self._first_warm_run(work)
            runs, end = [first[:2]], time.perf_counter() + self._seconds - first.seconds
            while time.perf_counter() < end or (
                self._seconds and len(runs) < 3 and first.seconds < 1
            ):
                runs.append(self._run(work)[:2])
            self._known[work] = Cost(*min(runs), first.megabytes)
        return self._known[work]
