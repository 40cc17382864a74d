"""The workspace's own MLflow, or the server that `MLFLOW_TRACKING_URI` or `team.yaml` names."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from itertools import product
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from tasks.core.database import file_url
from tasks.core.errors import Refused, ServiceError
from tasks.core.progress import warn
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace

GRANT = "/api/3.0/mlflow/users/permissions/grant"
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"
KIND = "mlflow.experimentKind"
TRAINING = "custom_model_development"
"""An experiment of this kind opens on its runs, and not on a page about traces."""
ASK_FOR_RIGHTS = (
    "MLflow lets only the login that made an experiment or a model change it. Add yours to `mlflow_logins` in "
    "team.yaml, and have that person run `linewarden retrain`; or ask MLflow's administrator for MANAGE on both."
)
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def _create(database: Path) -> None:
    """Aside, since MLflow cannot open a database whose first migration was cut off."""
    with tempfile.TemporaryDirectory(dir=database.parent) as scratch:
        unfinished = Path(scratch, DATABASE)
        uri = file_url(unfinished).render_as_string()
        MlflowClient(uri, uri)
        with closing(sqlite3.connect(unfinished)) as made, closing(sqlite3.connect(Path(scratch, "whole"))) as whole:
            made.backup(whole)
        # With the umask's permissions, which SQLite would narrow.
        write_whole(database, Path(scratch, "whole").read_bytes())


def own_uri(workspace: Workspace) -> str:
    """Return the address of the workspace's embedded MLflow."""
    return file_url(workspace.state / DATABASE).render_as_string()


def tracking_uri(workspace: Workspace) -> str:
    """Return the address of the MLflow in use.

    `MLFLOW_TRACKING_URI` wins, unless it names a workspace's own database, as it does when it was exported to load that
    one's models.
    """
    configured = os.environ.get("MLFLOW_TRACKING_URI", "")
    if configured and not configured.partition("?")[0].endswith(f".linewarden/{DATABASE}"):
        return configured
    return workspace.backend.services.mlflow or own_uri(workspace)


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths. Left as they are, a copied workspace would write into the original."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        found = connection.execute("SELECT artifact_location FROM experiments WHERE name != 'Default'").fetchall()
        for old in {location.rpartition("/")[0] for (location,) in found} - {artifacts}:
            for table, column in LOCATIONS if old.endswith(f".linewarden/{ARTIFACTS}") else ():
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, artifacts))


@contextmanager
def failures_of(uri: str) -> Iterator[None]:
    """Turn a failure of the MLflow at this address into a ServiceError."""
    try:
        yield
    except (MlflowException, sa.exc.DatabaseError, sqlite3.DatabaseError) as error:
        # The cause is left out, since a log would show it with any password in the address.
        denied = getattr(error, "error_code", "") == "PERMISSION_DENIED"
        raise ServiceError(f"MLflow at {uri} failed: {error}{f' {ASK_FOR_RIGHTS}' * denied}") from None


@contextmanager
def connect(workspace: Workspace, *, writing: bool = True, own: bool = False) -> Iterator[MlflowClient]:
    """Yield a client of the MLflow in use, or with `own` of the embedded one.

    A failure raises ServiceError. Without `writing` nothing is created, and a missing embedded database raises Refused.
    """
    uri = own_uri(workspace) if own else tracking_uri(workspace)
    with failures_of(uri):
        with workspace.lock("mlflow") if writing else workspace.reading_lock("mlflow"):
            if uri == own_uri(workspace) and not (workspace.state / DATABASE).exists():
                if not writing:
                    raise Refused(f"{workspace.state / DATABASE} is missing. Restore it from a backup.")
                _create(workspace.state / DATABASE)
            client = MlflowClient(uri, uri)
            if writing and uri == own_uri(workspace):
                _follow_move(workspace.state / DATABASE, (workspace.state / ARTIFACTS).as_uri())
        yield client


def experiment_id(client: MlflowClient, workspace: Workspace, model_name: str) -> str:
    """Return the id of a model's experiment, which is made if there is none."""
    experiment = client.get_experiment_by_name(model_name)
    if not experiment:
        own = client.tracking_uri == own_uri(workspace)
        location = (workspace.state / ARTIFACTS / model_name).as_uri() if own else None
        return client.create_experiment(model_name, location, {KIND: TRAINING})
    if experiment.tags.get(KIND) != TRAINING:
        client.set_experiment_tag(experiment.experiment_id, KIND, TRAINING)
    return experiment.experiment_id


def all_pages[Found](search: Callable[..., PagedList[Found]], *arguments: Any, **options: Any) -> list[Found]:
    """All that one of the client's searches finds. By itself each gives only its first page."""
    page = search(*arguments, **options)
    found = list(page)
    while page.token:
        page = search(*arguments, **options, page_token=page.token)
        found += page
    return found


def share(client: MlflowClient, workspace: Workspace, model_name: str) -> None:
    """Let the team's other logins change the family's experiment and model, as far as this login may grant that."""
    logins = workspace.backend.services.mlflow_logins
    if not logins:
        return
    credentials = get_default_host_creds(client.tracking_uri)
    resources = {"experiment": experiment_id(client, workspace, model_name), "registered_model": model_name}
    for login, (kind, name) in product(logins, resources.items()):
        grant = {"username": login, "resource_type": kind, "resource_id": name, "permission": "MANAGE"}
        answer = http_request(credentials, GRANT, "POST", json=grant)
        if (
            not answer.ok
            and answer.status_code != HTTPStatus.FORBIDDEN
            and "RESOURCE_ALREADY_EXISTS" not in answer.text
        ):
            warn(f"MLflow did not give {login} rights on the {kind} {model_name}: {answer.text[:200]}")
