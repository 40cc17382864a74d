"""A team's workspace: its records lie on servers that all clones share."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from tasks.core.database import connect, server_url
from tasks.core.errors import ServiceError
from tasks.core.store import RemoteStore
from tasks.core.workspace import GENERATED, TEAM, Services
from tasks.operations.team.remote_store import DvcRemoteStore
from tasks.settings.team import Team, load_team
from tasks.versioning.backend import LocalBackend

PUSHES = 5
# A host that vanishes gives its lock up within two minutes, and no timeout ends a holder that only trains or waits.
WHILE_LOCKED = {
    "tcp_keepalives_idle": 60,
    "tcp_keepalives_interval": 10,
    "tcp_keepalives_count": 6,
    "idle_in_transaction_session_timeout": 0,
    "transaction_timeout": 0,
    "statement_timeout": 0,
    "lock_timeout": 0,
}
LOST = "The team's lock was lost with its connection to the database, so a teammate may be at work. Run this again."


@contextmanager
def advisory_lock(address: str, name: str, waiting: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Hold a lock that all clones share. Yields a function that raises ServiceError if the lock was lost meanwhile.

    The lock belongs to an open transaction. So a killed holder leaves none behind, also through PgBouncer.
    """
    key = zlib.crc32(f"linewarden {name}".encode())
    with connect(server_url(address), "The workspace's lock", "READ COMMITTED") as connection:

        def require_held() -> None:
            try:
                connection.exec_driver_sql("SELECT 1")
            except SQLAlchemyError:
                raise ServiceError(LOST) from None

        for setting, value in WHILE_LOCKED.items():
            # Older servers lack some of these settings.
            connection.exec_driver_sql(
                f"SELECT set_config(name, '{value}', true) FROM pg_settings WHERE name = '{setting}'"
            )
        if not connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({key})").scalar():
            waiting()
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({key})")
        try:
            yield require_held
        finally:
            connection.invalidate()


class TeamBackend(LocalBackend):
    """The databases are PostgreSQL, files go to the DVC remote, and every commit is pushed."""

    is_shared = True

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        team = load_team(root / TEAM, Team)
        self._database = team.database
        self.services = Services(team.mlflow, team.mlflow_logins or (), team.prefect, team.work_pool)

    def remote(self, root: Path) -> RemoteStore:
        return DvcRemoteStore(self.root, root)

    def database(self, name: str, *, create: bool) -> sa.URL:
        return server_url(self._database)

    def shared_lock(self, name: str, waiting: Callable[[], None]) -> AbstractContextManager[Callable[[], None]]:
        return advisory_lock(self._database, name, waiting)

    def fetch(self) -> None:
        self.git.fetch()

    def pull(self, actor: str) -> None:
        with self._changing_git():
            self.git.pull(GENERATED, actor)

    def commit(self, paths: Sequence[str], message: str, actor: str) -> None:
        """A teammate who pushed first is merged."""
        super().commit(paths, message, actor)
        with self._changing_git():
            for _ in range(PUSHES - 1):
                try:
                    self.git.push()
                    return
                except ServiceError:
                    self.git.pull(GENERATED, actor)
            self.git.push()

    def tag(self, name: str, commit: str) -> None:
        super().tag(name, commit)
        self.git.push_tags(name)
