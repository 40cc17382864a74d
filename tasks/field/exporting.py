"""Exports a version, and checks the export against PyTorch on test photos before anyone can use it."""

import inspect
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from models.onnx import export_onnx
from models.saving import Predictor
from tasks import code
from tasks.audit.restoring import photos_at
from tasks.errors import Refused, UsageError
from tasks.family import Family
from tasks.intake.data_set import current_samples
from tasks.intake.delivery import utf8_name
from tasks.intake.manifest import in_split
from tasks.intake.samples import Sample
from tasks.prediction.onnx_graph import Graph
from tasks.prediction.out_folder import staged
from tasks.promotion.history import History
from tasks.promotion.ledger import Ledger
from tasks.promotion.records import ModelUse
from tasks.scoring import load_predictor
from tasks.store import digest
from tasks.workspace import Workspace

CHECKED = 8
TOLERANCE = 0.01
"""On the loss of each sample that is checked."""


def _worst_difference(
    family: Family, model: Predictor[Any], onnx: bytes, samples: Sequence[Sample], data: Path
) -> float:
    graph, worst = Graph(onnx, family, {}), 0.0
    for sample in samples:
        pictures = family.test_pictures(sample, data)
        exported = type(model).answer(graph.run, model.spec, pictures)
        ours, theirs = (family.score(sample, pictures, given, None) for given in (model.predict(pictures), exported))
        worst = np.max([worst, *(abs(a.loss - b.loss) for a, b in zip(ours, theirs, strict=True))])
    return float(worst)


def _is_empty(folder: Path) -> bool:
    """A new disk has `lost+found`, and an export that was killed leaves a hidden folder."""
    return folder.is_dir() and all(path.name.startswith(("._", "lost+found")) for path in folder.iterdir())


def export(workspace: Workspace, family: Family, out: Path, number: int | None = None) -> dict[str, Any]:
    """Returns the card that lies beside the ONNX file."""
    history = History.of(workspace)[family.name]
    version = history.version(number)
    if out.exists() and not _is_empty(out):
        raise UsageError(f"{out} is not empty. Name a new folder.")
    samples = in_split(current_samples(workspace, family.name), "test")[:CHECKED]
    if not samples:
        raise UsageError(f"{family.name} has no test photos to check an export on.")
    model = load_predictor(family, workspace.store.model(version.model.model_sha256))
    with photos_at(workspace, family.name, history.data[-1].record, samples) as data:
        graph = io.BytesIO()
        export_onnx(model, family.test_pictures(samples[0], data)[0], graph)
        onnx = graph.getvalue()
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
        "onnx_sha256": digest(onnx),
        "checked": {"samples": len(samples), "largest_difference": difference},
    }
    use = ModelUse(
        action="export",
        name=utf8_name(out.resolve().name),
        models={family.name: version.model.version},
        results=card["onnx_sha256"],
    )
    ledger = Ledger(workspace)
    with staged(out, last="model.json") as unfinished:
        (unfinished / "model.onnx").write_bytes(onnx)
        (unfinished / "model.json").write_text(json.dumps(card, indent=2))
        (unfinished / "answers.py").write_bytes(Path(inspect.getfile(type(model).answer)).read_bytes())
        for source in (code.DECODER, Path(__file__).with_name("predict.py")):
            (unfinished / source.name).write_bytes(source.read_bytes())
        ledger.append("", lambda _: use)
    ledger.commit_head(f"Export {family.name} {version.model.version}")
    return card
