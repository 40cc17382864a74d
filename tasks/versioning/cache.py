"""The files in DVC's cache and on its remote: versions of `data/`, what stages made, and the record of their runs."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tasks.core.documents import read_yaml
from tasks.core.errors import ServiceError
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.versioning.repository import push_stages, recorded

CACHE = ".dvc/cache"


def cached_path(workspace: Workspace, md5: str) -> Path:
    """Return where the cache keeps the file with this hash, whether it is there or not."""
    return workspace.root / f"{CACHE}/files/md5/{md5[:2]}/{md5[2:]}"


def listing(workspace: Workspace, md5: str) -> dict[str, str]:
    """Return the hashes of a cached folder's files, by path.

    It is empty if the cache and the remote lack the folder.
    """
    if not md5.endswith(".dir"):
        return {}
    file = cached_path(workspace, md5)
    workspace.remote_store.fetch([file])
    return {entry["relpath"]: entry["md5"] for entry in json.loads(file.read_bytes())} if file.exists() else {}


def cached_files(workspace: Workspace, version: str) -> dict[str, Path]:
    """Return where the cache keeps each file of a version of `data/`, by its path in that folder."""
    return {name: cached_path(workspace, md5) for name, md5 in listing(workspace, version).items()}


def read(workspace: Workspace, md5: str) -> bytes | None:
    """Return a file's content from the cache or the remote, or None if neither has it."""
    file = cached_path(workspace, md5)
    return file.read_bytes() if file.exists() else workspace.remote_store.read(file)


def secure(workspace: Workspace, version: str, names: Iterable[str]) -> None:
    """See that the cache and the remote hold these files of `data/`.

    DVC only logs a copy into its cache that fails. Its push takes a folder that the remote lists for a whole one, and
    so would skip a photo that was erased or lost there and has come back.
    """
    hashes = listing(workspace, version)
    places = {}
    for name in names:
        if name not in hashes:
            raise ServiceError(f"DVC did not version data/{name}. Is the disk full, or does .dvcignore name it?")
        places[name] = cached_path(workspace, hashes[name])
        if not places[name].exists():
            write_whole(places[name], (workspace.root / "data" / name).read_bytes())
    workspace.remote_store.send(set(places.values()))
    workspace.remote_store.send([cached_path(workspace, version)])


def _runs(workspace: Workspace) -> list[Path]:
    return list((workspace.root / CACHE / "runs").glob("*/*/[!.]*"))


def _stage_outputs(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """The path and hash of everything that any stage ever made."""
    for run in _runs(workspace):
        yield from ((out["path"], out["md5"]) for out in read_yaml(run)["outs"])


def shareable(workspace: Workspace) -> set[Path]:
    """Return all files in the cache but the packs."""
    packs = {cached_path(workspace, md5) for _, md5 in _stage_outputs(workspace) if not md5.endswith(".dir")}
    return set((workspace.root / CACHE).glob("files/md5/*/[!.]*")) - packs


def _drop(workspace: Workspace, hashes: Iterable[str]) -> int:
    files = list(filter(Path.exists, (cached_path(workspace, md5) for md5 in set(hashes))))
    size = sum(file.stat().st_size for file in files)
    for file in files:
        file.unlink()
    return size


def cached_folders(workspace: Workspace) -> set[str]:
    """Return the hash of every folder whose listing is in this cache."""
    return {file.parent.name + file.name for file in (workspace.root / CACHE).glob("files/md5/*/*.dir")}


def derived_pictures(workspace: Workspace, model_name: str) -> set[str]:
    """Return the hashes of a model's packs and picture sheets, which hold the pixels of its photos."""
    made = [md5 for path, md5 in _stage_outputs(workspace) if path.startswith(f"stages/{model_name}/")]
    packs = {md5 for md5 in made if not md5.endswith(".dir")}
    return packs | {md5 for folder in made for name, md5 in listing(workspace, folder).items() if name.endswith(".png")}


def forget(workspace: Workspace, hashes: set[str]) -> None:
    """Destroy these files in the cache and on the remote."""
    workspace.remote_store.drop(cached_path(workspace, md5) for md5 in hashes)
    _drop(workspace, hashes)


def _with_files(workspace: Workspace, hashes: Iterable[str]) -> set[str]:
    """These hashes, and those of the files in each that is a folder."""
    return {part for md5 in hashes for part in (md5, *listing(workspace, md5).values())}


def drop_old_outputs(workspace: Workspace, keep: Iterable[str]) -> int:
    """Remove from the cache all stage outputs but the current ones and those in `keep`. Returns the bytes freed."""
    current = [md5 for stage in recorded(workspace).values() for md5 in stage["outs"].values()]
    outputs = _with_files(workspace, (md5 for _, md5 in _stage_outputs(workspace)))
    return _drop(workspace, outputs - _with_files(workspace, [*current, *keep]))


def send_stages(workspace: Workspace) -> None:
    """Push the trained stages, so that no other clone trains them again. Packs are large and quickly made, and stay."""
    made = {md5 for stage in recorded(workspace).values() for md5 in stage["outs"].values() if md5.endswith(".dir")}
    hashes = _with_files(workspace, made)
    push_stages(workspace, [md5 for md5 in hashes if cached_path(workspace, md5).exists()])
