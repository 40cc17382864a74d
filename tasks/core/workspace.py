"""A workspace: a git and DVC repository with settings, data, and state that is embedded or a team's."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from filelock import FileLock, Timeout

from tasks.core.errors import Refused
from tasks.core.progress import say
from tasks.core.store import RemoteStore, Store

if TYPE_CHECKING:
    import sqlalchemy as sa

STATE = ".linewarden"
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
SCORES = "scores"
GX = "gx"
SUITES = f"{GX}/expectations"
GENERATED = (GRAPH, RUN, TUNED, PLAN, HEAD, POINTER, LOCK, DEPLOYMENTS, SCORES)
MOVED = "moved"
"""A file in the state of a workspace whose records now lie on a team's servers."""
DATABASES = ("ledger.db", "mlflow.db", "optuna.db")
SHARED_STATE = ("store", "previews")
"""The folders of `.linewarden/` that a team keeps on its DVC remote."""

_PACKAGED = Path(__file__).parents[1] / "shipped"
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2]
"""Where the files of a new workspace lie: in the wheel, or at the root of a checkout."""

_lock_checks: dict[tuple[Path, int], list[Callable[[], None]]] = defaultdict(list)
"""By workspace and thread, a check for each shared lock that is held."""


def file_lock(root: Path, name: str) -> FileLock:
    """Return a workspace's lock of this name. It is the operating system's, so a killed process gives it up."""
    (root / STATE).mkdir(exist_ok=True)
    return FileLock(root / STATE / f"{name}.lock", is_singleton=True)


@dataclass(frozen=True)
class Services:
    """The MLflow and Prefect servers that a workspace names. Without them it uses embedded ones."""

    mlflow: str | None = None
    mlflow_logins: tuple[str, ...] = ()
    prefect: str | None = None
    work_pool: str | None = None


class Backend(Protocol):
    """Where a workspace keeps its records: on this host alone, or on a team's servers."""

    is_shared: bool
    """Only backups and audits ask, since they read the servers instead of this folder."""
    services: Services

    def remote(self, root: Path) -> RemoteStore:
        """Return the shared storage, with its files named by where they would lie under `root`."""

    def database(self, name: str, *, create: bool) -> sa.URL | None:
        """Return the address of a database. A file that is not there is made if `create`, and else gives None."""

    def shared_lock(self, name: str, waiting: Callable[[], None]) -> AbstractContextManager[Callable[[], None]]:
        """Hold a lock against all other clones. It yields a function that raises ServiceError once the lock is lost."""

    def fetch(self) -> None:
        """Download the other clones' commits, and change no file."""

    def pull(self, actor: str) -> None:
        """Merge the other clones' commits. A clash in a file that people edit is a UsageError."""

    def commit(self, paths: Sequence[str], message: str, actor: str) -> None:
        """Commit these files if they changed, and share the commit. A failure of git is a ServiceError."""

    def tag(self, name: str, commit: str) -> None:
        """Set or move a tag, and share it."""


@dataclass(frozen=True, eq=False)
class Workspace:
    """A workspace as one command sees it. `tasks.operations.opening` makes these."""

    root: Path
    actor: str
    """The e-mail address of whoever is acting."""
    backend: Backend

    @property
    def state(self) -> Path:
        """The folder of all that git does not track."""
        (self.root / STATE).mkdir(exist_ok=True)
        return self.root / STATE

    @property
    def features(self) -> Path:
        """The cache of what frozen networks make of the training photos."""
        return self.state / "features"

    @property
    def remote_store(self) -> RemoteStore:
        """The storage that a team's clones share. A single host's holds nothing."""
        return self.backend.remote(self.root)

    @property
    def store(self) -> Store:
        """The files that the ledger names by digest."""
        return Store(self.state / "store", self.remote_store)

    def data(self, model_name: str) -> Path:
        """Return the folder of a model's photos and manifest."""
        return self.root / "data" / model_name

    def database(self, name: str) -> sa.URL:
        """Return the address of a database to write to."""
        url = self.backend.database(name, create=True)
        assert url
        return url

    def require_not_moved(self) -> None:
        """Raise Refused in a workspace that moved to a team's servers, since its champions are out of date."""
        marker = self.root / STATE / MOVED
        if marker.exists():
            raise Refused(
                f"This workspace moved to {marker.read_text(encoding='utf-8')}. Work in a clone of the team's. "
                f"If that move was given up, delete {marker}."
            )

    def lock(self, name: str) -> FileLock:
        """Return a lock against this folder's other commands."""
        return file_lock(self.root, name)

    def reading_lock(self, name: str) -> AbstractContextManager[object]:
        """Return that lock for a command that only reads. Whoever may not write here goes without."""
        file = self.state / f"{name}.lock"
        return self.lock(name) if os.access(file if file.exists() else self.state, os.W_OK) else nullcontext()

    @contextmanager
    def shared_lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold a lock against this folder's other commands and all other clones. It calls `waiting` before it waits."""
        lock = self.lock(name)
        with ExitStack() as held:
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                waiting()
                held.enter_context(lock.acquire())
            if lock.lock_counter == 1:
                checks = _lock_checks[self.root, threading.get_ident()]
                checks.append(held.enter_context(self.backend.shared_lock(name, waiting)))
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
        return self.shared_lock("work", lambda: say(notice))

    def pull(self) -> None:
        """Merge the other clones' commits, if there are any."""
        self.backend.pull(self.actor)

    def commit(self, paths: Sequence[str], message: str) -> None:
        """Commit these files in the actor's name, if they changed. In a team, the commit is also pushed."""
        self.require_locks()
        self.backend.commit(paths, message, self.actor)
