"""How far the defaults of corerbf can be trusted, on seeds that no tuning saw.

    python benchmarks/core_defaults.py [SECTION...] [--seed N]

All sections take about 4 minutes on one core. The output is Markdown.
"""

import argparse
import itertools
import warnings

import numpy as np
from sklearn import datasets
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from corerbf import CoReClustering, CoReRBFClassifier
from corerbf.baselines import FixedCentersRBFClassifier

CLUSTER_COUNTS = (1, 2, 3, 5, 10, 20, 30)
DIMENSIONS = (2, 4, 16)
REAL_DATA = {
    "Iris": datasets.load_iris,
    "Wine": datasets.load_wine,
    "Breast cancer": datasets.load_breast_cancer,
    "Digits": datasets.load_digits,
}


def table(header, rows):
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()


def packed_means(rng, count, n_features, gap):
    """Random points at least `gap` apart, in a box that grows only when it is full."""
    means, side = np.zeros((1, n_features)), 0.8 * gap * count ** (1 / n_features)
    while len(means) < count:
        trials = rng.uniform(0, side, (30, n_features))
        free = np.linalg.norm(trials[:, None] - means, axis=2).min(1) >= gap
        if free.any():
            means = np.vstack([means, trials[free.argmax()]])
        else:
            side *= 1.05
    return means


def blobs(seed, count, n_rows, n_features, gap=8, shape="round"):
    """Clusters of deviation 1 (at most), `gap` or more apart. Noise has the label -1."""
    rng = np.random.default_rng(seed)
    labels, offsets = np.arange(n_rows) % count, rng.normal(size=(n_rows, n_features))
    if shape == "unequal":
        odds = 30 ** rng.random(count)
        labels[10 * count :] = rng.choice(count, n_rows - 10 * count, p=odds / odds.sum())
        offsets *= rng.uniform(0.2, 1, count)[labels, None]
    elif shape == "elongated":
        for label in range(count):
            rotation = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
            axes = np.append(1, 0.1 ** rng.random(n_features - 1))
            offsets[labels == label] = offsets[labels == label] * axes @ rotation
    elif shape == "box":
        offsets = rng.uniform(-(3**0.5), 3**0.5, offsets.shape)
    elif shape == "heavy":
        offsets = offsets / np.sqrt(rng.chisquare(4, (n_rows, 1)) / 4) / 2**0.5
    X = packed_means(rng, count, n_features, gap)[labels] + offsets
    if shape == "noise":
        labels[: n_rows // 20] = -1
        X[: n_rows // 20] = rng.uniform(X.min(0) - 5, X.max(0) + 5, (n_rows // 20, n_features))
    return X, labels


def clusterers(seed):
    return {
        "CoRe": CoReClustering(random_state=seed),
        "CoRe, `suppression=0`": CoReClustering(suppression=0, random_state=seed),
        "HDBSCAN": HDBSCAN(copy=True),
        "HDBSCAN, `min_cluster_size=15`": HDBSCAN(min_cluster_size=15, copy=True),
    }


def compare(name, problems):
    """A row of the table: how often the count is right, and the mean adjusted Rand index."""
    scores = []
    for seed, (X, labels) in problems:
        found = [model.fit_predict(X) for model in clusterers(seed).values()]
        real = labels >= 0
        scores.append(
            [(f.max() == labels.max(), adjusted_rand_score(labels[real], f[real])) for f in found]
        )
    return [name, len(scores), *(f"{a:.0%}, {b:.3f}" for a, b in np.mean(scores, 0))]


def separated(seeds):
    """Right counts on round gaussians at least 8 deviations apart"""
    repeats = {100: 10, 1000: 10, 10_000: 4, 100_000: 2}

    def right(count, n_rows):
        return [
            CoReClustering(random_state=seed).fit(blobs(seed, count, n_rows, d)[0]).n_units_
            == count
            for d in DIMENSIONS
            for seed in itertools.islice(seeds, repeats[n_rows])
        ]

    cells = {n_rows: [right(count, n_rows) for count in CLUSTER_COUNTS] for n_rows in repeats}
    rows = [[f"{n:,}", *(f"{sum(c)}/{len(c)}" for c in row)] for n, row in cells.items()]
    table(["Rows \\ clusters", *CLUSTER_COUNTS], rows)
    runs = np.concatenate(sum(cells.values(), []))
    print(f"In all: {runs.sum()} of {len(runs)}, {runs.mean():.1%}\n")


def drift(seeds):
    """Right counts on the same sets of 500 rows, by the number of epochs"""
    cases = zip(itertools.product(CLUSTER_COUNTS, DIMENSIONS), seeds, strict=False)
    sets = [(seed, count, blobs(seed, count, 500, d)[0]) for (count, d), seed in cases]
    epochs = (1, 3, 10, 50, 300)
    right = [
        sum(CoReClustering(epochs=e, random_state=s).fit(X).n_units_ == k for s, k, X in sets)
        for e in epochs
    ]
    table(["Epochs", *epochs], [[f"Right, of {len(sets)}", *right]])


def rivals(seeds):
    """Right counts and adjusted Rand index, beside HDBSCAN"""
    stock = itertools.product(range(2, 11), (2, 3, 4, 8, 16), (100, 300, 1000), range(3))
    sets = [
        (seed, datasets.make_blobs(n_rows, d, centers=count, random_state=seed))
        for (count, d, n_rows, _), seed in zip(stock, seeds, strict=False)
    ]
    families = {
        "Stock `make_blobs`": sets,
        "… those in 2-D": [each for each in sets if each[1][0].shape[1] == 2],
    }
    for name, options in {
        "6 deviations apart": {"gap": 6},
        "Sizes up to 30:1, widths 5:1": {"shape": "unequal"},
        "Elongated, up to 10:1": {"shape": "elongated"},
        "Uniform boxes": {"shape": "box"},
        "Heavy tails (t, 4 degrees)": {"shape": "heavy"},
        "5 % uniform noise": {"shape": "noise"},
    }.items():
        # From 2 clusters, since by default HDBSCAN never answers 1.
        cases = zip(itertools.product(range(2, 12), DIMENSIONS), seeds, strict=False)
        families[name] = [(seed, blobs(seed, k, 1000, d, **options)) for (k, d), seed in cases]
    for name in "Iris", "Wine", "Breast cancer", "Digits":
        X, y = REAL_DATA[name](return_X_y=True)
        if name in ("Wine", "Breast cancer"):
            name, X = f"{name}, standardised", StandardScaler().fit_transform(X)
        families[name] = [(seed, (X, y)) for seed in itertools.islice(seeds, 10)]
    table(["Data", "Runs", *clusterers(0)], itertools.starmap(compare, families.items()))


def classifier(seeds):
    """Test accuracy (%) over 30 stratified half splits, beside k-means centres"""

    def scores(X, y, standardise, seed):
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
        if standardise:
            X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
        core = CoReRBFClassifier(random_state=seed).fit(X, y)
        kmeans = FixedCentersRBFClassifier(core.n_units_, random_state=seed).fit(X, y)
        return core.n_units_, 100 * core.score(X_test, y_test), 100 * kmeans.score(X_test, y_test)

    def row(name, standardise):
        X, y = REAL_DATA[name](return_X_y=True)
        runs = [scores(X, y, standardise, seed) for seed in itertools.islice(seeds, 30)]
        units, core, kmeans = np.transpose(runs)
        gaps = core - kmeans
        return [
            name + ", standardised" * standardise,
            *(f"{values.mean():.1f}" for values in (units, core, kmeans)),
            f"{gaps.mean():+.2f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.2f}",
        ]

    header = ["Data", "Units", "CoRe-RBF", "k-means centres", "Difference ± s.e."]
    table(header, itertools.starmap(row, itertools.product(REAL_DATA, (False, True))))


def main():
    sections = {section.__name__: section for section in (separated, drift, rivals, classifier)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    parser.add_argument("--seed", type=int, default=2_000_000, help="the first seed")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    for name in arguments.sections or sections:
        print(f"## {sections[name].__doc__}\n")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            sections[name](itertools.count(arguments.seed))
        print(f"Fits that warned: {len(caught)}\n")


if __name__ == "__main__":
    main()
