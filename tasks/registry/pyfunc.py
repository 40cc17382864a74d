"""Packs a model for outsiders, who load it with `mlflow.pyfunc` and need no Linewarden. Nothing in it is pickled."""

import json
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import infer_signature
from PIL import Image

from models.folders import CARD, WEIGHTS
from tasks.family import Family
from tasks.inference import pipeline
from tasks.inference.loading import load_predictor
from tasks.registry import loader
from tasks.settings import code


def save_pyfunc(family: Family, folder: Path, kinds: Sequence[str], target: Path) -> None:
    """Write the model in `folder` to `target` as an MLflow model that carries its own code."""
    # A name of its own leaves the outsider's `models` alone, and lets two versions load in one process.
    name = f"linewarden_{family.name}_{code.handling_digest(family)[:12]}"
    own = code.package_of(family.predictor)
    # The input example is drawn, since a real photo in the registry could not be erased.
    picture = np.asarray(Image.linear_gradient("L").resize((64, 64)).convert("RGB"))
    example = pd.DataFrame({"photo": [loader.png(picture)]})
    result = pipeline.Result(load_predictor(family, folder).predict([picture]), [""])
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=UserWarning):
        package = Path(scratch, name)
        weights = Path(scratch, "model")
        shutil.copytree(own, package / own.name, ignore=shutil.ignore_patterns("__pycache__"))
        for source in (*code.shared_sources(), code.DECODER, code.PIPELINE, Path(loader.__file__)):
            shutil.copyfile(source, package / source.name)
        weights.mkdir()
        for part in (CARD, WEIGHTS):
            shutil.copyfile(folder / part, weights / part)
        (weights / "predictor").write_text(f"{own.name}.{family.predictor.rpartition('.')[2]}")
        (weights / "kinds.json").write_text(json.dumps(kinds))
        mlflow.pyfunc.save_model(
            str(target),
            loader_module=f"{name}.loader",
            data_path=str(weights),
            code_paths=[str(package)],
            signature=infer_signature(example, loader.table(pipeline, [result])),
            input_example=example,
            pip_requirements=[
                f"{library}=={code.libraries()[library].partition('+')[0]}" for library in code.NUMERICAL
            ],
        )
