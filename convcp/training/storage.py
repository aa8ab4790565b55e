"""Weights and checkpoints: HDF5 in Chainer's layout, a group per link.

Reading is strict, where Chainer's own loader skips what doesn't match.
"""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import chainer
import h5py
import numpy as np

from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.files import write_atomically

FORMAT_VERSION = 1  # The original's files have none, and are read as version 1 without notes.

# The note that holds arrays. They lie in the group "_attached", which Chainer's loader skips.
ATTACHED = "attached"

Arrays = dict[str, np.ndarray]  # by path, such as "conv2/W"
Notes = dict[str, Any]


def arrays_of(source: Any) -> Arrays:
    """The state of a link or an optimizer, on the CPU. Chainer's own order varies by process."""
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(source)
    # A lazy link that is never called has None for its parameters.
    saved = sorted(serializer.target.items())
    return {path: np.array(value) for path, value in saved if value.dtype != object}


def restore(target: Any, arrays: Arrays) -> None:
    chainer.serializers.NpzDeserializer(arrays, strict=False).load(target)


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{path}": array for path, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {path[len(start) :]: array for path, array in arrays.items() if path.startswith(start)}


def fingerprint(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for path, array in sorted(arrays.items()):
        digest.update(f"{path}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


def write_arrays(path: Path, arrays: Arrays, notes: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"training diverged, and {name} is no longer finite; lower the rate")
    content, notes = io.BytesIO(), dict(notes)
    arrays = arrays | prefixed(f"_{ATTACHED}", notes.pop(ATTACHED, {}))
    with h5py.File(content, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, notes=json.dumps(notes))
        file.update(arrays)
    write_atomically(path, content.getvalue())


def read_arrays(path: Path, remedy: str = "copy or train it again") -> tuple[Arrays, Notes]:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the .h5 file in it")
    if not path.is_file():
        raise InputError(f"there is no weight file {path}; give a path from the working folder")
    try:
        with h5py.File(path, "r") as file:
            if (version := file.attrs.get("format_version", 1)) != FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}; upgrade convcp to read it")
            names: list[str] = []
            file.visit(names.append)
            stored = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
            stored = {name: array for name, array in stored.items() if array.shape is not None}
            size = sum(array.nbytes for array in stored.values())
            require_memory(size, str(path), "use a larger machine")
            arrays = {name: np.asarray(array[()]) for name, array in stored.items()}
            notes = json.loads(file.attrs.get("notes", "{}"))
    except (OSError, KeyError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut off, damaged or not an HDF5 file; {remedy}") from error
    for name, array in arrays.items():
        if array.dtype.kind not in "fiub" or not np.isfinite(array).all():
            raise InputError(f"{name} in {path} holds NaN, infinity or no numbers; {remedy}")
    if attached := under(f"_{ATTACHED}", arrays):
        notes[ATTACHED] = attached
    return {n: a for n, a in arrays.items() if not n.startswith(f"_{ATTACHED}/")}, notes


def attached_stack(notes: Notes) -> Arrays:
    """A read-out's file has a copy of its stack, so that it is a whole model."""
    return under("stack", notes.get(ATTACHED, {}))


def load_weights(chain: chainer.Chain, path: Path, role: str, is_stack: bool = False) -> Notes:
    """Fill every parameter of `chain` from the file, which must hold nothing else."""
    arrays, notes = read_arrays(path)
    arrays = (is_stack and attached_stack(notes)) or arrays
    expected = arrays_of(chain)
    remedy = "give the -M and -D that it was trained with, the stack to -W and the read-out to -F"
    if arrays.keys() != expected.keys():
        found, needed = (", ".join(sorted(each)) or "nothing" for each in (arrays, expected))
        raise InputError(f"{path} holds {found}, but {role} has {needed}; {remedy}")
    for name, array in arrays.items():
        if array.shape != expected[name].shape:
            raise InputError(
                f"{name} in {path} has shape {array.shape}, "
                f"but {role} needs {expected[name].shape}; {remedy}"
            )
    restore(chain, {name: array.astype(expected[name].dtype) for name, array in arrays.items()})
    return notes
