"""A workspace on one host: its databases are SQLite files, and its commits stay in its own git repository."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import sqlalchemy as sa

from tasks.core.database import file_url
from tasks.core.store import RemoteStore
from tasks.core.workspace import STATE, Backend, Services, Workspace, file_lock
from tasks.versioning.git import Git
from tasks.versioning.protection import protect


class LocalBackend(Backend):
    """It never pulls or pushes, whatever remotes git or DVC have."""

    is_shared = False

    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git(root)
        self.services = Services()

    def remote(self, root: Path) -> RemoteStore:
        return RemoteStore()

    def database(self, name: str, *, create: bool) -> sa.URL | None:
        file = self.root / STATE / f"{name}.db"
        if create and not file.exists():
            # SQLite would make its file writable by its owner alone, whatever the umask allows.
            file.parent.mkdir(exist_ok=True)
            file.touch()
        return file_url(file) if file.exists() else None

    def shared_lock(self, name: str, waiting: Callable[[], None]) -> AbstractContextManager[Callable[[], None]]:
        return nullcontext(lambda: None)

    def fetch(self) -> None:
        return

    def pull(self, actor: str) -> None:
        return

    def commit(self, paths: Sequence[str], message: str, actor: str) -> None:
        with self._changing_git():
            protect(self.root)
            self.git.commit(paths, message, actor)

    def tag(self, name: str, commit: str) -> None:
        self.git.tag(name, commit)

    @contextmanager
    def _changing_git(self) -> Iterator[None]:
        with file_lock(self.root, "git"):
            marker = self.root / STATE / "committing"
            if marker.exists():
                # Our last commit was cut off, so a lock of git's that outlasts a moment is that commit's.
                time.sleep(1)
                self.git.drop_locks()
            marker.touch()
            try:
                yield
            finally:
                marker.unlink()


def local_workspace(root: Path, actor: str) -> Workspace:
    """Return a workspace on this host alone, such as a scratch folder or a backup that is being written."""
    return Workspace(root, actor, LocalBackend(root))
