"""Connections to a workspace's databases, and the locks that clones share."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

from tasks.errors import NEEDS_EXTRA, ServiceError, UsageError

# The keepalives let a client notice a server that vanished. They are no start-up options, which PgBouncer refuses.
POSTGRESQL = {
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "60",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}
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


def file_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path), query={"timeout": "60"})


def server_url(address: str) -> sa.URL:
    if not find_spec("psycopg"):
        raise UsageError(NEEDS_EXTRA.format("A team's database", "team"))
    url = sa.make_url(address)
    return url.set(drivername="postgresql+psycopg", query={**POSTGRESQL, **url.query})


def place_of(url: sa.URL) -> str:
    return f"{url.host}/{url.database}" if url.host else str(url.database)


def engine_options(url: sa.URL) -> dict[str, Any]:
    """No pool of our own, and no prepared statements, which PgBouncer's pooling of transactions loses."""
    arguments = {"prepare_threshold": None} if url.get_backend_name() == "postgresql" else {}
    return {"poolclass": sa.NullPool, "connect_args": arguments}


@contextmanager
def connect(url: sa.URL, what: str, isolation: str = "AUTOCOMMIT") -> Iterator[sa.Connection]:
    """By default each statement counts at once. A failure is a ServiceError that names `what` and the database."""
    try:
        with sa.create_engine(url, isolation_level=isolation, **engine_options(url)).connect() as connection:
            yield connection
    except IntegrityError:
        raise
    except DBAPIError as error:
        raise ServiceError(f"{what} in {place_of(url)} cannot be used: {str(error.orig).strip()}") from None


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
