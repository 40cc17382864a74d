"""Loads a model into the pipeline: as its gated ONNX graph where it has one, and else, or on a GPU, on PyTorch."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from models.folders import ModelError, read_card
from models.glance import distances
from tasks.core.errors import Refused
from tasks.core.store import Store
from tasks.family import Family
from tasks.inference.pipeline import Pipeline
from tasks.ledger.history import Version
from tasks.settings.models import Model

if TYPE_CHECKING:
    from models.saving import Predictor

GRAPH = "graph of {}"

_loaded: dict[str, tuple[str, Pipeline]] = {}


@contextmanager
def _refusing() -> Iterator[None]:
    """`models` does not know our errors, so a model that cannot be trusted becomes a refusal here."""
    try:
        yield
    except ModelError as error:
        raise Refused(str(error)) from error


def load_predictor(family: Family, folder: Path) -> Predictor[Any]:
    """Return the PyTorch model in a folder. One that no longer repeats its stored probe raises Refused."""
    with _refusing():
        return resolve_name(family.predictor).load(folder)


@dataclass(frozen=True)
class Runnable:
    """All that decides a model's answers."""

    weights: Path
    """Its folder."""
    graph: Path | None = None
    kinds: tuple[str, ...] | None = None
    """Those of its registration."""


def load_pipeline(family: Family, model: Runnable, workers: int = 1) -> Pipeline:
    """Return a model's pipeline, for so many threads to call at once.

    It runs on PyTorch unless the model has a graph, there is no GPU, and the graph repeats its probe.
    """
    network: Any = None
    with _refusing():
        card = read_card(model.weights)
    if model.graph and not has_gpu():
        from tasks.inference.onnx_graph import Graph

        graph = Graph(model.graph.read_bytes(), family, card["spec"], workers)
        network = graph if graph.repeats_probe() else None
    network = network or load_predictor(family, model.weights)
    return Pipeline(network.predict, partial(distances, network.run), card.get("familiarity"), model.kinds, family)


def runnable(store: Store, version: Version, graph: str | None = None) -> Runnable:
    """Return a registered version. A file that does not match its digest raises Refused.

    `graph` is the digest of one that no gate report names yet.
    """
    graph = graph or version.graph
    if graph:
        store.get(graph)
    weights = store.model(version.record.model_sha256)
    return Runnable(weights, store.folder / graph if graph else None, version.record.kinds)


def version_files(store: Store, version: Version) -> dict[str, Path]:
    """Return a version's weights and graph as a job's inputs."""
    name = version.registration.family
    model = runnable(store, version)
    return {name: model.weights} | ({GRAPH.format(name): model.graph} if model.graph else {})


def job_pipeline(
    model: Model, files: Mapping[str, Path], run_id: str, kinds: tuple[str, ...], workers: int = 1
) -> Pipeline:
    """Return the pipeline for `version_files`. It is loaded once for all the jobs that share a `run_id`."""
    if model.name not in _loaded or _loaded[model.name][0] != run_id:
        found = Runnable(files[model.name], files.get(GRAPH.format(model.name)), kinds)
        _loaded[model.name] = run_id, load_pipeline(model.family, found, workers)
    return _loaded[model.name][1]


def has_gpu() -> bool:
    """Without importing torch, which takes seconds."""
    return Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
