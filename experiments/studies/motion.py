"""Video for the study of other data: digits that drift, and pieces of a real clip."""

from pathlib import Path

import numpy as np

FRAMES = 6
NOISE = 0.25  # of the range from black to white
# Pixels down and to the right in each frame. The class is the index.
DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
CLIP_REDUCTION = 4


def moving_digits(
    pictures: np.ndarray, count: int, rng: np.random.Generator, noise: float = NOISE
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy clips (clip, frame, row, column) of grey pictures that drift, and their directions.

    A digit starts anywhere and wraps around the edges, so no single frame gives the class away.
    """
    labels = np.arange(count) % len(DIRECTIONS)
    clips = np.empty((count, FRAMES, *pictures.shape[1:]))
    for clip, label, picture in zip(clips, labels, rng.choice(pictures, count), strict=True):
        start = rng.integers(picture.shape)
        for frame in range(FRAMES):
            clip[frame] = np.roll(picture, start + frame * np.array(DIRECTIONS[label]), (0, 1))
    clips += rng.normal(0, 255 * noise, clips.shape)
    return np.clip(np.rint(clips), 0, 255).astype(np.uint8), labels


def read_video(file: Path) -> np.ndarray:
    """Grey frames, reduced so that things move by about a pixel from one to the next."""
    import av  # of the extra "studies"

    with av.open(str(file)) as container:
        frames = (frame.to_image().convert("L") for frame in container.decode(video=0))
        return np.stack([np.asarray(frame.reduce(CLIP_REDUCTION)) for frame in frames])


def cut_clips(
    video: np.ndarray, shape: tuple[int, ...], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Pieces of (frames, rows, columns) from random times and places."""
    pieces = np.lib.stride_tricks.sliding_window_view(video, shape)
    return pieces[tuple(rng.integers(n, size=count) for n in pieces.shape[:3])]
