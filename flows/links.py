"""The addresses of a workspace's pages, for Prefect's artifacts and for the review pages."""

import os

from flows.server import API_URL, is_temporary
from tasks.core.addresses import MLFLOW, OPTUNA, PREFECT, REVIEW, expected_at, running_at
from tasks.core.errors import masked
from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.settings.models import Model

TRAINING_PAGES = "workflowType=machine_learning"
"""Without this query, MLflow shows its pages for language models."""


def shared_prefect(workspace: Workspace) -> str | None:
    """Return the API of the Prefect server that `PREFECT_API_URL` or `team.yaml` names, if any."""
    named = os.environ.get(API_URL)
    return named if named and not is_temporary(named) else workspace.backend.services.prefect


def shared_mlflow(workspace: Workspace) -> str | None:
    """Return the address of the MLflow server that `MLFLOW_TRACKING_URI` or `team.yaml` names, if any."""
    named = os.environ.get("MLFLOW_TRACKING_URI", "")
    return named if named.startswith(("http://", "https://")) else workspace.backend.services.mlflow


def _for_browser(address: str | None) -> str | None:
    """A page's address never shows a password."""
    return address and masked(address).replace(":***@", "@").rstrip("/").removesuffix("/api")


def tool_pages(workspace: Workspace) -> dict[str, str]:
    """Return the first page of each tool that has a server now."""
    mlflow = _for_browser(shared_mlflow(workspace)) or running_at(workspace, MLFLOW)
    pages = {
        PREFECT: _for_browser(shared_prefect(workspace)) or running_at(workspace, PREFECT),
        MLFLOW: mlflow and f"{mlflow}/#/experiments?{TRAINING_PAGES}",
        OPTUNA: running_at(workspace, OPTUNA),
    }
    return {tool: address for tool, address in pages.items() if address}


def review_page(workspace: Workspace, model_name: str, number: int) -> str:
    """Return the address of a version's review page. It opens in a browser that has had the printed token."""
    return f"{expected_at(workspace, REVIEW)}/review/{model_name}/{number}"


def mlflow_run_page(workspace: Workspace, model: Model, number: int) -> str:
    """Return the address of a version's MLflow run. If MLflow lacks it, raise ServiceError."""
    from tasks.registry.runs import run_info

    info = run_info(workspace, model, History.of(workspace)[model.name].version(number).record.mlflow_run)
    server = _for_browser(shared_mlflow(workspace)) or expected_at(workspace, MLFLOW)
    return f"{server}/#/experiments/{info.experiment_id}/runs/{info.run_id}?{TRAINING_PAGES}"
