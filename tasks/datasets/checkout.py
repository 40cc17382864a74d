"""Makes `data/` and `data.dvc` the version that the ledger names, whatever git or DVC last made of them."""

from collections.abc import Collection
from pathlib import Path

from models.folders import file_digest
from tasks.core.progress import each, say
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.domain.samples import files_of
from tasks.formats.label_archives import is_label_archive
from tasks.formats.manifest import MANIFEST, POSITIONS, decode_manifest
from tasks.ledger.history import History
from tasks.ledger.records import DataChange
from tasks.versioning import cache, repository


def is_checked_out(workspace: Workspace, model_name: str, data: DataChange) -> bool:
    manifest = workspace.data(model_name) / MANIFEST
    return manifest.exists() and file_digest(manifest) == data.manifest


def photos_of(workspace: Workspace, data: DataChange) -> dict[str, str]:
    """Return the digest of each photo of a data version, by its name in the model's folder."""
    return files_of(decode_manifest(workspace.store.get(data.manifest)))


def cached_copies(workspace: Workspace, history: History, model_name: str, names: Collection[str]) -> dict[str, Path]:
    """Return where DVC's cache would keep these files, by the newest data version that lists each."""
    found: dict[str, Path] = {}
    for entry in reversed(history.recorded(DataChange)):
        if len(found) == len(names):
            break
        hashes = cache.listing(workspace, entry.record.data_version)
        listed = (name for name in names if name not in found and f"{model_name}/{name}" in hashes)
        found |= {name: cache.cached_path(workspace, hashes[f"{model_name}/{name}"]) for name in listed}
    return found


def restore_missing(workspace: Workspace, history: History, model_name: str, names: Collection[str]) -> list[str]:
    """Copy those of these files that `data/` lacks from the cache or the remote. Returns those that are lost."""
    folder = workspace.data(model_name)
    missing = [name for name in names if not (folder / name).exists()]
    copies = cached_copies(workspace, history, model_name, missing)
    workspace.remote_store.fetch(copies.values())

    def restore(name: str) -> None:
        write_whole(folder / name, copies[name].read_bytes(), lasting=False)

    list(each("Checking out photos", restore, [name for name in copies if copies[name].exists()]))
    return [name for name in missing if not (folder / name).exists()]


def _batch_files(workspace: Workspace, model_name: str, version: str) -> set[str]:
    listed = cache.listing(workspace, version)
    return {name.partition("/")[2] for name in listed if name.startswith(f"{model_name}/batches/")}


def _check_out_model(workspace: Workspace, history: History, model_name: str, version: str) -> list[Path]:
    """The manifest goes last, so a checkout that was cut off is made again."""
    folder = workspace.data(model_name)
    data = history[model_name].data[-1].record
    photos = photos_of(workspace, data)
    wanted = photos.keys() | set(filter(is_label_archive, _batch_files(workspace, model_name, version)))
    lost = restore_missing(workspace, history, model_name, wanted)
    if (folder / MANIFEST).exists():
        say(f"{model_name}: bringing data/ to the version that the ledger names.")
        versions = {entry.record.manifest: entry.record.data_version for entry in history[model_name].data}
        present = versions.get(file_digest(folder / MANIFEST), "")
        for name in _batch_files(workspace, model_name, present) - wanted:
            (folder / name).unlink(missing_ok=True)
    write_whole(folder / POSITIONS, workspace.store.get(data.positions))
    write_whole(folder / MANIFEST, workspace.store.get(data.manifest))
    return [folder / name for name in lost if name in photos]


def check_out(workspace: Workspace) -> list[Path]:
    """Bring `data/` to the ledger's version, and return the photos that it needed and found nowhere.

    Files that were put there by hand stay.
    """
    history = History.of(workspace)
    version = history.data_version
    if not version:
        return []
    lost = []
    for model_history in history.models.values():
        if model_history.data and not is_checked_out(workspace, model_history.name, model_history.data[-1].record):
            lost += _check_out_model(workspace, history, model_history.name, version)
    repository.point_at(workspace, version)
    return lost
