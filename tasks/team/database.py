"""Connections to a workspace's databases, and the locks that clones share."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError

from tasks.errors import NEEDS_EXTRA, ServiceError, UsageError

# A host that vanishes gives its locks up within two minutes, and a router does not drop a connection that only waits.
POSTGRESQL = {
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "options": "-c tcp_keepalives_idle=60 -c tcp_keepalives_interval=10 -c tcp_keepalives_count=6",
}


def file_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path), query={"timeout": "60"})


def server_url(address: str) -> sa.URL:
    if not find_spec("psycopg"):
        raise UsageError(NEEDS_EXTRA.format("A team's database", "team"))
    url = sa.make_url(address)
    return url.set(drivername="postgresql+psycopg", query={**POSTGRESQL, **url.query})


def place_of(url: sa.URL) -> str:
    return f"{url.host}/{url.database}" if url.host else str(url.database)


@contextmanager
def connect(url: sa.URL, what: str) -> Iterator[sa.Connection]:
    """Each statement counts at once."""
    try:
        with sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
            yield connection
    except IntegrityError:
        raise
    except DBAPIError as error:
        raise ServiceError(f"{what} in {place_of(url)} cannot be used: {str(error.orig).strip()}") from None


@contextmanager
def advisory_lock(address: str, name: str, waiting: Callable[[], None]) -> Iterator[None]:
    """PostgreSQL gives it up with the connection, so a killed holder leaves none behind."""
    key = sa.literal(zlib.crc32(f"linewarden {name}".encode()), sa.BigInteger)
    with connect(server_url(address), "The workspace's lock") as connection:
        if not connection.scalar(sa.func.pg_try_advisory_lock(key).select()):
            waiting()
            connection.execute(sa.func.pg_advisory_lock(key).select())
        try:
            yield
        finally:
            connection.invalidate()
