"""A run's output folder: who owns it, its checkpoint, and the loop that can be resumed."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from convcp.errors import InputError
from convcp.files import write_atomically
from convcp.training.storage import Arrays, read_arrays, write_arrays

RECORD_VERSION = 1
CHECKPOINT_SECONDS = 20.0
SLOW_SAVE_SECONDS = 0.5  # a save that takes n times this puts off the next n times as long

Record = dict[str, Any]


@dataclass(frozen=True)
class Output:
    folder: Path
    overwrite: bool = False  # may a different run in the folder be replaced?
    quiet: bool = False
    redo: bool = False  # is even the same run, if finished, to be made again?

    def say(self, message: str) -> None:
        if not self.quiet:
            print(message, flush=True)

    def progress(self, label: str, total: int, unit: str = "it", initial: int = 0) -> tqdm:
        return tqdm(
            desc=label, total=total, unit=unit, initial=initial, disable=self.quiet, mininterval=0.5
        )


class Resumable(Protocol):
    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


@contextmanager
def _interrupt_deferred() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that the step in hand can end. The second stops it."""
    pressed = threading.Event()
    usual = signal.default_int_handler
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not usual:
        yield pressed
        return

    def note(number: int, frame: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)


class Run:
    """Holds the folder for one command. `finished` is the record of the same run, if it is done.

    `products` are the files that the run will write beside its record.
    """

    def __init__(
        self, output: Output, record: str, settings: Mapping[str, Any], products: Sequence[str]
    ) -> None:
        self.output = output
        self.settings = json.loads(json.dumps(settings))
        self.finished: Record | None = None
        self._record = output.folder / record
        self._checkpoint = self._record.with_suffix(".checkpoint.h5")
        self._products = [output.folder / name for name in products]
        self._lock = FileLock(output.folder / f".{record}.lock", timeout=0)
        self._resumed: tuple[Arrays, int] | None = None
        self._started = time.perf_counter()

    def __enter__(self) -> "Run":
        self.output.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"another run is writing to {self.output.folder}; wait for it, or choose another -O"
            ) from None
        with ExitStack() as held:
            held.callback(self._lock.release)
            self._inspect()
            # Threaded products round differently, and a seed must give one result on any number
            # of threads. The kernels don't use BLAS.
            held.enter_context(threadpool_limits(1, "blas"))
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def _inspect(self) -> None:
        for path in (self._checkpoint, *self._products):  # what a kill left half written
            for partial in path.parent.glob(f".{path.name}.*.partial"):
                partial.unlink()

        if self._checkpoint.exists():
            state, notes = read_arrays(self._checkpoint, "delete it to start the run again")
            if notes.get("settings") == self.settings:
                self._resumed = state, notes["done"]
                self._started -= notes["seconds"]
                return
            self._refuse("an unfinished run", notes.get("settings", {}))
        elif self._record.exists():
            record = self._read_record()
            if record.get("settings") != self.settings:
                self._refuse("a finished run", record.get("settings", {}))
            elif not self.output.redo and all(path.exists() for path in self._products):
                self.output.say(
                    f"{self.output.folder} already holds this run; --overwrite redoes it."
                )
                self.finished = record
        elif present := [path.name for path in self._products if path.exists()]:
            self._refuse(f"{present[0]} of another run", {})

    def _read_record(self) -> Record:
        try:
            record = json.loads(self._record.read_bytes())
            if record["version"] == RECORD_VERSION and isinstance(record["settings"], dict):
                return record
        except (ValueError, KeyError, TypeError):
            pass
        self._refuse(f"a {self._record.name} that this version of convcp can't read", {})
        return {}

    def _refuse(self, occupant: str, settings: Mapping[str, Any]) -> None:
        if not self.output.overwrite:
            changed = [key for key, value in self.settings.items() if settings.get(key) != value]
            changed = ["command"] if "command" in changed else changed
            difference = f" that differs in {', '.join(changed)}" if settings else ""
            raise InputError(
                f"{self.output.folder} holds {occupant}{difference}; "
                "choose another -O, or add --overwrite"
            )

    def loop(
        self,
        label: str,
        total: int,
        learner: Resumable,
        step: Callable[[int], str | None],
        on_start: Callable[[int], None] = lambda done: None,
    ) -> None:
        """Call `step` for each iteration still to do. What it returns is shown on the bar.

        `on_start` is told how many are done, once the learner has its checkpoint's state.
        """
        done = 0
        if self._resumed is not None:
            state, done = self._resumed
            learner.restore(state)
            self._resumed = None
            self.output.say(f"Resuming after iteration {done:,}.")
        on_start(done)

        def save() -> None:
            seconds = time.perf_counter() - self._started
            notes = {"settings": self.settings, "done": done, "seconds": seconds}
            write_arrays(self._checkpoint, learner.state(), notes)

        next_save = time.perf_counter() + CHECKPOINT_SECONDS
        with _interrupt_deferred() as stop, self.output.progress(label, total, initial=done) as bar:
            while done < total:
                if remark := step(done):
                    bar.set_postfix_str(remark, refresh=False)
                done += 1
                bar.update()
                # The last one lets a run that is killed among its final files write them again.
                now = time.perf_counter()
                if done == total or now > next_save or stop.is_set():
                    save()
                    saved = time.perf_counter()
                    slowness = max(1, (saved - now) / SLOW_SAVE_SECONDS)
                    next_save = saved + CHECKPOINT_SECONDS * slowness
                if stop.is_set():
                    raise KeyboardInterrupt

    def finish(self, write_products: Callable[[], None], results: Mapping[str, Any]) -> Record:
        seconds = round(time.perf_counter() - self._started, 1)
        record = {"version": RECORD_VERSION, **results, "seconds": seconds}
        record["settings"] = self.settings
        self._record.unlink(missing_ok=True)  # it must never describe another run's files
        write_products()
        write_atomically(self._record, json.dumps(record, indent=1).encode() + b"\n")
        self._checkpoint.unlink(missing_ok=True)
        return record
