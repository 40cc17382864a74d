"""Renders drops onto a picture, for synthetic photos."""

import numpy as np


def with_drops(picture: np.ndarray, seed: int) -> np.ndarray:
    """Return the picture as if through a wet lens. The same seed gives the same drops."""
    import torch

    from models.hardware import to_batch, to_pictures
    from models.raindrop.drops import render_drops

    torch.manual_seed(seed)
    return to_pictures(render_drops(to_batch(picture[None])[0])[None])[0]
