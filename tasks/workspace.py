"""A workspace: a git and DVC repository with settings, data, and state that is embedded or a team's."""

import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from tasks.errors import Refused, ServiceError, UsageError
from tasks.progress import say
from tasks.store import Shelf, Store
from tasks.versioning.git import Git
from tasks.versioning.protection import protect

if TYPE_CHECKING:
    import sqlalchemy as sa

    from tasks.team.settings import Team

PARAMS = "params.yaml"
GATES = "gates.yaml"
GRAPH = "dvc.yaml"
RUN = "run.yaml"
TUNED = "tuned.yaml"
PLAN = "plan.yaml"
HEAD = "ledger.head"
POINTER = "data.dvc"
LOCK = "dvc.lock"
TEAM = "team.yaml"
DEPLOYMENTS = "prefect.yaml"
GENERATED = (GRAPH, RUN, TUNED, PLAN, HEAD, POINTER, LOCK, DEPLOYMENTS)
MOVED = "moved"
"""A file in the state of a workspace whose records now lie on a team's servers."""
PUSHES = 5
DATABASES = ("ledger.db", "mlflow.db", "optuna.db")
SHARED_STATE = ("store", "previews")
"""The folders of `.linewarden/` that a team keeps on its DVC remote."""

_PACKAGED = Path(__file__).with_name("shipped")
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1]
"""Where the files of a new workspace lie: in the wheel, or at the root of a checkout."""


_lock_checks: dict[tuple[Path, int], list[Callable[[], None]]] = defaultdict(list)
"""By workspace and thread, a check for each of the team's locks that is held."""


def _share_with_group(root: Path) -> None:
    """In a folder that is set up for a group (setgid, and writable by it), what one person writes the next can too."""
    mode = root.stat().st_mode
    if mode & stat.S_ISGID and mode & stat.S_IWGRP:
        os.umask(os.umask(0o077) & ~stat.S_IRWXG)


@dataclass(frozen=True)
class Workspace:
    root: Path
    actor: str

    @classmethod
    def find(cls, start: Path) -> "Workspace | None":
        for folder in (start.resolve(), *start.resolve().parents):
            if (folder / ".linewarden").is_dir() or all((folder / name).is_file() for name in (GRAPH, GATES)):
                _share_with_group(folder)
                protect(folder)
                return cls(folder, Git(folder).identity())
        return None

    @classmethod
    def open(cls, start: Path) -> "Workspace":
        if workspace := cls.find(start):
            return workspace
        raise UsageError(f"{start.resolve()} is not in a workspace. Make one with `linewarden init DIR`, or use -C.")

    @property
    def git(self) -> Git:
        return Git(self.root)

    @property
    def state(self) -> Path:
        (self.root / ".linewarden").mkdir(exist_ok=True)
        return self.root / ".linewarden"

    @cached_property
    def team(self) -> "Team | None":
        if not (self.root / TEAM).exists():
            return None
        from tasks.team.settings import Team, load_team

        return load_team(self.root / TEAM, Team)

    @property
    def shelf(self) -> Shelf:
        if not self.team:
            return Shelf()
        from tasks.team.shelf import RemoteShelf

        return RemoteShelf(self.root, self.root)

    @property
    def store(self) -> Store:
        return Store(self.state / "store", self.shelf)

    def database(self, name: str) -> "sa.URL":
        """The team's, or the embedded one of this name."""
        from tasks.team.database import file_url, server_url

        return server_url(self.team.database) if self.team else file_url(self.state / f"{name}.db")

    def create_database(self, name: str) -> None:
        """SQLite would make its file writable by its owner alone, whatever the umask allows."""
        if not self.team and not (self.state / f"{name}.db").exists():
            (self.state / f"{name}.db").touch()

    def require_not_moved(self) -> None:
        """Raise Refused in a workspace that moved to a team's servers, since its champions are out of date."""
        marker = self.root / ".linewarden" / MOVED
        if marker.exists():
            raise Refused(
                f"This workspace moved to {marker.read_text(encoding='utf-8')}. Work in a clone of the team's. "
                f"If that move was given up, delete {marker}."
            )

    def data(self, family: str) -> Path:
        return self.root / "data" / family

    def lock(self, name: str) -> FileLock:
        """An operating-system lock, which a killed process gives up."""
        return FileLock(self.state / f"{name}.lock", is_singleton=True)

    def reading_lock(self, name: str) -> AbstractContextManager[object]:
        """The lock, for a command that only reads. Whoever may not write here, as on a read-only copy, goes without."""
        file = self.state / f"{name}.lock"
        return self.lock(name) if os.access(file if file.exists() else self.state, os.W_OK) else nullcontext()

    @contextmanager
    def team_lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Held against this folder's other commands, and against all other clones'."""
        lock = self.lock(name)
        with ExitStack() as held:
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                waiting()
                held.enter_context(lock.acquire())
            if self.team and lock.lock_counter == 1:
                from tasks.team.database import advisory_lock

                checks = _lock_checks[self.root, threading.get_ident()]
                checks.append(held.enter_context(advisory_lock(self.team.database, name, waiting)))
                held.callback(checks.pop)
            yield

    def require_locks(self) -> None:
        """Raise ServiceError if a lock that this thread took was lost with its connection. Call it before writing."""
        for require_held in _lock_checks.get((self.root, threading.get_ident()), ()):
            require_held()

    def working(self) -> AbstractContextManager[None]:
        """Queue behind any other command that changes data or trains. Decisions and predictions never take this."""
        self.require_not_moved()
        notice = "Another ingest or retrain is running in this workspace. Waiting for it to finish."
        return self.team_lock("work", lambda: say(notice))

    def pull(self) -> None:
        if self.team:
            with self._changing_git():
                self.git.pull(GENERATED, self.actor)

    def commit(self, paths: Sequence[str], message: str) -> None:
        """In a team, it is also pushed. A teammate who pushed first is merged."""
        self.require_locks()
        protect(self.root)
        with self._changing_git():
            self.git.commit(paths, message, self.actor)
            for left in reversed(range(PUSHES if self.team else 0)):
                try:
                    return self.git.push()
                except ServiceError:
                    if not left:
                        raise
                    self.git.pull(GENERATED, self.actor)
        return None

    @contextmanager
    def _changing_git(self) -> Iterator[None]:
        with self.lock("git"):
            marker = self.state / "committing"
            if marker.exists():
                # Our last commit was cut off, so a lock of git's that outlasts a moment is that commit's.
                time.sleep(1)
                self.git.drop_locks()
            marker.touch()
            try:
                yield
            finally:
                marker.unlink()
