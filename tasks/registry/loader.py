"""The MLflow model's entry point. It is copied, with the decoder and the networks, into a package of its own name."""

import io
import json
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image


def png(picture: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(picture).save(encoded, "PNG")
    return encoded.getvalue()


def _plain(value: object) -> object:
    """A picture as PNG bytes, and a list as JSON."""
    if isinstance(value, np.ndarray):
        return png(value)
    return json.dumps(value) if isinstance(value, list) else value


def table(steps: Any, results: list[Any]) -> pd.DataFrame:
    """Return a row for each result of the module `steps`, which is the pipeline or its copy."""
    rows = ({**steps.fields(one.predictions[0]), "assessed": not one.why, "why": one.why} for one in results)
    return pd.DataFrame([{key: _plain(value) for key, value in row.items()} for row in rows])


class PhotoModel:
    """Takes a column `photo` of files' bytes, and gives a row for each."""

    def __init__(self, folder: Path) -> None:
        module, _, name = (folder / "predictor").read_text().partition(":")
        predictor = getattr(import_module(f".{module}", __package__), name).load(folder)
        distances = partial(import_module(".glance", __package__).distances, predictor.run)
        familiarity = import_module(".folders", __package__).read_card(folder).get("familiarity")
        kinds = json.loads((folder / "kinds.json").read_bytes())
        self._steps = import_module(".pipeline", __package__)
        self._pipeline = self._steps.Pipeline(predictor.predict, distances, familiarity, kinds)
        self._decode = import_module(".photos", __package__).decode

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        return table(self._steps, [self._pipeline.predict(self._decode(bytes(photo))) for photo in frame["photo"]])


def _load_pyfunc(path: str) -> PhotoModel:
    return PhotoModel(Path(path))
