"""The relevance that the clustering default prunes by. It is ours, not the paper's.

Equation 7 compares responses, so it depends on widths that nothing holds still. Here a unit
is judged by its field, the patterns nearest to it: how many standard deviations lie between
that field and its closest rival, along the line that joins them. The two halves of a gaussian
score 2.6 and those of a uniform box 3.5, whatever their shape, size and dimension.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist, squareform

from corerbf.geometry import RESOLUTION

# A pattern this many deviations past a field's median distance is not the field's.
REACH_DEVIATIONS = 6.0
# Chance alone separates small fields, so their score is divided by 1 + CAUTION / √size.
CAUTION = 0.7
# A small field beside a large one may be its tail. From a ratio of 3 to one of 90, their score
# is divided by up to 1.44.
TAIL_CAUTION = 0.13
# A field with this many degrees of freedom takes half its variance from the typical field.
BORROWED_PATTERNS = 6
# How much of the squared distance between two fields their choice of patterns can explain.
SELECTION = 2.5
# Fewer rows than this are outliers, not a cluster.
LEAST_ROWS = 3
# A field with fewer patterns cannot tell its outliers.
FEW = 10
# A field this many times as wide as the typical one is of another kind.
DIFFUSE = 2
# A split must clear the threshold by this factor, or a close call would flip each epoch.
SPLIT_MARGIN = 1.05


def median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. Several times quicker than NumPy's on a field's few rows."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


@dataclass(frozen=True)
class Field:
    """The distinct patterns of one unit, described without the outliers among them."""

    patterns: np.ndarray
    n_rows: float  # with copies
    radius: float  # the median distance from the median
    reach: float
    mean: np.ndarray
    residuals: np.ndarray  # of the patterns within reach

    @classmethod
    def of(cls, patterns: np.ndarray, n_rows: float) -> "Field":
        size, n_features = patterns.shape
        distances = np.sqrt(((patterns - median(patterns)) ** 2).sum(1))
        radius = median(distances)
        # A round gaussian's distances scatter by the second term, and no other's by less.
        deviation = max(1.4826 * median(abs(distances - radius)), radius / (2 * n_features) ** 0.5)
        doubt = 1 + (4 / size) ** 2  # of a deviation measured on a handful
        reach = float(radius + REACH_DEVIATIONS * deviation * doubt)
        inliers = patterns[distances <= reach]
        mean = inliers.sum(0) / len(inliers)
        return cls(patterns, n_rows, float(radius), reach, mean, inliers - mean)

    @property
    def size(self) -> int:
        return len(self.residuals)

    @property
    def n_strays(self) -> float:
        """The rows out of reach, if the field is large enough to know its reach."""
        return self.n_rows * (1 - self.size / len(self.patterns)) if self.size >= FEW else 0.0

    def joined(self, other: "Field") -> "Field":
        return Field.of(np.vstack([self.patterns, other.patterns]), self.n_rows + other.n_rows)

    def halves(self) -> list["Field"]:
        """The best cut across the field's longest axis."""
        axis = self.residuals[(self.residuals**2).sum(1).argmax()]
        for _ in range(6):
            axis = self.residuals @ axis @ self.residuals
            axis /= np.linalg.norm(axis)
        along = self.residuals @ axis
        order = along.argsort()
        left = np.arange(1, self.size)
        cut = 1 + (along[order].cumsum()[:-1] ** 2 / (left * (self.size - left))).argmax()
        parts = np.split(self.residuals[order] + self.mean, [cut])
        return [Field.of(part, self.n_rows * len(part) / self.size) for part in parts]


def typical_scatter(fields: list[Field]) -> np.ndarray:
    """Rows S such that |S·u|² is the variance along u of a typical field.

    It stands in for the variance of a field with too few patterns to have one.
    """
    measured = [field for field in fields if field.size > 1]
    if not measured:
        return np.zeros((1, len(fields[0].mean)))
    sizes = np.array([field.size for field in measured])
    variances = np.array([(field.residuals**2).sum() for field in measured]) / (sizes - 1)
    # A field of scattered outliers must not set the scale for all.
    ceiling = DIFFUSE**2 * median(np.repeat(variances, sizes - 1))
    factors = np.minimum(1, ceiling / variances) * sizes / (sizes - 1)
    rows = np.vstack([field.residuals * f**0.5 for field, f in zip(measured, factors, strict=True)])
    rows = rows[:: 1 + len(rows) // 256]
    return rows / len(rows) ** 0.5


def separations(fields: list[Field], scatter: np.ndarray) -> np.ndarray:
    """For each pair, the distance between the means over the mean deviation along it."""
    means = np.array([field.mean for field in fields])
    sizes = np.array([field.size for field in fields])
    squared, variances = np.empty((2, len(fields), len(fields)))
    totals = np.empty(len(fields))
    typical, typical_total = squareform(pdist(means @ scatter.T, "sqeuclidean")), (scatter**2).sum()
    for i, field in enumerate(fields):
        axes = means - field.mean
        squared[i] = (axes**2).sum(1)
        freedom = max(field.size - 1, 1)
        own = ((field.residuals @ axes.T) ** 2).sum(0) / freedom
        total = (field.residuals**2).sum() / freedom
        borrows = field.size < 3 * FEW and total <= DIFFUSE**2 * typical_total
        borrowed = borrows / (1 + ((field.size - 1) / BORROWED_PATTERNS) ** 2)
        variances[i] = own + borrowed * (typical[i] - own)
        totals[i] = max(total, total + borrowed * (typical_total - total))
    deviations = np.sqrt(variances / np.maximum(squared, RESOLUTION**2)) + RESOLUTION
    # In many dimensions, sampling error alone puts two means far apart, and the more so as
    # a field is a choice of patterns that resemble each other.
    sampling = np.add.outer(totals / sizes, totals / sizes)
    selection = np.sqrt(np.add.outer(totals**2 / sizes, totals**2 / sizes) / means.shape[1])
    distances = np.sqrt(np.maximum(squared - sampling - SELECTION * selection, 0))
    caution = 1 + CAUTION * np.sqrt(np.add.outer(1 / sizes, 1 / sizes) / 2)
    rows = np.array([field.n_rows for field in fields])
    imbalance = np.maximum(rows[:, None] / rows, rows / rows[:, None])
    caution *= 1 + TAIL_CAUTION * np.log(np.clip(imbalance / 3, 1, 30))
    scores = 2 * distances / (deviations + deviations.T) / caution
    np.fill_diagonal(scores, np.inf)
    return scores


def crowded_fields(fields: list[Field], threshold: float) -> dict[int, list[Field]]:
    """The halves of each field that holds two clusters."""
    scatter = typical_scatter(fields)
    crowded = {}
    for i, field in enumerate(fields):
        if field.size >= 2 * LEAST_ROWS:
            halves = field.halves()
            large = min(half.size for half in halves) >= LEAST_ROWS
            if large and separations(halves, scatter)[0, 1] >= SPLIT_MARGIN * threshold:
                crowded[i] = halves
    return crowded


def is_lumpy(field: Field, threshold: float) -> bool:
    """Whether the field, a half of it or a quarter holds two clusters.

    Many clusters side by side look as even as one, until only a few are in view.
    """
    for _ in range(3):
        if field.size < 2 * FEW:
            return False
        halves = field.halves()
        large = min(half.size for half in halves) >= LEAST_ROWS
        if large and separations(halves, typical_scatter(halves))[0, 1] >= 1.4 * threshold:
            return True
        field = max(halves, key=lambda half: half.size)
    return False


def background(fields: list[Field], relevance: np.ndarray, threshold: float) -> np.ndarray:
    """Which fields are outliers, noise or a heavy tail, though they stand apart."""
    radii = np.array([field.radius for field in fields])
    rows = np.array([field.n_rows for field in fields])
    order = radii.argsort()
    typical_radius = radii[order][rows[order].cumsum().searchsorted(rows.sum() / 2)]
    haze = (radii > DIFFUSE * typical_radius) & (relevance < 1.6 * threshold)
    haze &= (rows >= FEW) & (rows < rows.sum() / 10)
    # The more rows are scattered about, the more of them fall together by chance.
    strays = rows[haze].sum() + sum(field.n_strays for field in fields)
    return haze | (rows < max(LEAST_ROWS, 1.5 * strays**0.5))


def redundant_pairs(scores: np.ndarray, threshold: float) -> list[tuple[int, int]]:
    """Disjoint pairs under the threshold, least separated first.

    Only the lower half is returned: the rest may stand apart once these are joined.
    """
    rivals, relevance = scores.argmin(1), scores.min(1)
    mutual = [
        (int(i), int(rivals[i]))
        for i in relevance.argsort(kind="stable")
        if relevance[i] < threshold and i < rivals[i] and rivals[rivals[i]] == i
    ]
    return mutual[: (len(mutual) + 1) // 2]
