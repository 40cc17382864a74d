"""Digests of the installed code, so that an upgrade never reuses stale weights or scores; and what it runs on."""

import inspect
import os
import platform
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import models
from tasks.core.store import digest, value_digest
from tasks.family import Family

TASKS = Path(__file__).parents[1]
DECODER = TASKS / "domain" / "photos.py"
PIPELINE = TASKS / "inference" / "pipeline.py"
HANDLING = (
    "domain/photos.py",
    "domain/samples.py",
    "inference/pipeline.py",
    "training/stages.py",
    "evaluation/scoring.py",
)
NUMERICAL = ("torch", "torchvision", "timm", "safetensors", "numpy", "pillow")
LIBRARIES = ("linewarden", *NUMERICAL, "scipy", "prefect", "dvc", "great-expectations", "optuna", "mlflow")


def _sources(folder: Path) -> list[Path]:
    """Subfolders count too, or code that moved into one would change without a new digest."""
    return sorted(folder.rglob("*.py"))


def _digest(files: Iterable[Path]) -> str:
    sources = [(file.name, digest(file.read_text(encoding="utf-8").encode())) for file in files]
    return value_digest([sources, [libraries()[name] for name in NUMERICAL]])


@cache
def libraries() -> dict[str, str]:
    """Return the versions of Python and of the libraries that a lineage records."""
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def shared_sources() -> list[Path]:
    """Return the files of `models/` that all families use."""
    return sorted(Path(models.__file__).parent.glob("*.py"))


def package_of(reference: str) -> Path:
    """Return the folder of the module in `module:name`, without importing the module."""
    spec = find_spec(reference.partition(":")[0])
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def training_digest(family: Family) -> str:
    """Return a digest of the code and the libraries that train a family's networks."""
    return _digest([*shared_sources(), *_sources(package_of(family.predictor))])


@cache
def handling_digest(family: Family) -> str:
    """Return a digest of that, and of the code that turns photos into packs and predictions into scores."""
    module = sys.modules[type(family).__module__]
    own = Path(inspect.getfile(module))
    # A family that is a lone module may lie among all other installed packages.
    parts = [*(_sources(own.parent) if module.__package__ else [own]), *(TASKS / name for name in HANDLING)]
    return value_digest([_digest(parts), training_digest(family)])


def machine() -> dict[str, str]:
    """Return the facts about this host that can change trained weights."""
    import torch

    from models.hardware import device, has_bf16

    processor = torch.cuda.get_device_name() if device().type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return {
        "platform": platform.platform(),
        "device": f"{device().type} ({processor})",
        "cores": str(os.cpu_count()),
        "threads": str(torch.get_num_threads()),
        "precision": "bf16" if has_bf16() else "fp32",
    }
