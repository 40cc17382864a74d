"""The files in a stage's folder, and the digest that names a model."""

import hashlib
import json
from pathlib import Path
from typing import Any

FORMAT = 2
"""The newest format of model that this code reads. One with a familiarity check has format 2."""
WEIGHTS = "weights.safetensors"
CARD = "model.json"
CURVES = "curves.json"
VALIDATION = "validation"
"""The first word in the name of each curve of validation scores."""


class ModelError(Exception):
    """A saved model cannot be trusted to give the predictions that it gave when it was saved."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def combined_digest(of_card: str, of_weights: str) -> str:
    return hashlib.sha256(f"{of_card}\n{of_weights}\n".encode()).hexdigest()


def model_digest(folder: Path) -> str:
    """SHA-256 over the digests of the card (config, threshold, classes) and the weights."""
    return combined_digest(file_digest(folder / CARD), file_digest(folder / WEIGHTS))


def read_card(folder: Path) -> dict[str, Any]:
    card: dict[str, Any] = json.loads((folder / CARD).read_bytes())
    if card["format"] > FORMAT:
        raise ModelError(f"{folder / CARD} has format {card['format']}, from a newer Linewarden. Upgrade to load it.")
    return card
