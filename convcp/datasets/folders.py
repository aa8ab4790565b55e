"""Folders of picture files: one for each class or none, with or without train/ and test/."""

import itertools
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convcp.datasets.pictures import SUFFIXES, Size, read_pictures, usual_size
from convcp.datasets.samples import PART_NAMES, TRAIN, Parts, Samples

_ARCHIVERS_FOLDERS = ("__MACOSX", "@eaDir")  # of macOS and Synology; they hold false pictures
_NO_CLASSES = ("unlabelled", "unlabeled")


class _Tree(NamedTuple):
    """A folder's own pictures, and those of its subfolders that have any."""

    folder: Path
    loose: list[Path]
    branches: dict[str, "_Tree"]

    def files(self) -> list[Path]:
        return [*self.loose, *(file for tree in self.branches.values() for file in tree.files())]


def _composed(name: str) -> str:
    """macOS stores "é" as two characters and other systems as one."""
    return unicodedata.normalize("NFC", name)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> _Tree:
    tree, inside = _Tree(folder, [], {}), (*above, folder.resolve())
    for path in sorted(folder.iterdir(), key=lambda path: _composed(path.name)):
        if path.name.startswith(".") or path.name in _ARCHIVERS_FOLDERS:
            continue
        if not path.is_dir():
            if path.suffix.lower() in SUFFIXES:
                tree.loose.append(path)
        elif path.resolve() not in inside:  # a link may lead back up
            branch = _walk(path, inside)
            if branch.loose or branch.branches:
                tree.branches[_composed(path.name)] = branch
    return tree


def picture_files(path: Path) -> list[Path]:
    """All pictures in and below a folder, or the one that `path` is."""
    if path.is_dir():
        return _walk(path).files()
    return [path] if path.is_file() and path.suffix.lower() in SUFFIXES else []


def _unwrapped(tree: _Tree, classes: frozenset[str] = frozenset()) -> _Tree:
    """Unpacking an archive often leaves a folder that holds nothing but another."""
    while not tree.loose and len(tree.branches) == 1 and not classes & tree.branches.keys():
        (tree,) = tree.branches.values()
    return tree


def _part_within(name: str) -> str:
    """Of a name such as training_set or seg_test."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    return next((PART_NAMES[word] for word in map(str.lower, words) if word in PART_NAMES), "")


def _divide(tree: _Tree) -> dict[str, _Tree]:
    parts = {PART_NAMES.get(name.lower(), ""): branch for name, branch in tree.branches.items()}
    # Unlike train_station/ and test_tube/, such parts have the same classes in them.
    within = [
        (part, branch) for name, branch in tree.branches.items() if (part := _part_within(name))
    ]
    classes_of = [_unwrapped(branch).branches.keys() for _, branch in within]
    is_shared = any(a & b for a, b in itertools.combinations(classes_of, 2))
    if is_shared and len(dict(within)) == len(within):
        parts = dict(within)
    others = parts.pop("", None)
    # Beside bus/ and car/, a train/ of loose pictures is a class.
    if TRAIN not in parts or (others and not parts[TRAIN].branches):
        return {TRAIN: tree}
    train = _unwrapped(parts.pop(TRAIN))
    classes = frozenset(train.branches)
    return {TRAIN: train} | {name: _unwrapped(part, classes) for name, part in parts.items()}


def _samples(tree: _Tree, size: Size, channels: int | None) -> Samples:
    files, source = tree.files(), str(tree.folder)
    x = read_pictures(files, size, channels)
    if tree.loose and tree.branches:
        reason = f"has {tree.loose[0].name} beside its class folders; move it into one, or away"
        return Samples(x, None, source, True, files, reason)
    if found := [name for name in tree.branches if name.lower() in _NO_CLASSES]:
        reason = f"has {found[0]}/ among its class folders; move it out, and give it to fit as -U"
        return Samples(x, None, source, True, files, reason)
    y = [name for name, branch in tree.branches.items() for _ in branch.files()]
    return Samples(x, np.array(y) if y else None, source, True, files)


def read_folder(folder: Path, size: Size | None, channels: int | None) -> Parts:
    """Empty if there are no pictures. The training part settles the size and the channels."""
    trees, parts = _divide(_unwrapped(_walk(folder))), {}
    if files := trees[TRAIN].files():
        size = size or usual_size(files)
        for name, tree in trees.items():
            parts[name] = _samples(tree, size, channels)
            channels = parts[TRAIN].x.shape[1]
    return parts
