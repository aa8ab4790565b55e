"""Reading data, beside the least that NumPy and Pillow must do for the same files."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numba
import numpy as np
from PIL import Image, ImageOps

from convcp.datasets import data_folder, load_dataset, load_samples, load_streamed, mnist
from convcp.datasets.layout import SIDE
from convcp.datasets.loading import SAMPLE_FOLDER, SAMPLE_NAME
from convcp.training.batches import TrainingBatches
from convcp.training.sampling import Stream
from surveyed.cases import Trial, Yardstick, case
from surveyed.inputs import Data


def _numpy(data: Data) -> Yardstick:
    return Yardstick("np.load", lambda: dict(np.load(data.npz)))


@case("load.npz_samples", "pictures", "series", "video")
def npz_samples(data: Data) -> Trial:
    return Trial(partial(load_samples, data.npz), [_numpy(data)])


@case("load.npz_dataset", "pictures", "grey")
def npz_dataset(data: Data) -> Trial:
    mean = Yardstick("mean", lambda: data.X.mean(axis=0))
    return Trial(partial(load_dataset, data.npz), [_numpy(data), mean])


@case("load.folder", "pictures")
def folder(data: Data) -> Trial:
    def pillow() -> np.ndarray:
        return np.stack([np.asarray(Image.open(path)) for path in sorted(data.jpegs.glob("*/*"))])

    return Trial(partial(load_samples, data.jpegs), [Yardstick("Pillow", pillow)], detail="JPEG")


@case("load.streamed", "pictures")
def streamed(data: Data) -> Trial:
    """Training batches of crops, as `alex_cp` draws them."""
    batch, count = 16, -(-data.test.stop // 16)
    batches = TrainingBatches(load_streamed(data.jpegs), batch, 0, Stream.PRETRAINING)
    paths = sorted(data.jpegs.glob("*/*"))[: batch * count]

    def square(path: Path) -> np.ndarray:
        return np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (SIDE, SIDE)), np.float32)

    def pillow() -> None:
        with ThreadPoolExecutor(numba.get_num_threads()) as pool:
            for start in range(0, len(paths), batch):
                np.stack(list(pool.map(square, paths[start : start + batch])))

    def ours() -> None:
        for iteration in range(count):
            batches.at(iteration)

    return Trial(ours, [Yardstick("Pillow", pillow)], detail=f"{count} batches of {batch}")


@case("load.named", "grey")
def named(data: Data) -> Trial:
    name = data.inputs.grey_name if data.is_large else SAMPLE_NAME
    place = SAMPLE_FOLDER if name == SAMPLE_NAME else data_folder() / name
    paths = [path for file in mnist.FILES if (path := mnist.find_file(place, file))]

    def read() -> list[bytes]:
        return [(gzip.decompress if p.suffix == ".gz" else bytes)(p.read_bytes()) for p in paths]

    return Trial(partial(load_samples, name), [Yardstick("gzip", read)], label=name)
