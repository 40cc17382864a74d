"""The MLflow model's entry point. It is copied, with the decoder and the networks, into a package of its own name."""

import io
import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image


def _plain(value: object) -> object:
    """A picture as PNG bytes, and a list as JSON."""
    if isinstance(value, np.ndarray):
        encoded = io.BytesIO()
        Image.fromarray(value).save(encoded, "PNG")
        return encoded.getvalue()
    return json.dumps(value) if isinstance(value, list) else value


def table(predictions: list[Any]) -> pd.DataFrame:
    return pd.DataFrame([{key: _plain(value) for key, value in asdict(answer).items()} for answer in predictions])


class PhotoModel:
    """Takes a column `photo` of files' bytes, and gives a row for each."""

    def __init__(self, folder: Path) -> None:
        module, _, name = (folder / "predictor").read_text().partition(":")
        predictor = getattr(import_module(f".{module}", __package__), name).load(folder)
        self._pipeline = import_module(".pipeline", __package__).Pipeline(predictor.predict)
        self._decode = import_module(".photos", __package__).decode

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        return table([self._pipeline.predict(self._decode(bytes(photo)))[0] for photo in frame["photo"]])


def _load_pyfunc(path: str) -> PhotoModel:
    return PhotoModel(Path(path))
