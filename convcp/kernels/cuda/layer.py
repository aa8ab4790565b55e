"""One competitive layer: its weights in the kernels' layout, and the launches that use them."""

import math
from collections.abc import Callable

import cupy
import numpy as np

from convcp.kernels.cuda import screen
from convcp.kernels.cuda.launch import ceil_div, launch, launch_threads, upload
from convcp.kernels.cuda.maps import SparseMaps, geometry
from convcp.kernels.cuda.sources import TEAM, TILE, WARP
from convcp.kernels.cuda.update import PatchSums, block_for
from convcp.models.description import Branch, Shape

Join = Callable[[cupy.ndarray, cupy.ndarray], None]

COMPETING_BLOCK = 512  # threads; at most the launch bound in compete.cu


class Layer:
    """`compete` finds the winners on a batch, and `learn` moves them towards it.

    `pooling` is the struct that gives this branch's place in its stage's output. A layer that
    `may_screen` finds its winners on the tensor cores, unless the responses themselves are needed.
    """

    def __init__(
        self,
        branch: Branch,
        shape: Shape,
        pooling: np.ndarray,
        W: np.ndarray,
        b: np.ndarray,
        may_screen: bool,
    ) -> None:
        filters = branch.filters
        if W.shape != (filters, shape[0], *branch.kernel) or b.shape != (filters,):
            raise ValueError(f"weights of {W.shape} and {b.shape} don't fit {branch}")
        self.branch, self._pooling = branch, pooling
        self._geometry = geometry(branch, shape)
        self._cells = math.prod(branch.output_size(shape[1:]))
        self._tiles = ceil_div(filters, TILE)

        rows = W.transpose(0, 2, 3, 1).reshape(filters, -1)
        lengths = np.linalg.norm(rows, axis=1)
        self._weights = upload(np.pad(rows, ((0, -filters % TILE), (0, 0))), np.float32)
        self._unscaled = upload(np.abs(lengths - 1) > 1e-5, np.bool_)
        self._longest, self._may_screen = max(1.0, float(lengths.max())), may_screen
        # Only the copy that was last used is kept up to date.
        self._table: cupy.ndarray | None = None
        self._halves: cupy.ndarray | None = None

        biases = np.full((2, self._tiles * TILE), -np.inf)  # padding never wins
        biases[0, :filters], biases[1, :filters] = 0, b
        self._biases = upload(biases, np.float32)
        self._b = self._biases[1, :filters]
        self._won = PatchSums(branch, shape)

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """W and b on the host, as Chainer holds them. Waits for the device."""
        filters = self.branch.filters
        W = self._weights[:filters].get().reshape(filters, *self.branch.kernel, -1)
        return W.transpose(0, 3, 1, 2).copy(), self._b.get()

    def compete(
        self, maps: SparseMaps, learns: bool, pooled: cupy.ndarray | None, keep_responses: bool
    ) -> tuple[cupy.ndarray | None, cupy.ndarray | None]:
        """The learners and the responses, if asked for. `pooled` gets winner-takes-all's output."""
        positions = len(maps.starts) * self._cells
        learners = cupy.empty((positions, self._tiles), np.uint32) if learns else None
        if self._may_screen and not keep_responses and self._longest <= screen.LONGEST_FILTER:
            self._screen(maps, positions, learners, pooled)
            return learners, None
        if self._table is None:
            tiles = self._weights.reshape(self._tiles, TILE, -1).transpose(0, 2, 1)
            self._table, self._halves = tiles.copy(), None
        responses = None
        if keep_responses:
            responses = cupy.empty((positions, self._tiles * TILE), np.float32)
        launch_threads(
            "compete.compete", positions * TEAM,
            (maps.starts, maps.entries, maps.values, self._geometry, positions, self._table,
             self._biases, self._tiles, learners, pooled, self._pooling, responses),
            COMPETING_BLOCK,
        )  # fmt: skip
        return learners, responses

    def _screen(
        self,
        maps: SparseMaps,
        positions: int,
        learners: cupy.ndarray | None,
        pooled: cupy.ndarray | None,
    ) -> None:
        if self._halves is None:
            self._table, self._halves = None, self._weights.astype(np.float16)
        rough, lengths = screen.rough_responses(maps.dense, self._geometry, positions, self._halves)
        launch_threads(
            "screen.choose", positions * WARP,
            (maps.starts, maps.entries, maps.values, self._geometry, positions, self._weights,
             self._biases, self._tiles, rough, lengths, screen.MARGIN * self._longest,
             learners, pooled, self._pooling),
        )  # fmt: skip

    def share_ranks(self, responses: cupy.ndarray, k: int, pooled: cupy.ndarray) -> None:
        positions, filters = len(responses), self.branch.filters
        length = math.sqrt(k * (k + 1) * (2 * k + 1) / 6)  # of the vector (1, ..., k)
        launch_threads(
            "activation.share_ranks", positions * filters,
            (responses, self._geometry, positions, filters, self._tiles, k, length,
             pooled, self._pooling),
        )  # fmt: skip

    def pool_responses(
        self, responses: cupy.ndarray, divisor: cupy.ndarray | None, pooled: cupy.ndarray
    ) -> None:
        filters = self.branch.filters
        launch_threads(
            "activation.pool_responses", math.prod(pooled.shape[:3]) * filters,
            (responses, self._geometry, len(pooled), filters, self._tiles, divisor,
             pooled, self._pooling),
        )  # fmt: skip

    def learn(
        self, maps: SparseMaps, learners: cupy.ndarray, rate: float, rho: float, join: Join | None
    ) -> None:
        self._won.collect(maps, learners)
        sums, wins = self._won.sums, self._won.wins
        if join is not None:
            join(sums, wins)
        filters, taps = sums.shape
        launch(
            "update.move_filters", (filters,), block_for(taps),
            (self._weights, self._table, self._halves, sums, wins, self._unscaled, taps,
             float(rate * rho)),
        )  # fmt: skip
        self._longest = 1.0
        arguments = (self._b, wins, filters, np.float64(rate * self.branch.conscience))
        launch("update.update_conscience", (1,), block_for(filters), arguments)
