"""A registered version as it runs on new photos: by its graph where it has one, and by PyTorch on a GPU."""

from collections.abc import Mapping
from pathlib import Path

from models.folders import read_card
from tasks.family import Family
from tasks.prediction.onnx_graph import Graph, has_gpu
from tasks.promotion.history import Version
from tasks.scoring import Model, load_predictor
from tasks.store import Store

GRAPH = "graph of {}"


_loaded: dict[str, tuple[str, Model]] = {}


def live_files(store: Store, version: Version, graph: str | None = None) -> dict[str, Path]:
    """An errand's inputs for this version, checked against the ledger's digests. `graph` is one not yet in a report."""
    family, graph = version.registration.family, graph or (version.judged_by.graph if version.judged_by else None)
    files = {family: store.model(version.model.model_sha256)}
    if graph:
        store.get(graph)
        files[GRAPH.format(family)] = store.folder / graph
    return files


def _load(family: Family, folder: Path, file: Path | None, lanes: int) -> Model:
    if (
        file
        and not has_gpu()
        and (graph := Graph(file.read_bytes(), family, read_card(folder)["spec"], lanes)).repeats_probe()
    ):
        return graph
    return load_predictor(family, folder)


def live_model(family: Family, files: Mapping[str, Path], job: str = "", lanes: int = 1) -> Model:
    """Loaded once for all the shards of a `job`, though each may bring the files in another folder."""
    if not job or _loaded.get(family.name, ("",))[0] != job:
        _loaded[family.name] = job, _load(family, files[family.name], files.get(GRAPH.format(family.name)), lanes)
    return _loaded[family.name][1]
