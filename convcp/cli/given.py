"""The weights that a command is given, and the model that they and -M name."""

import re
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from convcp.datasets.scaling import Scaling
from convcp.errors import InputError
from convcp.models.description import Shape
from convcp.models.model import HIDDEN_UNITS, Model, described_model, load_model, model_in
from convcp.models.networks import RECIPES
from convcp.models.recipe import PLENTY, Recipe
from convcp.training.storage import Notes
from convcp.training.trained import Trained
from convcp.training.weight_files import STACK_FILE, WeightFile, file_in


def find_weights(arguments: Namespace) -> None:
    """A run's folder, as -W or -F, stands for the file in it."""
    if arguments.weights:
        arguments.weights = file_in(arguments.weights, as_stack=True)
    if getattr(arguments, "readout", None):
        arguments.readout = file_in(arguments.readout)


def _stack_in_output_folder(arguments: Namespace) -> Path | None:
    """What pretrain left there for the same model."""
    path, name = arguments.out / STACK_FILE, arguments.model and Path(arguments.model).stem
    if not path.exists() or name not in (None, WeightFile.read(path).notes.get("model")):
        return None
    if not arguments.quiet:
        print(f"Using the stack {path}.")
    return path


@dataclass(frozen=True)
class Given:
    """The files of -W and -F. The notes and the scaling are those of -F, or else of -W."""

    files: dict[Path, WeightFile]
    notes: Notes
    scaling: Scaling | None

    @classmethod
    def by(cls, arguments: Namespace) -> "Given":
        """A read-out that holds its stack becomes the default of -W."""
        find_weights(arguments)
        readout = getattr(arguments, "readout", None)
        is_unnamed = not (arguments.weights or getattr(arguments, "untrained", False))
        if arguments.command == "finetune" and is_unnamed and not readout:
            arguments.weights = _stack_in_output_folder(arguments)
        given = cls({}, {}, None)
        for path in dict.fromkeys(filter(None, (arguments.weights, readout))):
            file = WeightFile.read(path)
            if path == readout and file.is_stack:
                raise InputError(
                    f"{path} is a stack alone, learned without labels; give it to -W, "
                    "and to -F what finetune or fit wrote with them"
                )
            if path == readout and is_unnamed and file.attached("stack"):
                arguments.weights = readout
            files, notes = given.files | {path: file}, given.notes | file.notes
            given = cls(files, notes, file.scaling() or given.scaling)
        return given

    def winner_ratio(self, arguments: Namespace) -> float:
        return self.notes.get("winner_ratio", 0.0) if arguments.wr is None else arguments.wr

    def model(self, arguments: Namespace) -> Model | Recipe:
        """A recipe, if the network is still to follow from the data."""
        name, folder, notes = arguments.model, arguments.model_folder, self.notes
        hidden = arguments.hidden or notes.get("hidden") or HIDDEN_UNITS
        if name is None:
            return model_in({} if folder else notes | {"hidden": hidden})
        if folder is None and "network" in notes:
            stored = model_in(notes)
            if name in (stored.name, re.split("_pruned|/", stored.name)[0]):
                return stored
        return (
            RECIPES[name]
            if folder is None and name in RECIPES
            else load_model(name, folder, hidden)
        )


def model_for(model: Model | Recipe, picture: Shape, count: int = PLENTY) -> Model:
    return (
        described_model(model.network_for(picture, count)) if isinstance(model, Recipe) else model
    )


def require_stack(arguments: Namespace, model: Model, scaling: Scaling) -> None:
    """Random filters are used only when asked for. A baseline has no stack."""
    is_settled = arguments.weights or getattr(arguments, "untrained", False)
    if not is_settled and (model.network or Trained.new(model, scaling).weights):
        raise InputError(
            f"{model.name} needs its stack's weights; give -W the model_fin.h5 that pretrain "
            "wrote, or add --untrained for random filters"
        )
