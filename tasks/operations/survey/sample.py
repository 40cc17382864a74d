"""Renders the sample survey, and takes it into a workspace as any delivery would be."""

import tempfile
from pathlib import Path

import numpy as np

from tasks.core.errors import DataError, UsageError
from tasks.core.progress import say
from tasks.core.workspace import GRAPH, PARAMS, Workspace
from tasks.datasets.ingest import Ingested, ingest
from tasks.ledger.history import History
from tasks.operations.creation import create_workspace
from tasks.operations.opening import workspace_at
from tasks.operations.survey.pairs import render_pairs
from tasks.operations.survey.strings import render_strings
from tasks.operations.survey.towers import render_towers
from tasks.settings.models import model_named
from tasks.versioning.git import Git

BATCH = "synthetic-survey"
RENDERERS = {"tower": (render_towers, 90), "raindrop": (render_pairs, 70), "insulator": (render_strings, 160)}


def render(family: str, folder: Path, count: int | None = None, seed: int = 0) -> Path:
    renderer, usual = RENDERERS[family]
    renderer(np.random.default_rng([seed, len(family)]), folder, count or usual)
    return folder


def add_sample_survey(workspace: Workspace) -> dict[str, Ingested]:
    """Render and ingest synthetic photos for the built-in families. A workspace with real data raises UsageError."""
    history = History.of(workspace)
    for name in RENDERERS:
        if any(entry.record.batch not in (BATCH, None) for entry in history[name].data):
            raise UsageError(f"This workspace has real {name} data, and synthetic photos would mix with it.")
    results = {}
    for name in RENDERERS:
        say(f"{name}: rendering and ingesting synthetic photos")
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = ingest(workspace, model_named(name), render(name, Path(scratch, name)), BATCH)
        refusal = results[name].report.refusal
        if refusal:
            raise DataError(f"The synthetic {name} photos were refused: {refusal}.")
    return results


def demo_workspace(root: Path, author: str) -> Workspace:
    """Return a new workspace on the `demo` preset, or the one that an earlier demo left there."""
    if (root / ".linewarden").exists() and [commit.author for commit in Git(root).changes(GRAPH)][-1:] == [author]:
        return workspace_at(root.resolve(), author)
    workspace = create_workspace(root, author)
    params = (root / PARAMS).read_text(encoding="utf-8")
    (root / PARAMS).write_text(params.replace("preset: cpu ", "preset: demo"), encoding="utf-8")
    with (root / ".gitignore").open("a") as ignore:
        ignore.write("/flight/\n/findings/\n")
    workspace.commit([".gitignore"], "Ignore the demo's flight")
    return workspace
