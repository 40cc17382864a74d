"""Contact sheets that a stage leaves beside its weights."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from .hardware import to_pictures


def save_sheet(path: Path, rows: Sequence[Tensor], zoom: int = 1) -> None:
    """Each batch in [0, 1], grey or colour, becomes a row."""
    cells = torch.cat([row.expand(-1, 3, -1, -1).float() for row in rows])
    sheet = Image.fromarray(to_pictures(make_grid(cells, nrow=len(rows[0]), pad_value=1)[None])[0])
    sheet.resize((sheet.width * zoom, sheet.height * zoom), Image.Resampling.NEAREST).save(path)
