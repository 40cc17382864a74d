"""The kind of a picture. A model is run unasked only on the kinds that it learnt from."""

import numpy as np
from PIL import Image

from tasks.intake.photos import Photo

VISIBLE, FALSE_COLOUR, GREY = "visible", "false-colour infrared", "grey infrared"
SIDE = 64
PALETTE_SHARE = 0.5


def kind_of(photo: Photo) -> str:
    """By its colours. Iron and rainbow palettes paint most of a scene in violets, deep blues and flames."""
    colours = np.asarray(photo.image.resize((SIDE, SIDE), Image.Resampling.NEAREST)).astype(np.int16)
    red, green, blue = colours.reshape(-1, 3).T
    if np.abs(red - green).mean() + np.abs(blue - green).mean() < 1:
        return GREY
    violet = (np.minimum(red, blue) - green > 15) | (blue > 2 * green + 30)
    flame = (red > 170) & (red - blue > 140)
    lit = np.maximum(red, blue) > 40
    return FALSE_COLOUR if ((violet | flame) & lit).sum() > PALETTE_SHARE * lit.sum() else VISIBLE
