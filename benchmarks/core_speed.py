"""Time and memory of corerbf's defaults as the rows grow, beside scikit-learn's HDBSCAN.

    python benchmarks/core_speed.py

Each fit has a process of its own and one thread. Time is that process's CPU time, so other
load matters little, and excludes compiling. Memory is its peak, with Python and the data.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_limits

from corerbf import CoReClustering, CoReRBFClassifier

N_FEATURES, N_CLUSTERS = 16, 10
SIZES = (10_000, 100_000, 300_000, 1_000_000)
RUNS = (
    (CoReClustering(random_state=0), SIZES),
    (CoReRBFClassifier(random_state=0), SIZES),
    (HDBSCAN(copy=True), SIZES[:2]),
)


def measure(model, n_rows):
    """Seconds, peak megabytes, and the number of units or clusters."""
    X, y = make_blobs(n_rows, N_FEATURES, centers=N_CLUSTERS, random_state=0)
    with threadpool_limits(1):
        model.fit(X[:200], y[:200])
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return seconds, megabytes, getattr(model, "n_units_", None) or model.labels_.max() + 1


def main():
    print("| Model | Rows | CPU seconds | µs a row | Peak MB | Units or clusters |")
    print("|---|---|---|---|---|---|")
    times = {}
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, mp_context=spawn, max_tasks_per_child=1) as pool:
        for model, sizes in RUNS:
            name = type(model).__name__
            for n_rows in sizes:
                seconds, megabytes, count = pool.submit(measure, model, n_rows).result()
                times[name, n_rows] = seconds
                print(
                    f"| {name} | {n_rows:,} | {seconds:.2f} | {1e6 * seconds / n_rows:.1f} "
                    f"| {megabytes:.0f} | {count} |",
                    flush=True,
                )
    ratio = times["HDBSCAN", 100_000] / times["CoReClustering", 100_000]
    print(f"\nOn 100,000 rows HDBSCAN takes {ratio:.0f} times as long as CoReClustering.")


if __name__ == "__main__":
    main()
