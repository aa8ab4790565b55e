"""Writing files so that a crash leaves the old one or the new one, never a part."""

import io
import os
from pathlib import Path

import numpy as np


def write_atomically(path: Path, content: bytes | bytearray) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_npy(path: Path, array: np.ndarray) -> None:
    np.save(content := io.BytesIO(), array)
    write_atomically(path, content.getvalue())
