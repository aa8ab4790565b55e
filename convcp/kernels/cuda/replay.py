"""Work that repeats, as CUDA graphs: launching a step takes longer than a GPU needs to run it."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar

import cupy
import numpy as np

from convcp.kernels.cuda.launch import upload

Action = Callable[[], object]

_recording: ContextVar["Replay | None"] = ContextVar("recording", default=None)


def _release(actions: list[Action], pool: cupy.cuda.MemoryPool, device: cupy.cuda.Device) -> None:
    """CuPy never frees the blocks of a pool that is dropped. The actions hold some of them."""
    actions.clear()
    with device:
        pool.free_all_blocks()


class Replay:
    """Records, and doesn't yet run, what `work` queues for a batch of this shape.

    The arrays that `work` finds must stay the same ones. Those that it makes come from a pool that
    nothing else uses, so their addresses stay valid too.
    """

    def __init__(self, work: Callable[[cupy.ndarray], object], shape: tuple[int, ...]) -> None:
        self._x, self._pool = cupy.empty(shape, np.float32), cupy.cuda.MemoryPool()
        self._stream = cupy.cuda.Stream(non_blocking=True)  # the default one can't be captured
        self._actions: list[Action] = []
        release = weakref.finalize(self, _release, self._actions, self._pool, cupy.cuda.Device())
        release.atexit = False
        with self._stream, cupy.cuda.using_allocator(self._pool.malloc):
            self._stream.begin_capture()
            token = _recording.set(self)
            try:
                work(self._x)
            finally:
                _recording.reset(token)
                self._actions.append(self._stream.end_capture().launch)

    def insert(self, action: Action) -> None:
        self._actions += [self._stream.end_capture().launch, action]
        self._stream.begin_capture()

    def __call__(self, x: np.ndarray | cupy.ndarray) -> None:
        self._x[...] = upload(x, np.float32)
        for action in self._actions:
            action()


def outside_graphs(action: Action) -> None:
    """For cuBLAS, which CuPy refuses to capture. The action must write to an existing array."""
    if replay := _recording.get():
        replay.insert(action)
    else:
        action()
