"""The clustering default: the refined rule, and a review of the units after each epoch."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from corerbf.geometry import RESOLUTION, distinct_rows, nearest_center, spread_seeds
from corerbf.learners import INERTIA, NO_LABELS, Hyperparameters, Learner
from corerbf.separation import (
    FEW,
    LEAST_ROWS,
    Field,
    background,
    crowded_fields,
    is_lumpy,
    redundant_pairs,
    separations,
    typical_scatter,
)

FIRST_POOL = 64
RECRUITS_PER_EPOCH = 32
# A review sees this many rows of each unit, so more data can't change what counts as a cluster.
ROWS_PER_UNIT = 500
QUIET_EPOCHS = 3
HIGHEST_RELEVANCE = 100.0  # also that of a unit with no rival


class Unit(NamedTuple):
    id: int
    center: np.ndarray
    field: Field


class ClusterLearner(Learner):
    """Starts with too many units, and prunes until each stands apart from its rivals."""

    # A unit's width is half its field's reach, and this is its response out there.
    novelty = math.exp(-2)
    default_epochs = 60

    def __init__(
        self, patterns: np.ndarray, hyperparameters: Hyperparameters, rng: np.random.Generator
    ) -> None:
        self.too_few = 0  # a value of max_units that proved too small
        super().__init__(patterns, hyperparameters, rng)
        self.n_quiet = 0
        self.sample_seed = rng.integers(2**32)
        self.memory = self.recalled = patterns[:0]
        self.adopt(self.survey(patterns, nearest_center(patterns, self.layer.centers)))
        self.seeded_on = len(self.memory)

    @property
    def settled(self) -> bool:
        return self.n_quiet >= QUIET_EPOCHS

    @property
    def starved(self) -> bool:
        """Whether the data has more clusters than `max_units`. Then no unit is pruned."""
        return self.too_few >= self.hyper.max_units

    def first_centers(self, patterns: np.ndarray) -> np.ndarray:
        """Seeds, doubled for as long as a tenth of them hold several clusters each."""
        count = max(self.hyper.n_units or 0, FIRST_POOL)
        order = self.rng.permutation(len(patterns))
        while True:
            sample = patterns[order[: count * ROWS_PER_UNIT]]
            first, copies = distinct_rows(sample)
            # A field needs two patterns to show a spread, unless the data is a few exact piles.
            most = len(first) if copies.min() >= max(len(first), LEAST_ROWS) else len(first) // 2
            seeds = spread_seeds(sample, min(count, most), self.rng)
            fields = fields_of(sample, np.ones(len(sample)), seeds).values()
            lumpy = np.mean([is_lumpy(field, self.hyper.prune_threshold) for field in fields])
            if lumpy < 0.1 or count >= most:
                return seeds
            if count >= 2 * self.hyper.max_units:
                self.too_few = self.hyper.max_units
                return seeds[: self.too_few]
            count *= 2

    def epoch(
        self, patterns: np.ndarray, labels: np.ndarray = NO_LABELS, last: bool = False
    ) -> None:
        before, limit = self.n_units, self.hyper.max_units
        tally = self.present(patterns, labels, n_free=0 if self.starved else RECRUITS_PER_EPOCH)
        units = self.survey(patterns, tally.nearest)
        if not self.starved:
            # Halving at most lets the rule rearrange the survivors before they are judged again.
            at_least = 0 if last else min(before // 2, limit)
            units = self.join(self.split(units), at_least, self.hyper.prune_threshold)
        if len(units) > limit:
            self.too_few = limit
            units = self.join(units, limit, math.inf)
        self.adopt(units)
        self.n_quiet = self.n_quiet + 1 if self.n_units == before else 0
        self.shortage = (
            f"the data has more clusters than max_units={limit}, so some share a unit. "
            "Raise max_units"
            if self.starved
            else ""
        )

    def expect(self, patterns: np.ndarray) -> None:
        """Recall the last review's rows, so that a batch need not show every cluster.

        Early batches may be too small to show any, so seed again when the rows have doubled.
        """
        self.recalled = self.memory
        units = self.survey(patterns, nearest_center(patterns, self.layer.centers))
        if len(self.memory) >= 2 * self.seeded_on:
            self.seeded_on = len(self.memory)
            seeds = self.first_centers(self.memory)
            self.ids = np.concatenate([self.ids, self.new_ids(len(seeds))])
            self.layer = self.new_units(np.vstack([self.layer.centers, seeds]))
            units = self.survey(patterns, nearest_center(patterns, self.layer.centers))
        self.adopt(units)

    def survey(self, patterns: np.ndarray, nearest: np.ndarray) -> list[Unit]:
        """Each unit that is nearest to any row, with the field of a sample of its rows."""
        # The same sample each epoch: fresh ones would sooner or later tip every close call.
        rng = np.random.default_rng(self.sample_seed)
        chosen = sample_per_unit(nearest, rng)
        sample = patterns[chosen]
        weights = np.maximum(np.bincount(nearest) / ROWS_PER_UNIT, 1)[nearest[chosen]]
        if len(self.recalled):
            known = {row.tobytes() for row in sample}
            older = self.recalled[[row.tobytes() not in known for row in self.recalled]]
            sample, weights = np.vstack([sample, older]), np.append(weights, np.ones(len(older)))
            chosen = sample_per_unit(nearest_center(sample, self.layer.centers), rng)
            sample, weights = sample[chosen], weights[chosen]
        self.memory = sample
        fields = fields_of(sample, weights, self.layer.centers)
        return [Unit(self.ids[i], self.layer.centers[i], field) for i, field in fields.items()]

    def split(self, units: list[Unit]) -> list[Unit]:
        """Give a second unit to each that holds two clusters."""
        crowded = crowded_fields([unit.field for unit in units], self.hyper.prune_threshold)
        for i, (first, second) in crowded.items():
            units[i] = Unit(units[i].id, first.mean, first)
            units.append(Unit(self.new_ids(1)[0], second.mean, second))
        return units

    def join(self, units: list[Unit], at_least: int, threshold: float) -> list[Unit]:
        """Prune each unit that is too close to an older rival, which takes over its field."""
        while len(units) > at_least:
            scores = scores_of(units)
            pairs = redundant_pairs(scores, threshold)
            if not pairs:
                noise = background([unit.field for unit in units], scores.min(1), threshold)
                return list(compress(units, ~noise)) or units
            pruned = set()
            for older, younger in pairs[: len(units) - at_least]:
                field = units[older].field.joined(units[younger].field)
                units[older] = Unit(units[older].id, field.mean, field)
                pruned.add(younger)
            units = [unit for i, unit in enumerate(units) if i not in pruned]
        return units

    def adopt(self, units: list[Unit]) -> None:
        """Make these the layer, each as wide as its field."""
        sizes = np.array([unit.field.size for unit in units])
        widths = np.array([max(unit.field.reach / 2, RESOLUTION) for unit in units])
        self.recruit_width = float(np.median(np.repeat(widths, sizes)))
        self.layer = self.new_units(np.array([unit.center for unit in units]))
        self.layer.widths[:] = np.where(sizes < FEW, np.maximum(widths, self.recruit_width), widths)
        self.layer.inertia[:] = [1 + INERTIA * unit.field.n_rows for unit in units]
        self.ids = np.array([unit.id for unit in units])
        self.relevance = scores_of(units).min(1, initial=HIGHEST_RELEVANCE)


def scores_of(units: list[Unit]) -> np.ndarray:
    fields = [unit.field for unit in units]
    return separations(fields, typical_scatter(fields))


def sample_per_unit(nearest: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Indices of up to ROWS_PER_UNIT rows of each unit: a rare cluster keeps all of its own."""
    shuffled = rng.permutation(len(nearest))
    by_unit = shuffled[nearest[shuffled].argsort(kind="stable")]
    groups = np.split(by_unit, np.bincount(nearest).cumsum()[:-1])
    return np.concatenate([group[:ROWS_PER_UNIT] for group in groups])


def fields_of(rows: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> dict[int, Field]:
    """The field of each centre that has one. Copies of a row say nothing of its spread."""
    first, copies = distinct_rows(rows)
    patterns, n_rows = rows[first], copies * weights[first]
    nearest = nearest_center(patterns, centers)
    return {
        int(i): Field.of(patterns[nearest == i], n_rows[nearest == i].sum())
        for i in np.unique(nearest)
    }
