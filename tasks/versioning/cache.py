"""The files in DVC's cache and on its remote: versions of `data/`, what stages made, and the record of their runs."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from tasks.documents import read_yaml
from tasks.intake.samples import NAME_DIGITS
from tasks.versioning.repository import recorded
from tasks.workspace import Workspace

CACHE = ".dvc/cache"


def _cached(workspace: Workspace, md5: str) -> Path:
    return workspace.root / f"{CACHE}/files/md5/{md5[:2]}/{md5[2:]}"


def _listing(workspace: Workspace, md5: str) -> dict[str, str]:
    """The hashes of a cached folder's files, by their paths in it."""
    if not md5.endswith(".dir"):
        return {}
    workspace.shelf.fetch([file := _cached(workspace, md5)])
    return {entry["relpath"]: entry["md5"] for entry in json.loads(file.read_bytes())} if file.exists() else {}


def cached_files(workspace: Workspace, version: str) -> dict[str, Path]:
    """Where the cache keeps each file of a version of `data/`, by its path in that folder."""
    return {name: _cached(workspace, md5) for name, md5 in _listing(workspace, version).items()}


def send_folder(workspace: Workspace, version: str, earlier: str = "") -> None:
    """What a folder has beyond its `earlier` version. Its listing goes last, and so shows that it is whole."""
    if workspace.team:
        new = set(_listing(workspace, version).values()) - set(_listing(workspace, earlier).values())
        workspace.shelf.send(_cached(workspace, md5) for md5 in new)
        workspace.shelf.send([_cached(workspace, version)])


def _runs(workspace: Workspace) -> list[Path]:
    return list((workspace.root / CACHE / "runs").glob("*/*/[!.]*"))


def send_stages(workspace: Workspace) -> None:
    """So that no other clone trains them again. Packs stay here: they are large, and quickly made."""
    if workspace.team:
        made = {md5 for stage in recorded(workspace).values() for md5 in stage["outs"].values()}
        for md5 in (md5 for md5 in made if md5.endswith(".dir")):
            if _cached(workspace, md5).exists() and not workspace.shelf.holds(_cached(workspace, md5)):
                send_folder(workspace, md5)
        workspace.shelf.send(set(_runs(workspace)) - set(workspace.shelf.listed(workspace.root / CACHE / "runs")))


def fetch_runs(workspace: Workspace) -> None:
    workspace.shelf.fetch(workspace.shelf.listed(workspace.root / CACHE / "runs"))


def _stage_outputs(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """The path and hash of everything that any stage ever made."""
    for run in _runs(workspace):
        yield from ((out["path"], out["md5"]) for out in read_yaml(run)["outs"])


def shareable(workspace: Workspace) -> set[Path]:
    """All in the cache but the packs."""
    packs = {_cached(workspace, md5) for _, md5 in _stage_outputs(workspace) if not md5.endswith(".dir")}
    return set((workspace.root / CACHE).glob("files/md5/*/[!.]*")) - packs


def _drop(workspace: Workspace, hashes: Iterable[str]) -> int:
    files = [file for md5 in set(hashes) if (file := _cached(workspace, md5)).exists()]
    size = sum(file.stat().st_size for file in files)
    for file in files:
        file.unlink()
    return size


def forget(workspace: Workspace, photos: set[str], family: str, versions: Iterable[str]) -> None:
    """Remove the photos with these SHA-256 digests, and the family's packs and picture sheets, here and remotely."""
    stems = {photo[:NAME_DIGITS] for photo in photos}
    made = [md5 for path, md5 in _stage_outputs(workspace) if path.startswith(f"stages/{family}/")]
    doomed = {md5 for md5 in made if not md5.endswith(".dir")}
    doomed |= {md5 for folder in made for name, md5 in _listing(workspace, folder).items() if name.endswith(".png")}
    cached = (file.parent.name + file.name for file in (workspace.root / CACHE).glob("files/md5/*/*.dir"))
    for version in {*versions, *cached}:
        doomed |= {md5 for name, md5 in _listing(workspace, version).items() if PurePosixPath(name).stem in stems}
    workspace.shelf.drop(_cached(workspace, md5) for md5 in doomed)
    _drop(workspace, doomed)


def drop_old_outputs(workspace: Workspace, keep: Iterable[str]) -> int:
    """Remove from the cache all stage outputs but the current ones and those in `keep`. Returns the bytes freed."""

    def with_files(hashes: Iterable[str]) -> set[str]:
        return {part for md5 in hashes for part in (md5, *_listing(workspace, md5).values())}

    current = [md5 for stage in recorded(workspace).values() for md5 in stage["outs"].values()]
    return _drop(workspace, with_files(md5 for _, md5 in _stage_outputs(workspace)) - with_files([*current, *keep]))
