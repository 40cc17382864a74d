"""Loads a model into the pipeline: as its gated ONNX graph where it has one, and else, or on a GPU, on PyTorch."""

import os
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from models.folders import ModelError, read_card
from tasks.core.errors import Refused
from tasks.core.store import Store
from tasks.family import Family
from tasks.inference.pipeline import Pipeline, Settings
from tasks.ledger.history import Version
from tasks.settings.models import Model

if TYPE_CHECKING:
    from models.saving import Predictor

GRAPH = "graph of {}"
DEFAULTS = Settings()

_loaded: dict[str, tuple[str, Pipeline]] = {}


def load_predictor(family: Family, folder: Path) -> "Predictor[Any]":
    """Return the PyTorch model in a folder. One that no longer repeats its stored probe raises Refused."""
    try:
        return resolve_name(family.predictor).load(folder)
    except ModelError as error:
        raise Refused(str(error)) from error


def load_pipeline(
    family: Family, folder: Path, graph: Path | None = None, settings: Settings = DEFAULTS, workers: int = 1
) -> Pipeline:
    """Return the pipeline of the model in `folder`, for so many threads to call at once.

    It runs on PyTorch unless a `graph` is given, there is no GPU, and the graph repeats its probe.
    """
    if graph and not has_gpu():
        from tasks.inference.onnx_graph import Graph

        network = Graph(graph.read_bytes(), family, read_card(folder)["spec"], workers)
        if network.repeats_probe():
            return Pipeline(network.predict, family, settings)
    return Pipeline(load_predictor(family, folder).predict, family, settings)


def version_files(store: Store, version: Version, graph: str | None = None) -> dict[str, Path]:
    """Return a version's weights and graph as a job's inputs. A file that does not match its digest raises Refused.

    `graph` is the digest of one that no gate report names yet.
    """
    name = version.registration.family
    graph = graph or version.graph
    files = {name: store.model(version.record.model_sha256)}
    if graph:
        store.get(graph)
        files[GRAPH.format(name)] = store.folder / graph
    return files


def job_pipeline(
    model: Model, files: Mapping[str, Path], run_id: str, settings: Settings = DEFAULTS, workers: int = 1
) -> Pipeline:
    """Return the pipeline for `version_files`. It is loaded once for all the jobs that share a `run_id`."""
    if model.name not in _loaded or _loaded[model.name][0] != run_id:
        graph = files.get(GRAPH.format(model.name))
        _loaded[model.name] = run_id, load_pipeline(model.family, files[model.name], graph, settings, workers)
    return _loaded[model.name][1]


def has_gpu() -> bool:
    """Without importing torch, which takes seconds."""
    return Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
