"""DVC: versions of the data, and the record and cache of stages. Callers hold the workspace's lock."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from tasks.documents import read_text, read_yaml
from tasks.errors import ServiceError
from tasks.intake.samples import NAME_DIGITS
from tasks.store import write_whole
from tasks.workspace import PARAMS, Workspace

POINTER = "data.dvc"
LOCK = "dvc.lock"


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


def recorded(workspace: Workspace) -> dict[str, dict[str, dict[str, str]]]:
    """For each stage in `dvc.lock`, the hashes of its `deps` and `outs` by path."""
    return {
        name: {side: {file["path"]: file["md5"] for file in stage.get(side, [])} for side in ("deps", "outs")}
        for name, stage in read_yaml(workspace.root / LOCK)["stages"].items()
    }


def forget(workspace: Workspace, photos: set[str], family: str) -> None:
    """Remove from DVC's cache the photos with these SHA-256 digests, and the family's packs and picture sheets."""
    stems = {photo[:NAME_DIGITS] for photo in photos}
    with _repository(workspace) as repository:
        cache = repository.cache.local
        outs = [out for run in Path(repository.stage_cache.cache_dir).glob("*/*/*") for out in read_yaml(run)["outs"]]
        made = {out["md5"] for out in outs if out["path"].startswith(f"stages/{family}/")}
        doomed = {md5 for md5 in made if not md5.endswith(".dir")}
        for listing in Path(cache.path).glob("*/*.dir"):
            of_stage = listing.parent.name + listing.name in made
            for file in json.loads(listing.read_bytes()):
                name = PurePosixPath(file["relpath"])
                if name.stem in stems or (of_stage and name.suffix == ".png"):
                    doomed.add(file["md5"])
        for md5 in doomed:
            Path(cache.oid_to_path(md5)).unlink(missing_ok=True)
