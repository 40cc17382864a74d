"""Makes `data/` the version that the ledger names, in a team's clone or a restored workspace."""

from pathlib import Path

from models.folders import file_digest
from tasks.errors import Refused
from tasks.intake.data_set import files_of, samples_of
from tasks.intake.manifest import MANIFEST, POSITIONS
from tasks.progress import each
from tasks.promotion.history import FamilyHistory, History
from tasks.promotion.records import DataChange
from tasks.store import write_whole
from tasks.versioning import cache, repository
from tasks.workspace import Workspace


def is_checked_out(workspace: Workspace, family: str, data: DataChange) -> bool:
    manifest = workspace.data(family) / MANIFEST
    return manifest.exists() and file_digest(manifest) == data.manifest


def _check_out_family(workspace: Workspace, family: FamilyHistory, cached: dict[str, Path]) -> None:
    """The manifest goes last, so a checkout that was cut off is made again."""
    folder, data = workspace.data(family.name), family.data[-1].record
    files = {folder.parent / name: file for name, file in cached.items() if name.startswith(f"{family.name}/")}
    missing = [path for path in files if path.parent != folder and not path.exists()]
    workspace.shelf.fetch(files[path] for path in missing)
    if lost := [path for path in missing if not files[path].exists()] if files else [folder]:
        raise Refused(f"{lost[0]} is neither in DVC's cache nor on its remote. Restore it from a backup.")
    list(each("Checking out photos", lambda path: write_whole(path, files[path].read_bytes(), lasting=False), missing))
    if held := next((e.record for e in family.data if is_checked_out(workspace, family.name, e.record)), None):
        for path in {folder / name for name in files_of(samples_of(workspace, held))} - files.keys():
            path.unlink(missing_ok=True)
    write_whole(folder / POSITIONS, workspace.store.get(data.positions))
    write_whole(folder / MANIFEST, workspace.store.get(data.manifest))


def check_out(workspace: Workspace) -> None:
    """Files that were put there by hand stay."""
    history = History.of(workspace)
    if not (changes := history.recorded(DataChange)):
        return
    version = changes[-1].record.data_version
    for family in (family for family in history.families.values() if family.data):
        if not is_checked_out(workspace, family.name, family.data[-1].record):
            _check_out_family(workspace, family, cache.cached_files(workspace, version))
    repository.point_at(workspace, version)
