"""PSNR and SSIM on BT.601 studio-range luma of 8-bit pictures."""

import numpy as np

MOST_DECIBELS = 100.0
"""What two equal pictures score."""
WINDOW = 11
BAND = 512
"""Rows at a time, which keeps a large photo's memory small."""


def luma(picture: np.ndarray) -> np.ndarray:
    return picture @ np.array([65.481, 128.553, 24.966]) / 255 + 16


def psnr(picture: np.ndarray, reference: np.ndarray) -> float:
    bands = (slice(top, top + BAND) for top in range(0, len(picture), BAND))
    error = sum(np.square(luma(picture[band]) - luma(reference[band])).sum() for band in bands) / picture[..., 0].size
    return float(min(10 * np.log10(255**2 / max(error, 1e-12)), MOST_DECIBELS))


def _similarity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    def mean(values: np.ndarray) -> np.ndarray:
        edge = WINDOW // 2
        return gaussian_filter(values, 1.5, radius=edge)[edge:-edge, edge:-edge]

    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    mx, my = mean(x), mean(y)
    covariance = mean(x * y) - mx * my
    variances = mean(x * x + y * y) - mx * mx - my * my
    return (2 * mx * my + c1) * (2 * covariance + c2) / ((mx * mx + my * my + c1) * (variances + c2))


def ssim(picture: np.ndarray, reference: np.ndarray) -> float:
    """With an 11 x 11 Gaussian window of σ 1.5, over the places where it fits whole."""
    height, width = (length - WINDOW + 1 for length in picture.shape[:2])
    bands = (slice(top, top + BAND + WINDOW - 1) for top in range(0, height, BAND))
    return float(
        sum(_similarity(luma(picture[band]), luma(reference[band])).sum() for band in bands) / (height * width)
    )
