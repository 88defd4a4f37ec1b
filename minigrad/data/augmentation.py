"""Random changes to a batch of images (N, H, W, C), each a function of its generator alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.data.images import Pixels


def crop(images: Pixels, padding: int, random: np.random.Generator) -> Pixels:
    """Frame each image in `padding` black pixels, and cut out a part of its first size."""
    count, height, width, channels = images.shape
    padded = np.pad(images, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    parts = sliding_window_view(padded, (1, height, width, channels))
    top, left = random.integers(2 * padding + 1, size=(2, count))
    return parts[np.arange(count), top, left, 0, 0]


def flip(images: Pixels, random: np.random.Generator) -> Pixels:
    """Swap left and right in each image, with a chance of a half."""
    chosen, flipped = random.random(len(images)) < 0.5, images.copy()
    flipped[chosen] = images[chosen, :, ::-1]
    return flipped


def erase(images: Pixels, chance: float, random: np.random.Generator) -> Pixels:
    """With this chance, paint a rectangle of up to half the height and width in one grey."""
    count, height, width, _ = images.shape

    def span(size: int) -> np.ndarray:  # (N, size): true along one run
        length = random.integers(size // 6, size // 2 + 1, (count, 1))
        start = random.integers(size - length + 1)
        return (start <= np.arange(size)) & (np.arange(size) < start + length)

    rows = span(height) & (random.random((count, 1)) < chance)
    inside = rows[:, :, None, None] & span(width)[:, None, :, None]
    return np.where(inside, random.integers(256, size=(count, 1, 1, 1), dtype=np.uint8), images)


def add_noise(images: Pixels, deviation: float, random: np.random.Generator) -> Pixels:
    """Gaussian noise, on a scale where white is 1, clipped and rounded as in a picture's file."""
    noise = random.standard_normal(images.shape, np.float32) * (255 * deviation)
    return (images + noise).round().clip(0, 255).astype(np.uint8)
