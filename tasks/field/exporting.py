"""Exports a version, and checks the export against PyTorch on test photos before anyone can use it."""

import inspect
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from models.folders import file_digest
from models.onnx import export_onnx
from models.saving import Predictor
from tasks import code
from tasks.audit.restoring import photos_at
from tasks.errors import Refused, UsageError
from tasks.family import Family
from tasks.intake.data_set import current_samples
from tasks.intake.manifest import in_split
from tasks.intake.samples import Sample
from tasks.prediction.onnx_graph import Graph
from tasks.promotion.history import History
from tasks.promotion.ledger import Ledger
from tasks.promotion.records import ModelUse
from tasks.scoring import load_predictor
from tasks.store import aside
from tasks.workspace import Workspace

CHECKED = 8
TOLERANCE = 0.01
"""On the loss of each sample that is checked."""


def _worst_difference(
    family: Family, model: Predictor[Any], onnx: Path, samples: Sequence[Sample], data: Path
) -> float:
    graph, worst = Graph(onnx.read_bytes(), family, {}), 0.0
    for sample in samples:
        pictures = family.test_pictures(sample, data)
        exported = type(model).answer(graph.run, model.spec, pictures)
        ours, theirs = (family.score(sample, pictures, given, None) for given in (model.predict(pictures), exported))
        worst = np.max([worst, *(abs(a.loss - b.loss) for a, b in zip(ours, theirs, strict=True))])
    return float(worst)


def export(workspace: Workspace, family: Family, out: Path, number: int | None = None) -> dict[str, Any]:
    """Returns the card that lies beside the ONNX file."""
    history = History.of(workspace)[family.name]
    version = history.version(number)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not empty. Name a new folder.")
    samples = in_split(current_samples(workspace, family.name), "test")[:CHECKED]
    if not samples:
        raise UsageError(f"{family.name} has no test photos to check an export on.")
    folder, unfinished = workspace.store.model(version.model.model_sha256), aside(out.resolve())
    model, onnx = load_predictor(family, folder), unfinished / "model.onnx"
    try:
        unfinished.mkdir()
        with photos_at(workspace, family.name, history.data[-1].record, samples) as data:
            export_onnx(model, family.test_pictures(samples[0], data)[0], onnx)
            difference = _worst_difference(family, model, onnx, samples, data)
        if not difference <= TOLERANCE:
            raise Refused(f"The ONNX model's losses differ from PyTorch's by {difference:.3g}. Nothing was exported.")
        origin = {"family": family.name, "version": version.model.version, "model_sha256": version.model.model_sha256}
        card: dict[str, Any] = {
            "format": 1,
            "origin": origin | {"approved": version.approved, "self_approved": version.self_approved},
            "state": version.state,
            "spec": version.model.spec,
            "kinds": version.model.kinds,
            "onnx_sha256": file_digest(onnx),
            "checked": {"samples": len(samples), "largest_difference": difference},
        }
        (unfinished / "model.json").write_text(json.dumps(card, indent=2))
        shutil.copyfile(inspect.getfile(type(model).answer), unfinished / "answers.py")
        for source in (code.DECODER, Path(__file__).with_name("predict.py")):
            shutil.copyfile(source, unfinished / source.name)
        models, ledger = {family.name: version.model.version}, Ledger(workspace)
        ledger.append(
            "", lambda _: ModelUse(action="export", name=out.name, models=models, results=card["onnx_sha256"])
        )
        unfinished.replace(out)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    ledger.commit_head(f"Export {family.name} {version.model.version}")
    return card
