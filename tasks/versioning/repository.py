"""DVC: versions of the data, and the record and cache of stages. Callers hold the workspace's lock."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from tasks.core.documents import DocumentError, dump_yaml, read_text, read_yaml
from tasks.core.errors import NEEDS_EXTRA, ServiceError, UsageError
from tasks.core.progress import busy
from tasks.core.store import write_whole, writing_to
from tasks.core.workspace import LOCK, PARAMS, POINTER, Workspace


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
    text = read_text(params).encode()
    if not params.read_bytes().endswith(text):
        write_whole(params, text)
    config = {"core": {"site_cache_dir": os.environ.get("DVC_SITE_CACHE_DIR", str(workspace.state / "dvc"))}}
    try:
        with (
            writing_to(workspace.root / ".dvc"),
            chdir(workspace.root),
            Repo(str(workspace.root), config=config) as repository,
        ):
            repository.scm_context.quiet = True
            yield repository
    except (DvcException, sqlite3.Error) as error:
        raise ServiceError(f"DVC failed in {workspace.root}: {error} {error.__cause__ or ''}".strip()) from error


def set_remote(root: Path, address: str, endpoint: str | None) -> None:
    from dvc.config import Config, ConfigError

    try:
        with Config(str(root / ".dvc")).edit() as settings:
            settings["core"]["remote"] = "team"
            settings["remote"]["team"] = {"url": address} | ({"endpointurl": endpoint} if endpoint else {})
    except ConfigError as error:
        raise UsageError(f"DVC cannot keep files at {address}: {error}") from error
    remote.cache_clear()


@cache
def remote(root: Path) -> tuple[Any, str]:
    """The file system of DVC's default remote, and the remote's path in it."""
    from dvc.config import Config, ConfigError
    from dvc.fs import get_cloud_fs

    try:
        settings = Config(str(root / ".dvc"))
        name = settings["core"].get("remote")
        if not name:
            raise UsageError(f"A team needs a default DVC remote, and {root / '.dvc/config'} names none.")
        kind, options, path = get_cloud_fs(settings, name=name)
        return kind(**options, use_listings_cache=False), path.rstrip("/")
    except ImportError as error:
        raise UsageError(NEEDS_EXTRA.format(f"The DVC remote ({error})", "team")) from error
    except ConfigError as error:
        raise UsageError(f"{root / '.dvc/config'}: {error}") from error


def points_at(workspace: Workspace, version: str) -> bool:
    """Whether `data.dvc` names this version. One that is missing, or that a merge left in conflict, does not."""
    try:
        return data_version(workspace) == version
    except (DocumentError, LookupError, TypeError):
        return False


def point_at(workspace: Workspace, version: str) -> None:
    if not points_at(workspace, version):
        pointer = {"outs": [{"md5": version, "hash": "md5", "path": "data"}]}
        write_whole(workspace.root / POINTER, dump_yaml(pointer, "The version that the ledger names."))


def data_version(workspace: Workspace) -> str:
    return read_yaml(workspace.root / POINTER)["outs"][0]["md5"]


def add_data(workspace: Workspace, changed: Sequence[Path] = ()) -> str:
    """Version `data/`. Naming what changed spares a walk over all the rest."""
    with busy("Versioning the data"), _repository(workspace) as repository:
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
            repository.stage_cache.restore(stage, pull=bool(workspace.remote_store.name))
            cached = True
        except RunCacheNotFoundError:
            run()
            cached = False
        workspace.require_locks()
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
