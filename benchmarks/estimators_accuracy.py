"""Test errors of CompetitiveClassifier with its defaults, beside the nearest neighbour's.

    python benchmarks/estimators_accuracy.py fashion-mnist breastmnist.npz UCR/GunPoint UCR/OSULeaf

Each argument is what `convcp fit -D` takes, or a folder with a UCR set's NAME_TRAIN.ts and
NAME_TEST.ts, such as those in the package aeon.
"""

import argparse
import time
from pathlib import Path

import numba
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from convcp import CompetitiveClassifier
from convcp.datasets import load_samples


def read_series(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """After "@data", a line has each channel's values and last the label, apart by colons."""
    lines = [line.split(":") for line in path.read_text().split("@data")[1].split()]
    values = [[channel.split(",") for channel in line[:-1]] for line in lines]
    return np.array(values, float), np.array([line[-1] for line in lines])


def read(spec: str, part: str) -> tuple[np.ndarray, np.ndarray | None]:
    series = Path(spec, f"{Path(spec).name}_{part.upper()}.ts")
    return read_series(series) if series.exists() else load_samples(spec, part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="0, 1, … (3)")
    arguments = parser.parse_args()
    CompetitiveClassifier().fit(np.eye(16), np.arange(16) % 2)  # compiling is not timed

    print(f"{numba.get_num_threads()} thread(s); errors in percent; seconds for fit and predict")
    for spec in arguments.data:
        (X, y), (X_test, y_test) = read(spec, "train"), read(spec, "test")
        for seed in range(arguments.seeds):
            cpu, wall = time.process_time(), time.perf_counter()
            model = CompetitiveClassifier(channel_axis=1, random_state=seed).fit(X, y)
            error = 100 * (1 - model.score(X_test, y_test))
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            print(
                f"{Path(spec).name} {X.shape}, seed {seed}: {error:.2f}, mirrored {model.mirror_}, "
                f"{cpu:.1f} s of CPU, {wall:.1f} s by the clock",
                flush=True,
            )
        flat, flat_test = (x.reshape(len(x), -1).astype(np.float32) for x in (X, X_test))
        nearest = KNeighborsClassifier(1).fit(flat, y).score(flat_test, y_test)
        print(f"{Path(spec).name}, nearest neighbour: {100 * (1 - nearest):.2f}", flush=True)


if __name__ == "__main__":
    main()
