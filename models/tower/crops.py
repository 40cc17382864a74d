"""How a tower's box becomes the square that packs hold and predictors start from."""

import numpy as np
from PIL import Image

SIDE = 96
THUMBNAIL_SIDE = 48


def square(crop: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC))
