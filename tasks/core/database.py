"""Connections to a workspace's databases, which are SQLite files or a team's PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError

from tasks.core.errors import NEEDS_EXTRA, ServiceError, UsageError

# The keepalives let a client notice a server that vanished. They are no start-up options, which PgBouncer refuses.
POSTGRESQL = {
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "60",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}


def file_url(path: Path) -> sa.URL:
    """Return the address of an SQLite file. A connection to it waits up to a minute for a writer."""
    return sa.URL.create("sqlite", database=str(path), query={"timeout": "60"})


def server_url(address: str) -> sa.URL:
    """Return SQLAlchemy's address for a team's PostgreSQL. Without the `team` extra it raises UsageError."""
    if not find_spec("psycopg"):
        raise UsageError(NEEDS_EXTRA.format("A team's database", "team"))
    url = sa.make_url(address)
    return url.set(drivername="postgresql+psycopg", query={**POSTGRESQL, **url.query})


def place_of(url: sa.URL) -> str:
    """Return a database's host and name, or its file, for a message. It holds no password."""
    return f"{url.host}/{url.database}" if url.host else str(url.database)


def engine_options(url: sa.URL) -> dict[str, Any]:
    """Return options with no pool and no prepared statements, which PgBouncer's pooling of transactions loses."""
    arguments = {"prepare_threshold": None} if url.get_backend_name() == "postgresql" else {}
    return {"poolclass": sa.NullPool, "connect_args": arguments}


@contextmanager
def connect(url: sa.URL, what: str, isolation: str = "AUTOCOMMIT") -> Iterator[sa.Connection]:
    """Yield a connection on which, by default, each statement counts at once.

    A failure raises a ServiceError that names `what` and the database. A violated key raises IntegrityError.
    """
    try:
        with sa.create_engine(url, isolation_level=isolation, **engine_options(url)).connect() as connection:
            yield connection
    except IntegrityError:
        raise
    except DBAPIError as error:
        raise ServiceError(f"{what} in {place_of(url)} cannot be used: {str(error.orig).strip()}") from None
