"""Makes `data/` and `data.dvc` the version that the ledger names, whatever git or DVC last made of them."""

from collections.abc import Collection
from pathlib import Path

from models.folders import file_digest
from tasks.intake.files import files_of, is_label_archive
from tasks.intake.manifest import MANIFEST, POSITIONS, decode_manifest
from tasks.progress import each, say
from tasks.promotion.history import History
from tasks.promotion.records import DataChange
from tasks.store import write_whole
from tasks.versioning import cache, repository
from tasks.workspace import Workspace


def is_checked_out(workspace: Workspace, family: str, data: DataChange) -> bool:
    manifest = workspace.data(family) / MANIFEST
    return manifest.exists() and file_digest(manifest) == data.manifest


def photos_of(workspace: Workspace, data: DataChange) -> dict[str, str]:
    """The digest of each photo of this version, by its name in the family's folder."""
    return files_of(decode_manifest(workspace.store.get(data.manifest)))


def cached_copies(workspace: Workspace, history: History, family: str, names: Collection[str]) -> dict[str, Path]:
    """Where DVC's cache would keep these files of a family, by the newest data version that lists each."""
    found: dict[str, Path] = {}
    for entry in reversed(history.recorded(DataChange)):
        if len(found) == len(names):
            break
        hashes = cache.listing(workspace, entry.record.data_version)
        listed = (name for name in names if name not in found and f"{family}/{name}" in hashes)
        found |= {name: cache.cached_path(workspace, hashes[f"{family}/{name}"]) for name in listed}
    return found


def restore_missing(workspace: Workspace, history: History, family: str, names: Collection[str]) -> list[str]:
    """Copy those of these files that `data/` lacks from the cache or the remote. Returns those that are lost."""
    folder = workspace.data(family)
    missing = [name for name in names if not (folder / name).exists()]
    copies = cached_copies(workspace, history, family, missing)
    workspace.shelf.fetch(copies.values())

    def restore(name: str) -> None:
        write_whole(folder / name, copies[name].read_bytes(), lasting=False)

    list(each("Checking out photos", restore, [name for name in copies if copies[name].exists()]))
    return [name for name in missing if not (folder / name).exists()]


def _batch_files(workspace: Workspace, family: str, version: str) -> set[str]:
    listed = cache.listing(workspace, version)
    return {name.partition("/")[2] for name in listed if name.startswith(f"{family}/batches/")}


def _check_out_family(workspace: Workspace, history: History, family: str, version: str) -> list[Path]:
    """The manifest goes last, so a checkout that was cut off is made again."""
    folder = workspace.data(family)
    data = history[family].data[-1].record
    photos = photos_of(workspace, data)
    wanted = photos.keys() | set(filter(is_label_archive, _batch_files(workspace, family, version)))
    lost = restore_missing(workspace, history, family, wanted)
    if (folder / MANIFEST).exists():
        say(f"{family}: bringing data/ to the version that the ledger names.")
        versions = {entry.record.manifest: entry.record.data_version for entry in history[family].data}
        present = versions.get(file_digest(folder / MANIFEST), "")
        for name in _batch_files(workspace, family, present) - wanted:
            (folder / name).unlink(missing_ok=True)
    write_whole(folder / POSITIONS, workspace.store.get(data.positions))
    write_whole(folder / MANIFEST, workspace.store.get(data.manifest))
    return [folder / name for name in lost if name in photos]


def check_out(workspace: Workspace) -> list[Path]:
    """Files that were put there by hand stay. Returns the photos that it needed and found nowhere."""
    history = History.of(workspace)
    changes = history.recorded(DataChange)
    if not changes:
        return []
    version = changes[-1].record.data_version
    lost = []
    for family in history.families.values():
        if family.data and not is_checked_out(workspace, family.name, family.data[-1].record):
            lost += _check_out_family(workspace, history, family.name, version)
    repository.point_at(workspace, version)
    return lost
