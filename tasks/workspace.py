"""A workspace: a git and DVC repository with settings, data, and state that is embedded or a team's."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from tasks.errors import ServiceError, UsageError
from tasks.progress import say
from tasks.store import Shelf, Store
from tasks.versioning.git import Git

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
PUSHES = 5
DATABASES = ("ledger.db", "mlflow.db", "optuna.db")
SHARED_STATE = ("store", "previews")
"""The folders of `.linewarden/` that a team keeps on its DVC remote."""

_PACKAGED = Path(__file__).with_name("shipped")
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1]
"""Where the files of a new workspace lie: in the wheel, or at the root of a checkout."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    actor: str

    @classmethod
    def find(cls, start: Path) -> "Workspace | None":
        for folder in (start.resolve(), *start.resolve().parents):
            if (folder / ".linewarden").is_dir() or all((folder / name).is_file() for name in (GRAPH, GATES)):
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

    def data(self, family: str) -> Path:
        return self.root / "data" / family

    def lock(self, name: str) -> FileLock:
        """An operating-system lock, which a killed process gives up."""
        return FileLock(self.state / f"{name}.lock", is_singleton=True)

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

                held.enter_context(advisory_lock(self.team.database, name, waiting))
            yield

    def working(self) -> AbstractContextManager[None]:
        """Queue behind any other command that changes data or trains. Decisions and predictions never take this."""
        notice = "Another ingest or retrain is running in this workspace. Waiting for it to finish."
        return self.team_lock("work", lambda: say(notice))

    def pull(self) -> None:
        if self.team:
            with self._changing_git():
                self.git.pull(GENERATED, self.actor)

    def commit(self, paths: Sequence[str], message: str) -> None:
        """In a team, it is also pushed. A teammate who pushed first is merged."""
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
