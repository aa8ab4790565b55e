"""MNIST's file format, IDX, which Fashion-MNIST shares."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from convcp.datasets.checks import checked_part, make_dataset
from convcp.datasets.dataset import Dataset
from convcp.datasets.parts import Part
from convcp.errors import InputError

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
UNSIGNED_BYTES = b"\0\0\x08"


def find_file(folder: Path, name: str) -> Path | None:
    # Unpackers that restore the name stored in the archive write "train-images.idx3-ubyte".
    spellings = (name, name.replace("-idx", ".idx"), f"{name}.gz")
    return next((folder / each for each in spellings if (folder / each).is_file()), None)


def read_mnist(folder: Path, name: str) -> Dataset:
    paths = []
    for file in FILES:
        path = find_file(folder, file)
        if path is None:
            raise InputError(f"{folder} lacks {file}; put it there, plain or as {file}.gz")
        paths.append(path)
    return make_dataset(name, _read_part(*paths[:2]), _read_part(*paths[2:]))


def _read_part(pictures: Path, labels: Path) -> Part:
    return checked_part(
        _read_idx(pictures, ndim=3), _read_idx(labels, ndim=1), str(pictures), str(labels)
    )


def _read_idx(path: Path, ndim: int) -> np.ndarray:
    remedy = "delete it and download it again"
    content = path.read_bytes()
    if path.suffix == ".gz":
        try:
            content = gzip.decompress(content)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is cut off or damaged ({error}); {remedy}") from error
    header = struct.Struct(f">4s{ndim}I")
    if len(content) < header.size:
        raise InputError(f"{path} is cut off after {len(content)} bytes; {remedy}")
    magic, *shape = header.unpack_from(content)
    if magic != UNSIGNED_BYTES + bytes([ndim]):
        kind = "labels" if ndim == 1 else "pictures"
        raise InputError(f"{path} does not hold {kind} in MNIST's format; {remedy}")
    expected = header.size + math.prod(shape)
    if len(content) != expected:
        raise InputError(
            f"{path} is cut off or damaged: it holds {len(content)} bytes where its header "
            f"announces {expected}; {remedy}"
        )
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(shape).copy()
