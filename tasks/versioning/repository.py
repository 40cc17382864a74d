"""DVC: versions of the data, and the record and cache of stages. Callers hold the workspace's lock."""

import logging
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from tasks.core.documents import DocumentError, dump_yaml, read_text, read_yaml
from tasks.core.errors import NEEDS_EXTRA, LinewardenError, ServiceError, UsageError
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
    """Make this address DVC's default remote, under the name `team`. One that DVC refuses raises UsageError."""
    from dvc.config import Config, ConfigError

    try:
        with Config(str(root / ".dvc")).edit() as settings:
            settings["core"]["remote"] = "team"
            settings["remote"]["team"] = {"url": address} | ({"endpointurl": endpoint} if endpoint else {})
    except ConfigError as error:
        raise UsageError(f"DVC cannot keep files at {address}: {error}") from error
    remote.cache_clear()


def _missing_plugin(error: ImportError) -> str:
    """DVC's own message names the plug-in, as in "gs is supported, but requires 'dvc-gs' to be installed"."""
    plugin = re.search(r"dvc-\w+", str(error))
    if not plugin:
        return f"The DVC remote needs a package that is not installed: {error}"
    if plugin[0] == "dvc-s3":
        return NEEDS_EXTRA.format("A DVC remote on S3", "team")
    return f"The DVC remote needs DVC's plug-in {plugin[0]}. Run `pip install {plugin[0]}`."


@cache
def remote(root: Path) -> tuple[Any, str]:
    """Return the file system of DVC's default remote, and the remote's path in it. With none, raise UsageError."""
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
        raise UsageError(_missing_plugin(error)) from error
    except ConfigError as error:
        raise UsageError(f"{root / '.dvc/config'}: {error}") from error


def points_at(workspace: Workspace, version: str) -> bool:
    """Return whether `data.dvc` names this version. One that is missing or in conflict does not."""
    try:
        return data_version(workspace) == version
    except DocumentError, LookupError, TypeError:
        return False


def point_at(workspace: Workspace, version: str) -> None:
    """Make `data.dvc` name this version. No other file changes."""
    if not points_at(workspace, version):
        pointer = {"outs": [{"md5": version, "hash": "md5", "path": "data"}]}
        write_whole(workspace.root / POINTER, dump_yaml(pointer, "The version that the ledger names."))


def data_version(workspace: Workspace) -> str:
    """Return the version that `data.dvc` names."""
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
            cached = False
        if not cached:
            run()
        workspace.require_locks()
        stage.save(run_cache=not force)
        stage.commit()
        stage.dump(update_pipeline=False)
    return cached


def are_current(workspace: Workspace, names: Sequence[str]) -> bool:
    """Return whether these stages' outputs are there, and were made from today's inputs and settings."""
    with _repository(workspace) as repository, repository.lock:
        return not any(repository.stage.get_target(name).changed() for name in names)


def mend_record(workspace: Workspace) -> None:
    """Delete a `dvc.lock` that a kill left half written. The run cache restores all that it said."""
    try:
        recorded(workspace)
    except DocumentError, LookupError, TypeError, AttributeError:
        (workspace.root / LOCK).unlink()


def recorded(workspace: Workspace) -> dict[str, dict[str, dict[str, str]]]:
    """Return, for each stage in `dvc.lock`, the hashes of its `deps` and `outs` by path."""
    if not (workspace.root / LOCK).exists():
        return {}
    return {
        name: {side: {file["path"]: file["md5"] for file in stage.get(side, [])} for side in ("deps", "outs")}
        for name, stage in read_yaml(workspace.root / LOCK)["stages"].items()
    }


@contextmanager
def _with_remote(workspace: Workspace) -> Iterator[Any]:
    try:
        with _repository(workspace) as repository:
            yield repository
    except LinewardenError:
        raise
    except ImportError as error:
        raise UsageError(_missing_plugin(error)) from error
    except Exception as error:  # Each kind of remote raises its own.
        raise ServiceError(f"The DVC remote cannot be used: {error or type(error).__name__}") from None


def _run_cache_remote(repository: Any) -> Any:
    """DVC's own `push` and `pull` of the run cache would copy every record again each time."""
    return repository.cloud.get_remote_odb(hash_name="md5-dos2unix")


def push_stages(workspace: Workspace, hashes: Sequence[str]) -> None:
    """Push these files of the cache, and the run cache, to a team's remote. A single host pushes nothing."""
    if not workspace.remote_store.name:
        return
    from dvc_data.hashfile.hash_info import HashInfo

    with _with_remote(workspace) as repository:
        failed = repository.cloud.push([HashInfo("md5", md5) for md5 in hashes]).failed
        if failed:
            raise ServiceError(f"DVC could not push {len(failed)} files of the trained stages to its remote.")
        repository.stage_cache.transfer(repository.cache.legacy, _run_cache_remote(repository), force=False)


def pull_run_cache(workspace: Workspace) -> None:
    """Pull DVC's record of the stages that a team's other clones have run. A single host pulls nothing."""
    if workspace.remote_store.name:
        with _with_remote(workspace) as repository:
            repository.stage_cache.transfer(_run_cache_remote(repository), repository.cache.legacy, force=False)
