"""Exports a version for a field laptop: its gated ONNX graph, with the decoder and the pipeline round it."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from models import glance, sessions
from models.folders import read_card
from tasks.core.errors import Refused, UsageError
from tasks.core.store import digest
from tasks.core.workspace import Workspace
from tasks.datasets.restoring import photos_at
from tasks.datasets.versions import current_samples
from tasks.formats.manifest import in_split
from tasks.inference.loading import load_predictor
from tasks.inference.onnx_graph import make_graph
from tasks.inference.out_folder import staged
from tasks.intake.delivery import utf8_name
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import ModelUse
from tasks.settings import code
from tasks.settings.models import Model


def _is_empty(folder: Path) -> bool:
    """A new disk has `lost+found`, and an export that was killed leaves a hidden folder."""
    return folder.is_dir() and all(path.name.startswith(("._", "lost+found")) for path in folder.iterdir())


def _graph(workspace: Workspace, model: Model, history: ModelHistory, version: Version) -> bytes:
    """A version that has no gated graph gets one now, under the same check against PyTorch."""
    if version.graph:
        return workspace.store.get(version.graph)
    samples = in_split(current_samples(workspace, model.name), "test")[:1]
    if not samples:
        raise UsageError(f"{model.name} has no test photos to check an export on.")
    predictor = load_predictor(model.family, workspace.store.model(version.record.model_sha256))
    with photos_at(workspace, model.name, history.data[-1].record, samples) as photos:
        graph = make_graph(model.family, predictor, model.family.test_pictures(samples[0], photos)[0])
    if not graph:
        raise Refused("As ONNX, this model does not give PyTorch's outputs. Nothing was exported.")
    return graph


def export(workspace: Workspace, model: Model, out: Path, number: int | None = None) -> dict[str, Any]:
    """Write a version, by default the champion, into the empty folder `out`, and enter that in the ledger.

    It returns the card that lies beside the ONNX file. After a failure `out` is as it was.
    """
    history = History.of(workspace)[model.name]
    version = history.version(number)
    if out.exists() and not _is_empty(out):
        raise UsageError(f"{out} is not empty. Name a new folder.")
    onnx = _graph(workspace, model, history, version)
    origin = {"family": model.name, "version": version.record.version, "model_sha256": version.record.model_sha256}
    card: dict[str, Any] = {
        "format": 1,
        "origin": origin | {"approved": version.approved, "self_approved": version.self_approved},
        "state": version.state,
        "spec": version.record.spec,
        "kinds": version.record.kinds,
        "familiarity": read_card(workspace.store.model(version.record.model_sha256)).get("familiarity"),
        "onnx_sha256": digest(onnx),
    }
    use = ModelUse(
        action="export",
        name=utf8_name(out.resolve().name),
        models={model.name: version.record.version},
        results=card["onnx_sha256"],
    )
    answer = resolve_name(model.family.answer) if model.family.answer else resolve_name(model.family.predictor).answer
    sources = {
        source.name: source for source in (code.DECODER, code.PIPELINE, Path(glance.__file__), Path(sessions.__file__))
    }
    sources |= {
        "inference.py": Path(inspect.getfile(answer)),
        "predict.py": Path(__file__).with_name("field_script.py"),
    }
    ledger = Ledger(workspace)
    with staged(out, last="model.json") as unfinished:
        (unfinished / "model.onnx").write_bytes(onnx)
        (unfinished / "model.json").write_text(json.dumps(card, indent=2))
        for name, source in sources.items():
            (unfinished / name).write_bytes(source.read_bytes())
        ledger.append("", lambda _: use)
    ledger.commit_head(f"Export {model.name} {version.record.version}")
    return card
