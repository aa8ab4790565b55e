"""What the two estimators share: their parameters, learning the filters, and their files."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from convcp import plots
from convcp.datasets.layout import ChannelAxis, Layout, read_layout
from convcp.datasets.values import Survey
from convcp.errors import InputError
from convcp.estimators import stacks
from convcp.estimators.samples import (
    Preprocessing,
    Samples,
    Source,
    Windows,
    as_source,
    fit_preprocessing,
)
from convcp.models.description import Network, network_from_dict
from convcp.models.modern import MODERN
from convcp.models.networks import NETWORKS
from convcp.training.margin import FeatureMap
from convcp.training.storage import Arrays, Notes, prefixed, read_arrays, under, write_arrays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ESTIMATOR_VERSION = 1  # of the notes and arrays in a saved estimator

_AUTO = StrOptions({"auto"})
_COUNT = Interval(Integral, 1, None, closed="left")


class CompetitiveEstimator(BaseEstimator):
    _saved_as: ClassVar[str]
    _parameter_constraints: ClassVar[dict] = {
        "network": [StrOptions({MODERN, *NETWORKS}), Network],
        "channel_axis": [_AUTO, Integral, None],
        "n_filters": [_AUTO, _COUNT],
        "iterations": [_AUTO, Interval(Integral, 0, None, closed="left")],
        "start": [StrOptions({"auto", "data", "random"})],
        "frames": [_COUNT],
        "batch_size": [_AUTO, _COUNT],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        network: str | Network = MODERN,
        *,
        channel_axis: ChannelAxis = "auto",
        n_filters: Any = "auto",
        iterations: Any = "auto",
        start: str = "auto",
        frames: int = 4,
        batch_size: Any = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.network = network
        self.channel_axis = channel_axis
        self.n_filters = n_filters
        self.iterations = iterations
        self.start = start
        self.frames = frames
        self.batch_size = batch_size
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "stack_")

    @property
    def network_(self) -> Network:
        return self.stack_.network

    @property
    def n_features_in_(self) -> int:
        return self.preprocessing_.layout.shape[0]

    @property
    def _batch(self) -> int:
        return self._batch_for(self.stack_.picture)

    def _batch_for(self, picture: tuple[int, int, int]) -> int:
        return stacks.choose_batch(picture) if self.batch_size == "auto" else int(self.batch_size)

    def _progress(self, label: str, total: int, unit: str = "it") -> tqdm:
        return tqdm(desc=label, total=total, unit=unit, disable=not self.verbose, mininterval=0.5)

    @staticmethod
    def _sources(X: Any, X_unlabeled: Any) -> list[Source]:
        has_more = X_unlabeled is not None and len(X_unlabeled) > 0
        return [as_source(X), *([as_source(X_unlabeled, "X_unlabeled")] if has_more else [])]

    def _learn_filters(self, sources: list[Source], more_to_come: bool = False) -> None:
        """Choose the network, and run its whole schedule."""
        axis = self.channel_axis
        axis = int(axis) if isinstance(axis, Integral) else axis
        layout = read_layout(sources[0].shape, axis, int(self.frames))
        for source in sources:
            layout.check(source.shape, source.name)
        if 0 in sources[0].shape:
            raise InputError(f"X of shape {sources[0].shape} is empty; give it some values")
        count = sum(map(len, sources)) * len(layout.starts)
        filters = None if self.n_filters == "auto" else int(self.n_filters)
        network = stacks.choose_network(
            self.network, layout.picture, filters, math.inf if more_to_come else count
        )
        start, iterations = self.start, self.iterations
        if start == "auto":
            start = "data" if network.layerwise else "random"
        if iterations == "auto":
            iterations = stacks.choose_iterations(network, layout.picture, count, start)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)

        mean_picture = layout.kind == "pictures" and network.subtracts_mean_picture
        preprocessing = fit_preprocessing(layout, sources, mean_picture)
        new = stacks.Stack(network, layout.picture, {})
        samples = Samples(preprocessing, sources)
        self.stack_ = self._compete(new, samples, range(iterations), int(seed), start)
        self.preprocessing_, self.n_iter_, self.seed_ = preprocessing, int(iterations), int(seed)

    def _compete(
        self, stack: stacks.Stack, samples: Samples, steps: range, seed: int, start: str = "data"
    ) -> stacks.Stack:
        turns = len(stack.network.stages) if stack.network.layerwise else 1
        with self._progress("competing", turns * len(steps)) as bar:
            batch = self._batch_for(stack.picture)
            return stack.trained(Windows(samples), steps, start, seed, batch, bar.update)

    def _samples(self, X: Any) -> Samples:
        check_is_fitted(self)
        return Samples(self.preprocessing_, [as_source(X)])

    def _feature_map(self) -> FeatureMap:
        return self.stack_.feature_map(self.preprocessing_.layout, self._batch)

    def _in_batches(self, features: FeatureMap, samples: Samples) -> Iterator[np.ndarray]:
        size = max(1, self._batch // len(samples.layout.starts))
        with self._progress("features", len(samples), "samples") as bar:
            for first in range(0, len(samples), size):
                rows = np.arange(first, min(first + size, len(samples)))
                yield features(samples[rows])
                bar.update(len(rows))

    def filters(self, layer: str | None = None) -> np.ndarray:
        """A layer's filters, by default the first's, as (filter, channel, …).

        The last axes are time for series, (height, width) for pictures, and in the first stage of
        video (frame, height, width).
        """
        check_is_fitted(self)
        layout, stages = self.preprocessing_.layout, self.network_.stages
        names = [branch.name for stage in stages for branch in stage.branches]
        if (layer := layer or names[0]) not in names:
            raise InputError(f"there is no layer {layer!r}; choose among {', '.join(names)}")
        W = self.stack_.weights[f"{layer}/W"].copy()
        if layout.kind == "video" and layer in names[: len(stages[0].branches)]:
            return W.reshape(len(W), layout.channels, layout.frames, *W.shape[2:])
        return W[:, :, 0] if layout.kind == "series" else W

    def plot_filters(
        self, layer: str | None = None, count: int = 64, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a layer's first `count` filters: as curves, as tiles, or as strips of frames."""
        W = self.filters(layer)[:count]
        if ax is None:
            import matplotlib.pyplot as plt  # slow to import

            ax = plt.subplots(figsize=(6, 6), layout="constrained")[1]
        draw = {3: plots.plot_series_filters, 4: plots.plot_filters, 5: plots.plot_video_filters}
        return draw[W.ndim](W, ax)

    def _state(self) -> tuple[Arrays, Notes]:
        stack, preprocessing = self.stack_, self.preprocessing_
        parameters = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        if isinstance(self.network, Network):
            parameters["network"] = asdict(self.network)
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = self.seed_
        notes = {
            "estimator": self._saved_as,
            "estimator_version": ESTIMATOR_VERSION,
            "parameters": parameters,
            "network": asdict(stack.network),
            "winner_ratio": stack.winner_ratio,
            "layout": asdict(preprocessing.layout),
            "values": preprocessing.values._asdict(),
            "iterations": self.n_iter_,
            "seed": self.seed_,
        }
        scaling = {"mean": preprocessing.mean, "gain": preprocessing.gain}
        return prefixed("stack", stack.weights) | prefixed("scaling", scaling), notes

    def _restore(self, arrays: Arrays, notes: Notes, source: str) -> None:
        layout = Layout(**{**notes["layout"], "shape": tuple(notes["layout"]["shape"])})
        network, weights = network_from_dict(notes["network"]), under("stack", arrays)
        stack = stacks.Stack(network, layout.picture, weights, notes["winner_ratio"])
        self.preprocessing_ = Preprocessing(
            layout, Survey(**notes["values"]), **under("scaling", arrays)
        )
        if {len(array) for array in under("scaling", arrays).values()} != {layout.channels}:
            raise InputError(f"the scaling in {source} doesn't fit its samples; save it again")
        self.stack_ = stack.checked(source)
        self.n_iter_, self.seed_ = notes["iterations"], notes["seed"]

    def save(self, path: str | Path) -> None:
        """Write everything that `load` needs into one HDF5 file, which holds no pickle."""
        check_is_fitted(self)
        self._write(path, *self._state())

    @staticmethod
    def _write(path: str | Path, arrays: Arrays, notes: Notes) -> None:
        (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        write_arrays(path, arrays, notes)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """The estimator that `save` wrote. A classifier's file also loads as its features."""
        arrays, notes = read_arrays(Path(path).expanduser(), "copy or save it again")
        if "estimator" not in notes:
            raise InputError(f"{path} is no saved estimator; give what save or convcp fit wrote")
        if notes["estimator"] not in (cls._saved_as, "CompetitiveClassifier"):
            raise InputError(f"{path} was fitted without labels; fit a classifier with them")
        if (version := notes.get("estimator_version")) != ESTIMATOR_VERSION:
            raise InputError(f"{path} has estimator version {version}; upgrade convcp to read it")
        try:
            parameters = {name: notes["parameters"][name] for name in cls._get_param_names()}
            if isinstance(parameters["network"], dict):
                parameters["network"] = network_from_dict(parameters["network"])
            estimator = cls(**parameters)
            estimator._restore(arrays, notes, str(path))
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is incomplete ({error}); copy or save it again") from error
        return estimator
