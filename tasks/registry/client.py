"""The workspace's own MLflow, or the server that `MLFLOW_TRACKING_URI` or `team.yaml` names."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from tasks.errors import ServiceError
from tasks.workspace import Workspace

DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def _uri(database: Path) -> str:
    return sa.URL.create("sqlite", database=str(database)).render_as_string()


def _create(database: Path) -> None:
    """Aside, since MLflow cannot open a database whose first migration was cut off."""
    with tempfile.TemporaryDirectory(dir=database.parent) as scratch:
        unfinished = Path(scratch, DATABASE)
        MlflowClient(_uri(unfinished), _uri(unfinished))
        with closing(sqlite3.connect(unfinished)) as made, closing(sqlite3.connect(Path(scratch, "whole"))) as whole:
            made.backup(whole)
        Path(scratch, "whole").replace(database)


def own_uri(workspace: Workspace) -> str:
    return _uri(workspace.state / DATABASE)


def tracking_uri(workspace: Workspace) -> str:
    """A URI that names a workspace's own database, as exported to load its models, never serves another workspace."""
    given = os.environ.get("MLFLOW_TRACKING_URI", "")
    if given and not given.endswith(f".linewarden/{DATABASE}"):
        return given
    return workspace.team.mlflow if workspace.team else own_uri(workspace)


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths. Left as they are, a copied workspace would write into the original."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        found = connection.execute("SELECT artifact_location FROM experiments WHERE name != 'Default'").fetchall()
        for old in {location.rpartition("/")[0] for (location,) in found} - {artifacts}:
            for table, column in LOCATIONS if old.endswith(f".linewarden/{ARTIFACTS}") else ():
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, artifacts))


@contextmanager
def connect(workspace: Workspace, *, writing: bool = True, own: bool = False) -> Iterator[MlflowClient]:
    uri = own_uri(workspace) if own else tracking_uri(workspace)
    try:
        with workspace.lock("mlflow"):
            if uri == own_uri(workspace) and not (workspace.state / DATABASE).exists():
                _create(workspace.state / DATABASE)
            client = MlflowClient(uri, uri)
            if writing and uri == own_uri(workspace):
                _follow_move(workspace.state / DATABASE, (workspace.state / ARTIFACTS).as_uri())
        yield client
    except (MlflowException, sa.exc.DatabaseError, sqlite3.DatabaseError) as error:
        # The cause is left out, since a log would show it with any password in the address.
        raise ServiceError(f"MLflow at {uri} failed: {error}") from None


def experiment_id(client: MlflowClient, workspace: Workspace, family: str) -> str:
    if experiment := client.get_experiment_by_name(family):
        return experiment.experiment_id
    own = client.tracking_uri == own_uri(workspace)
    return client.create_experiment(family, (workspace.state / ARTIFACTS / family).as_uri() if own else None)
