"""A competitive layer whose patches are normalised and whitened before the filters see them."""

import math
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from convcp.functions.strided import patches_of
from convcp.links.convolution_2d_cp import Convolution2DCP
from convcp.models.description import Branch


def cut_patches(x: Any, branch: Branch) -> Any:
    """A view of a layer's patches: (picture, row, column, channel, kernel row, kernel column)."""
    xp = chainer.backend.get_array_module(x)
    (top, left), (pad_y, pad_x) = branch.crop, branch.pad
    seen = x[:, :, top : x.shape[2] - top, left : x.shape[3] - left]
    mode = "edge" if branch.pad_with == "edge" else "constant"
    margins = (0, 0), (0, 0), (pad_y, pad_y), (pad_x, pad_x)
    frame = xp.pad(seen, margins, mode) if pad_y or pad_x else seen
    return patches_of(frame, 2, branch.kernel, branch.stride).transpose(0, 2, 3, 1, 4, 5)


class PatchConvolution(Convolution2DCP):
    """Each whitened patch is turned back to the pixels' axes, so `W` can be drawn as a picture.

    Beside `W` and `b`, a file holds `contrast_floor`, and the whitening's `mean`, orthonormal
    `basis` (component, tap) and `gains`, where the branch has those options.
    """

    def __init__(self, in_channels: int, branch: Branch, initialW: Any = None) -> None:
        super().__init__(
            in_channels,
            branch.filters,
            branch.kernel,
            initialW=initialW,
            with_bp=False,
            cf=branch.conscience,
            rule=branch.rule,
        )
        self.branch = branch
        self.n_components = taps = in_channels * math.prod(branch.kernel)
        if branch.contrast is not None:
            self.add_persistent("contrast_floor", np.ones(1, np.float32))
        if branch.whitening is not None:
            self.n_components = min(branch.whitening.components, taps)
            self.add_persistent("mean", np.zeros(taps, np.float32))
            self.add_persistent("basis", np.eye(self.n_components, taps, dtype=np.float32))
            self.add_persistent("gains", np.ones(self.n_components, np.float32))

    def normalised(self, patches: Any) -> Any:
        """(patch, tap) with the contrast normalised."""
        if self.branch.contrast is None:
            return patches
        centred = patches - patches.mean(axis=1, keepdims=True)
        return centred / self.xp.sqrt(
            (centred**2).mean(axis=1, keepdims=True) + self.contrast_floor
        )

    def components(self, patches: Any) -> Any:
        """Raw (patch, tap) as the (patch, component) that the filters compete for."""
        patches = self.normalised(patches)
        if self.branch.whitening is None:
            return patches
        return self.whitened(patches - self.mean)

    def whitened(self, centred: Any) -> Any:
        return centred @ self.basis.T * self.gains

    def to_taps(self, components: Any) -> Any:
        return components if self.branch.whitening is None else components @ self.basis

    def filter_components(self) -> Any:
        """The filters as (filter, component)."""
        W = self.W.array.reshape(self.out_channels, -1)
        return W if self.branch.whitening is None else W @ self.basis.T

    def respond(self, components: Any) -> chainer.Variable:
        """u as (patch, filter, 1, 1): the poster's layer, with each patch as a tiny picture."""
        return super().forward(self.to_taps(components).reshape(-1, *self.W.shape[1:]))

    def forward(self, x: Any, threshold: float = 0.0) -> chainer.Variable:
        """u − threshold · (the root mean square of the patch's components)"""
        patches = cut_patches(chainer.as_array(x), self.branch)
        components = self.components(patches.reshape(math.prod(patches.shape[:3]), -1))
        strength = self.xp.sqrt((components**2).mean(axis=1, keepdims=True))
        u = self.respond(components)[:, :, 0, 0] - self.xp.float32(threshold) * strength
        return F.transpose(u.reshape(*patches.shape[:3], -1), (0, 3, 1, 2))
