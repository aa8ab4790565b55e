"""Sparing a command the libraries' work at its start and end, which can exceed its own."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def lasting_imports() -> Iterator[None]:
    """They make 100,000s of objects, which the collector would search again and again in vain."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # for later imports, before the interpreter's last searches


@contextmanager
def compiler_on_demand() -> Iterator[None]:
    """Numba readies its whole compiler, with SciPy's BLAS, before it looks in its cache.

    Cached kernels need only its runtime, and a compilation readies the rest by itself.
    """
    from numba.core.caching import Cache
    from numba.core.runtime import rtsys

    usual = Cache.load_overload

    def load(cache: Cache, signature: Any, context: Any) -> Any:
        context.refresh = lambda: rtsys.initialize(context)  # Numba holds its global lock here
        try:
            return usual(cache, signature, context)
        finally:
            del context.refresh

    Cache.load_overload = load
    try:
        yield
    finally:
        Cache.load_overload = usual
