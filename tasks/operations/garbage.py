"""Frees space."""

import shutil

from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.versioning import cache

SCRATCH = ("checkpoints", "features", "trials", "scores", "reports")


def collect_garbage(workspace: Workspace) -> int:
    """Remove what can be made again: old packs, unregistered stages, checkpoints. No photo or model. Returns bytes."""
    with workspace.working():
        models = [
            v.record for model_history in History.of(workspace).models.values() for v in model_history.versions.values()
        ]
        trained = [md5 for registered in models for stage in registered.stages for md5 in stage.outputs.values()]
        freed = cache.drop_old_outputs(workspace, [md5 for md5 in trained if md5.endswith(".dir")])
        for folder in (workspace.state / name for name in SCRATCH):
            freed += sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            shutil.rmtree(folder, ignore_errors=True)
    return freed
