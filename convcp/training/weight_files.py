"""What a weight file says: its stack, its read-out, and how its samples are scaled.

A read-out's file has a copy of its stack, so that it is a whole model.
"""

import difflib
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from convcp.datasets.identity import Seen
from convcp.datasets.layout import Layout
from convcp.datasets.profiles import Profile
from convcp.datasets.scaling import Scaling
from convcp.datasets.values import Survey
from convcp.errors import InputError
from convcp.training.calibration import SOFTMAX, Calibration
from convcp.training.storage import (
    ATTACHED,
    Arrays,
    Notes,
    fingerprint,
    prefixed,
    read_arrays,
    under,
)

STACK_FILE = "model_fin.h5"
READOUT_FILE = "model_fin_bp_ft.h5"
TUNED_STACK_FILE = "model_fin_cp_ft.h5"
MODEL_FILE = "model.h5"
ESTIMATOR_VERSION = 2
SEEN_VERSION = 1  # of the way that samples are hashed
CALIBRATION_VERSION = 1
BUNDLED = {
    name: Path(__file__).parents[1] / "pretrained" / f"{name}.h5"
    for name in ("poster-mnist", "poster-cifar10")
}


def file_in(path: Path, as_stack: bool = False) -> Path:
    """A run's folder stands for its whole model, or `as_stack` for what pretrain left there."""
    if not path.is_dir():
        return path
    stacks, models = (
        [path / name for name in names if (path / name).exists()]
        for names in ([STACK_FILE], [MODEL_FILE, READOUT_FILE])
    )
    found = [*stacks, *(m for m in models if m.name == MODEL_FILE)] if as_stack else models
    found = found or models or stacks
    if not found:
        raise InputError(
            f"{path} is a folder that holds neither {MODEL_FILE}, {READOUT_FILE} nor {STACK_FILE}; "
            "give one that fit, finetune or pretrain wrote to"
        )
    if len(found) > 1:
        raise InputError(f"{path} holds both {found[0].name} and {found[1].name}; give one of them")
    return found[0]


def notes_of(scaling: Scaling) -> Notes:
    notes: Notes = {"picture": scaling.layout.picture, "value_range": scaling.values[:2]}
    if scaling.profile:
        notes["profile"] = {k: np.asarray(v).tolist() for k, v in asdict(scaling.profile).items()}
    if scaling.columns:
        notes["columns"] = scaling.columns
    if scaling.is_standardised:
        layout = {k: v for k, v in asdict(scaling.layout).items() if v or k != "is_ragged"}
        notes |= {"layout": layout, "levels": scaling.values.levels}
        return notes | {ATTACHED: {"mean": scaling.mean, "gain": scaling.gain}}
    if scaling.layout.is_cropped:
        notes["streamed"] = True
    return notes | {ATTACHED: {} if scaling.mean is None else {"mean": scaling.mean[:, 0]}}


def with_seen(notes: Notes, seen: Seen) -> Notes:
    attached = notes[ATTACHED] | prefixed("seen", {"ids": seen.ids, "roles": seen.roles})
    more = {"seen_version": SEEN_VERSION, "seen_complete": seen.is_complete}
    return notes | more | {ATTACHED: attached}


def _unless_noted(mirrored: bool | None) -> Calibration | None:
    """A margin read-out's scores are no probabilities; any other's softmax is taken for them."""
    return SOFTMAX if mirrored is None else None


def calibration_notes(calibration: Calibration | None, mirrored: bool | None) -> Notes:
    if calibration == _unless_noted(mirrored):
        return {}
    return {"calibration": calibration and {"version": CALIBRATION_VERSION, **asdict(calibration)}}


def _profile_in(notes: Notes) -> Profile | None:
    if (stored := notes.get("profile")) is None:
        return None
    low, high, faintest = (np.array(stored[name], float) for name in ("low", "high", "faintest"))
    return Profile(low, high, faintest, stored["white_ones"])


def _layout_in(notes: Notes) -> Layout:
    return Layout(**notes["layout"] | {"shape": tuple(notes["layout"]["shape"])})


def _from_estimator_version_1(arrays: Arrays, notes: Notes) -> tuple[Arrays, Notes]:
    """It had a layout of its own, with the groups stack, scaling and readout."""
    mean, gain = arrays["scaling/mean"], arrays["scaling/gain"]
    scaling = Scaling(_layout_in(notes), Survey(**notes["values"]), mean, gain)
    notes = notes | notes_of(scaling) | {"model": notes["network"]["name"]}
    stack, rehearsal = under("stack", arrays), under("readout", arrays)
    if not rehearsal:
        return stack, notes
    readout = {f"{notes['network']['readout']}/{name}": rehearsal.pop(name) for name in "Wb"}
    notes[ATTACHED] |= prefixed("stack", stack) | prefixed("rehearsal", rehearsal)
    return readout, notes | {"mirrored": notes["mirror"], "stack": fingerprint(stack)}


@dataclass(frozen=True)
class WeightFile:
    """The original's files have no notes."""

    name: str  # for messages
    arrays: Arrays
    notes: Notes
    # For arrays that are not those of the model.
    remedy: str = (
        "give the -M and -D that it was trained with, the stack to -W and the read-out to -F"
    )

    @classmethod
    def of(cls, name: str, arrays: Arrays, notes: Notes) -> "WeightFile":
        version = notes.get("estimator_version", ESTIMATOR_VERSION)
        if version not in (1, ESTIMATOR_VERSION):
            raise InputError(f"{name} has estimator version {version}; upgrade convcp to read it")
        try:
            current = _from_estimator_version_1(arrays, notes) if version == 1 else (arrays, notes)
            (file := cls(name, *current)).scaling()
        except (KeyError, TypeError, IndexError) as error:
            raise InputError(f"{name} is incomplete ({error}); copy or save it again") from error
        return file

    @classmethod
    def read(cls, path: Path) -> "WeightFile":
        """Where no file is called so, the name of a bundled network stands for it."""
        name = str(path)
        if not path.exists():
            if name in BUNDLED:
                path = BUNDLED[name]
            elif near := difflib.get_close_matches(name.lower(), BUNDLED, 1):
                raise InputError(f"there is no weight file {name}; is it the bundled {near[0]}?")
        return cls.of(name, *read_arrays(path))

    def attached(self, group: str) -> Arrays:
        return under(group, self.notes.get(ATTACHED, {}))

    @property
    def is_stack(self) -> bool:
        """Whether it is known to have no read-out."""
        return "picture" in self.notes and "stack" not in self.notes

    @property
    def stack(self) -> Arrays:
        return self.attached("stack") or self.arrays

    def scaling(self) -> Scaling | None:
        notes, attached = self.notes, self.notes.get(ATTACHED, {})
        if "picture" not in notes:
            return None
        (low, high), mean = notes["value_range"], attached.get("mean")
        if notes.get("streamed"):
            return Scaling.of_streamed(attached["mean"])
        more: Notes = {
            "profile": _profile_in(notes),
            "columns": tuple(notes.get("columns", ())) or None,
        }
        if "layout" not in notes:
            return Scaling.of_poster(notes["picture"], mean, (low, high), **more)
        layout = _layout_in(notes)
        if {len(mean), len(attached["gain"])} != {layout.channels}:
            raise InputError(f"the scaling in {self.name} doesn't fit its samples; save it again")
        return Scaling(layout, Survey(low, high, notes["levels"]), mean, attached["gain"], **more)

    def seen(self) -> Seen:
        if "seen_version" not in self.notes:
            return Seen(is_complete="stack" not in self.notes)
        if (version := self.notes["seen_version"]) != SEEN_VERSION:
            raise InputError(f"{self.name} has hashes of version {version}; upgrade convcp")
        return Seen(**self.attached("seen"), is_complete=self.notes["seen_complete"])

    def calibration(self) -> Calibration | None:
        if "calibration" not in self.notes:
            return _unless_noted(self.notes.get("mirrored"))
        match self.notes["calibration"]:
            case None:
                return None
            case {"version": version} if version != CALIBRATION_VERSION:
                raise InputError(
                    f"{self.name} has a calibration of version {version}; upgrade convcp"
                )
            case {"temperature": float(temperature), "doubt": float(doubt)}:
                if 0 < temperature < math.inf and 0 <= doubt < 1:
                    return Calibration(temperature, doubt)
        raise InputError(f"the calibration in {self.name} is damaged; copy or save it again")

    def fitting(self, expected: Arrays, role: str, as_stack: bool = False) -> Arrays:
        """Its arrays, which must be exactly those expected: the kernels check no index."""
        arrays, remedy = self.stack if as_stack else self.arrays, self.remedy
        if arrays.keys() != expected.keys():
            found, needed = (", ".join(sorted(each)) or "nothing" for each in (arrays, expected))
            raise InputError(f"{self.name} holds {found}, but {role} has {needed}; {remedy}")
        for path, array in arrays.items():
            if array.shape != expected[path].shape:
                raise InputError(
                    f"{path} in {self.name} has shape {array.shape}, "
                    f"but {role} needs {expected[path].shape}; {remedy}"
                )
        return {
            path: arrays[path].astype(each.dtype, copy=False) for path, each in expected.items()
        }
