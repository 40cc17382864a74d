"""Renders the sample survey, and takes it into a workspace as any delivery would be."""

import tempfile
from pathlib import Path

import numpy as np

from tasks.errors import DataError, UsageError
from tasks.families import family_named
from tasks.intake.ingest import Ingested, ingest
from tasks.progress import say
from tasks.promotion.history import History
from tasks.survey.pairs import render_pairs
from tasks.survey.strings import render_strings
from tasks.survey.towers import render_towers
from tasks.upkeep.founding import found
from tasks.versioning.git import Git
from tasks.workspace import GRAPH, PARAMS, Workspace

BATCH = "synthetic-survey"
RENDERERS = {"tower": (render_towers, 90), "raindrop": (render_pairs, 70), "insulator": (render_strings, 160)}


def render(family: str, folder: Path, count: int | None = None, seed: int = 0) -> Path:
    renderer, usual = RENDERERS[family]
    renderer(np.random.default_rng([seed, len(family)]), folder, count or usual)
    return folder


def add_sample_survey(workspace: Workspace) -> dict[str, Ingested]:
    history = History.of(workspace)
    for family in RENDERERS:
        if any(entry.record.batch not in (BATCH, None) for entry in history[family].data):
            raise UsageError(f"This workspace has real {family} data, and synthetic photos would mix with it.")
    results = {}
    for family in RENDERERS:
        say(f"{family}: rendering and ingesting synthetic photos")
        with tempfile.TemporaryDirectory() as scratch:
            results[family] = ingest(workspace, family_named(family), render(family, Path(scratch, family)), BATCH)
        if refusal := results[family].report.refusal:
            raise DataError(f"The synthetic {family} photos were refused: {refusal}.")
    return results


def demo_workspace(root: Path, author: str) -> Workspace:
    """A new workspace on the `demo` preset, or the one that an earlier demo left."""
    if (root / ".linewarden").exists() and [commit.author for commit in Git(root).changes(GRAPH)][-1:] == [author]:
        return Workspace(root.resolve(), author)
    workspace = found(root, author)
    params = (root / PARAMS).read_text(encoding="utf-8")
    (root / PARAMS).write_text(params.replace("preset: cpu ", "preset: demo"), encoding="utf-8")
    with (root / ".gitignore").open("a") as ignore:
        ignore.write("/flight/\n/findings/\n")
    workspace.commit([".gitignore"], "Ignore the demo's flight")
    return workspace
