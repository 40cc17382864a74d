"""DVC: versions of the data, and the record and cache of stages. Callers hold the workspace's lock."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from tasks.documents import DocumentError, read_text, read_yaml
from tasks.errors import ServiceError
from tasks.intake.samples import NAME_DIGITS
from tasks.store import write_whole
from tasks.workspace import PARAMS, Workspace

POINTER = "data.dvc"
LOCK = "dvc.lock"
CACHE = ".dvc/cache"


@contextmanager
def _repository(workspace: Workspace) -> Iterator[Any]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    # A killed command can leave this file empty, which DVC treats as fatal. Our own lock makes it safe to drop.
    rwlock = workspace.root / ".dvc" / "tmp" / "rwlock"
    if rwlock.exists() and not rwlock.stat().st_size:
        rwlock.unlink()
    # DVC reads params.yaml too, and only as UTF-8.
    params = workspace.root / PARAMS
    if not params.read_bytes().endswith(text := read_text(params).encode()):
        write_whole(params, text)
    config = {"core": {"site_cache_dir": os.environ.get("DVC_SITE_CACHE_DIR", str(workspace.state / "dvc"))}}
    try:
        with chdir(workspace.root), Repo(str(workspace.root), config=config) as repository:
            repository.scm_context.quiet = True
            yield repository
    except DvcException as error:
        raise ServiceError(f"DVC failed in {workspace.root}: {error} {error.__cause__ or ''}".strip()) from error


def data_version(workspace: Workspace) -> str:
    return read_yaml(workspace.root / POINTER)["outs"][0]["md5"]


def add_data(workspace: Workspace, changed: Sequence[Path] = ()) -> str:
    """Version `data/`. Naming what changed spares a walk over all the rest."""
    with _repository(workspace) as repository:
        known = (workspace.root / POINTER).exists() and repository.cache.local.exists(data_version(workspace))
        repository.add([str(path) for path in changed] if changed and known else "data", relink=False)
    return data_version(workspace)


def reproduce(workspace: Workspace, name: str, run: Callable[[], None], *, force: bool = False) -> bool:
    """Bring a stage up to date as `dvc repro` would, but in this process. Returns whether it came from the cache."""
    from dvc.stage.cache import RunCacheNotFoundError

    with _repository(workspace) as repository, repository.lock:
        stage = repository.stage.get_target(name)
        if not force and not stage.changed():
            return True
        stage.remove_outs(ignore_remove=False, force=True)
        try:
            if force:
                raise RunCacheNotFoundError(stage)
            repository.stage_cache.restore(stage)
            cached = True
        except RunCacheNotFoundError:
            run()
            cached = False
        stage.save(run_cache=not force)
        stage.commit()
        stage.dump(update_pipeline=False)
    return cached


def mend_record(workspace: Workspace) -> None:
    """DVC rewrites `dvc.lock` in place, so a kill can leave half of it. The run cache restores all that it said."""
    try:
        recorded(workspace)
    except (DocumentError, LookupError, TypeError, AttributeError):
        (workspace.root / LOCK).unlink()


def recorded(workspace: Workspace) -> dict[str, dict[str, dict[str, str]]]:
    """For each stage in `dvc.lock`, the hashes of its `deps` and `outs` by path."""
    if not (workspace.root / LOCK).exists():
        return {}
    return {
        name: {side: {file["path"]: file["md5"] for file in stage.get(side, [])} for side in ("deps", "outs")}
        for name, stage in read_yaml(workspace.root / LOCK)["stages"].items()
    }


def _cached(root: Path, md5: str) -> Path:
    return root / CACHE / "files" / "md5" / md5[:2] / md5[2:]


def _listing(root: Path, md5: str) -> dict[str, str]:
    """The hashes of a cached folder's files, by their paths in it."""
    if not md5.endswith(".dir") or not _cached(root, md5).exists():
        return {}
    return {file["relpath"]: file["md5"] for file in json.loads(_cached(root, md5).read_bytes())}


def cached_files(workspace: Workspace, version: str) -> dict[str, Path]:
    """Where the cache keeps each file of a version of `data/`, by its path in that folder."""
    return {name: _cached(workspace.root, md5) for name, md5 in _listing(workspace.root, version).items()}


def _stage_outputs(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """The path and hash of everything that any stage ever made."""
    for run in (workspace.root / CACHE / "runs").glob("*/*/*"):
        yield from ((out["path"], out["md5"]) for out in read_yaml(run)["outs"])


def _drop(workspace: Workspace, hashes: Iterable[str]) -> int:
    files = [file for md5 in set(hashes) if (file := _cached(workspace.root, md5)).exists()]
    size = sum(file.stat().st_size for file in files)
    for file in files:
        file.unlink()
    return size


def forget(workspace: Workspace, photos: set[str], family: str) -> None:
    """Remove from the cache the photos with these SHA-256 digests, and the family's packs and picture sheets."""
    stems, root = {photo[:NAME_DIGITS] for photo in photos}, workspace.root
    made = [md5 for path, md5 in _stage_outputs(workspace) if path.startswith(f"stages/{family}/")]
    doomed = [md5 for md5 in made if not md5.endswith(".dir")]
    doomed += [md5 for folder in made for name, md5 in _listing(root, folder).items() if name.endswith(".png")]
    for folder in (root / CACHE / "files" / "md5").glob("*/*.dir"):
        files = _listing(root, folder.parent.name + folder.name)
        doomed += [md5 for name, md5 in files.items() if PurePosixPath(name).stem in stems]
    _drop(workspace, doomed)


def drop_old_outputs(workspace: Workspace, keep: Iterable[str]) -> int:
    """Remove from the cache all stage outputs but the current ones and those in `keep`. Returns the bytes freed."""

    def with_files(hashes: Iterable[str]) -> set[str]:
        return {part for md5 in hashes for part in (md5, *_listing(workspace.root, md5).values())}

    current = [md5 for stage in recorded(workspace).values() for md5 in stage["outs"].values()]
    return _drop(workspace, with_files(md5 for _, md5 in _stage_outputs(workspace)) - with_files([*current, *keep]))
