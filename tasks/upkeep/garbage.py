"""Frees space."""

import shutil

from tasks.promotion.history import History
from tasks.versioning import cache
from tasks.workspace import Workspace

SCRATCH = ("checkpoints", "trials", "scores", "reports")


def collect_garbage(workspace: Workspace) -> int:
    """Remove what can be made again: old packs, unregistered stages, checkpoints. No photo or model. Returns bytes."""
    with workspace.working():
        models = [v.model for family in History.of(workspace).families.values() for v in family.versions.values()]
        trained = [md5 for model in models for stage in model.stages for md5 in stage.outputs.values()]
        freed = cache.drop_old_outputs(workspace, [md5 for md5 in trained if md5.endswith(".dir")])
        for folder in (workspace.state / name for name in SCRATCH):
            freed += sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            shutil.rmtree(folder, ignore_errors=True)
    return freed
