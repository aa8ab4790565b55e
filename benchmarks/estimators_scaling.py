"""What ten times the samples cost CompetitiveClassifier.fit on a memory-mapped array.

    python benchmarks/estimators_scaling.py --data fashion-mnist --samples 6000

Each fit has a fresh process, so that its peak resident memory is its own. Linux only.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from convcp.datasets import load_samples


def measure(file: Path, y: np.ndarray) -> tuple[float, float]:
    """Seconds of CPU, and the peak in MB, which counts mapped pages too."""
    from convcp import CompetitiveClassifier

    CompetitiveClassifier().fit(np.eye(16), np.arange(16) % 2)  # compiling is not timed
    start = time.process_time()
    # Mirroring doubles the cost, so it must not be chosen at one size only.
    CompetitiveClassifier(mirror=False).fit(np.load(file, mmap_mode="r")[: len(y)], y)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return time.process_time() - start, int(peak) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="fashion-mnist", help="as for convcp fit -D")
    parser.add_argument("--samples", type=int, default=6000, help="of the smaller fit (6000)")
    arguments = parser.parse_args()
    X, y = load_samples(arguments.data)
    if y is None or len(y) < 10 * arguments.samples:
        parser.error(f"{arguments.data} has fewer than {10 * arguments.samples} labelled samples")

    results = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "X.npy"), X.astype(np.float32))
        for count in (arguments.samples, 10 * arguments.samples):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results.append(pool.submit(measure, file, y[:count]).result())
            print(
                "{:,} samples: {:.1f} s of CPU, {:.0f} MB".format(count, *results[-1]), flush=True
            )
    print("ratios: time {:.2f}, memory {:.2f}".format(*np.divide(results[1], results[0])))


if __name__ == "__main__":
    main()
