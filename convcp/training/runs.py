"""The one loop, and the run that gives it an output folder and a checkpoint."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout
from tqdm import tqdm

from convcp.errors import InputError
from convcp.files import write_atomically
from convcp.training.sampling import one_blas_thread
from convcp.training.storage import Arrays, prefixed, read_arrays, under, write_arrays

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


@dataclass
class Every:
    """What happens now and then in a loop. `action` is told how many steps are done.

    What it returns is shown on the bar. A subclass's state goes into the checkpoints.
    """

    steps: int
    action: Callable[[int], str | None]

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass


def checkpoint_of(record: Path) -> Path:
    return record.with_suffix(".checkpoint.h5")


def differences(settings: Mapping[str, Any], others: Mapping[str, Any]) -> list[str]:
    return [key for key in {**settings, **others} if settings.get(key) != others.get(key)]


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


class Loop:
    """Runs steps with a progress bar. By itself it writes nothing; a `Run` adds checkpoints."""

    scratch: Path | None = None  # a file for a phase's own use, which lasts until the run ends

    def __init__(self, quiet: bool = True) -> None:
        self.output = Output(Path(), quiet=quiet)

    def loop(
        self,
        label: str,
        total: int,
        step: Callable[[int], str | None],
        parts: Sequence[Resumable] = (),
        every: Sequence[Every] = (),
        on_start: Callable[[int], None] = lambda done: None,
        unit: str = "it",
        keep_last: bool = True,
    ) -> None:
        """Call `step` with the number of each step still to do. What it returns is shown.

        A checkpoint holds the state of the `parts` and of `every`. `on_start` is told how many
        steps are done, once they have it back. A run may have several loops with different labels,
        its phases. Unless a phase is told not to `keep_last`, its end is checkpointed too, so that
        a run that is killed in what follows need not repeat it.
        """
        done = self._begin(label, [*parts, *every], total)
        on_start(done)
        with self._stopping() as stop, self.output.progress(label, total, unit, done) as bar:
            while done < total:
                remarks = [step(done)]
                done += 1
                remarks += [each.action(done) for each in every if done % each.steps == 0]
                for remark in filter(None, remarks):
                    bar.set_postfix_str(remark, refresh=False)
                bar.update()
                is_stopped = stop is not None and stop.is_set()
                self._after(label, done, must_save=is_stopped or (keep_last and done == total))
                if is_stopped:
                    raise KeyboardInterrupt

    def _begin(self, label: str, parts: Sequence[Resumable], total: int) -> int:
        return 0

    def _stopping(self) -> Any:
        return nullcontext()

    def _after(self, label: str, done: int, must_save: bool) -> None:
        pass


class Run(Loop):
    """Holds the folder for one command. `finished` is the record of the same run, if it is done.

    `products` are the files that the run will write beside its record. What stands `beside` the
    phases is in each of their checkpoints. A run that differs only in `unasked` settings counts as
    the same.
    """

    scratch: Path

    def __init__(
        self,
        output: Output,
        record: str,
        settings: Mapping[str, Any],
        products: Sequence[str],
        beside: Sequence[Resumable] = (),
        unasked: Sequence[str] = (),
    ) -> None:
        self.output = output
        self.settings = json.loads(json.dumps(settings))
        self.finished: Record | None = None
        self._record = output.folder / record
        self._checkpoint = checkpoint_of(self._record)
        self.scratch = self._record.with_suffix(".checkpoint.rows")
        self._products = [output.folder / name for name in products]
        self._lock = FileLock(output.folder / f".{record}.lock", timeout=0)
        self._stored: dict[str | None, tuple[Arrays, int | None]] = {}  # by phase; None if complete
        self._phases: dict[str, Sequence[Resumable]] = {}
        self._beside, self._unasked, self._is_replacing = beside, unasked, False
        self._started = self._next_save = time.perf_counter()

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
            held.enter_context(one_blas_thread())
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._checkpoint.exists():
            self.scratch.unlink(missing_ok=True)
        self._held.close()

    def _differences(self, others: Mapping[str, Any]) -> list[str]:
        return [key for key in differences(self.settings, others) if key not in self._unasked]

    def _inspect(self) -> None:
        for path in (self._checkpoint, *self._products):  # what a kill left half written
            for partial in path.parent.glob(f".{path.name}.*.partial"):
                partial.unlink()

        if self._checkpoint.exists():
            state, notes = read_arrays(self._checkpoint, "delete it to start the run again")
            if not self._differences(notes.get("settings", {})):
                for label in notes.get("earlier", ()):
                    self._stored[label] = under(f"_{label}", state), None
                own = {path: array for path, array in state.items() if not path.startswith("_")}
                self._stored[notes.get("phase")] = own, notes["done"]
                for part in self._beside:
                    part.restore(own)
                self._started -= notes["seconds"]
                return
            self._refuse("an unfinished run", notes.get("settings", {}))
            self._is_replacing = True
        elif self._record.exists():
            record = self._read_record()
            if self._differences(record.get("settings", {})):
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
            changed = self._differences(settings)
            changed = ["command"] if "command" in changed else changed
            difference = f" that differs in {', '.join(changed)}" if settings else ""
            raise InputError(
                f"{self.output.folder} holds {occupant}{difference}; "
                "choose another -O, or add --overwrite"
            )

    def _begin(self, label: str, parts: Sequence[Resumable], total: int) -> int:
        # The other run's checkpoint must not outlive the rows that it counts.
        if self._is_replacing:
            self._checkpoint.unlink(missing_ok=True)
            self._is_replacing = False
        if not self._phases:
            self._next_save = time.perf_counter() + CHECKPOINT_SECONDS
        if not total:
            return 0
        self._phases[label] = parts
        # A checkpoint that names no phase is of the first.
        if (stored := self._stored.pop(label, None) or self._stored.pop(None, None)) is None:
            return 0
        state, done = stored
        for part in parts:
            part.restore(state)
        if done is not None:
            self.output.say(f"Resuming after iteration {done:,}.")
        return total if done is None else done

    def _stopping(self) -> Any:
        return _interrupt_deferred()

    def _after(self, label: str, done: int, must_save: bool) -> None:
        if (now := time.perf_counter()) < self._next_save and not must_save:
            return
        state: Arrays = {}
        for part in self._beside:
            state |= part.state()
        for phase, parts in self._phases.items():
            for part in parts:
                state |= part.state() if phase == label else prefixed(f"_{phase}", part.state())
        notes = {"settings": self.settings, "done": done, "seconds": now - self._started}
        notes |= {"phase": label, "earlier": [phase for phase in self._phases if phase != label]}
        write_arrays(self._checkpoint, state, notes)
        saved = time.perf_counter()
        slowness = max(1, (saved - now) / SLOW_SAVE_SECONDS)
        self._next_save = saved + CHECKPOINT_SECONDS * slowness

    def finish(
        self, results: Mapping[str, Any], write_products: Callable[[], None] = lambda: None
    ) -> Record:
        seconds = round(time.perf_counter() - self._started, 1)
        record = {"version": RECORD_VERSION, **results, "seconds": seconds}
        record["settings"] = self.settings
        self._record.unlink(missing_ok=True)  # it must never describe another run's files
        write_products()
        write_atomically(self._record, json.dumps(record, indent=1).encode() + b"\n")
        self._checkpoint.unlink(missing_ok=True)
        return record
