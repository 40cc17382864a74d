"""What a flow run shows on Prefect's page: its progress, its gates, and links to the other pages."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from uuid import UUID

import httpx
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from flows.links import mlflow_run_page, review_page
from tasks.core.errors import ServiceError
from tasks.core.progress import bar_listener
from tasks.core.workspace import Workspace
from tasks.settings.models import Model

if TYPE_CHECKING:
    from tasks.datasets.report import DeliveryReport
    from tasks.promotion.candidates import Candidate

UPDATE_SECONDS = 5
LISTED = 200


def key(kind: str, model_name: str) -> str:
    """Return the key under which Prefect keeps the history of one model's artifacts of a kind."""
    return re.sub(r"[^a-z0-9]+", "-", f"{kind}-{model_name}".lower())


class Progress:
    """A progress artifact over some steps. Its text says what the current progress bar does."""

    def __init__(self, name: str, steps: int) -> None:
        self._steps = steps
        self._done = 0
        self._shown_at = time.monotonic()
        self._percent = 0.0
        self._id: UUID = create_progress_artifact(0, name, "Starting")  # type: ignore[assignment]

    def _show(self, part: float, text: str) -> None:
        self._percent = max(self._percent, min(100 * (self._done + part) / self._steps, 100))
        self._shown_at = time.monotonic()
        # A page that lags behind must not stop the work.
        with suppress(httpx.HTTPError):
            update_progress_artifact(self._id, round(self._percent, 1), text)

    @contextmanager
    def step(self, title: str, bars: int = 1) -> Iterator[None]:
        """Enclose one of the steps, which shows about so many progress bars in turn."""
        labels: list[str] = []

        def follow(label: str, done: int, total: int) -> None:
            if label not in labels:
                labels.append(label)
            if time.monotonic() - self._shown_at >= UPDATE_SECONDS:
                self._show(min((labels.index(label) + done / total) / bars, 0.99), f"{label}: {done} of {total}")

        token = bar_listener.set(follow)
        try:
            yield
        finally:
            bar_listener.reset(token)
        self._done += 1
        self._show(0, f"Finished: {title}")


def show_candidate(workspace: Workspace, model: Model, candidate: Candidate) -> None:
    """Show a version's gates, with links to its review page and its MLflow run."""
    name = f"{model.name} {candidate.version}"
    links = [f"- [Review {name}]({review_page(workspace, model.name, candidate.version)})"]
    with suppress(ServiceError):
        links.append(f"- [Its run in MLflow]({mlflow_run_page(workspace, model, candidate.version)})")
    text = "\n".join([candidate.summary, "", *links, "", "Addresses on 127.0.0.1 answer while `linewarden ui` runs."])
    create_markdown_artifact(text, key("candidate", model.name), f"Links of {name}")
    gates = [{"gate": gate.name, "passed": gate.passed, "why": gate.reason} for gate in candidate.gates]
    create_table_artifact(gates, key("gates", model.name), f"Gates of {name}")


def show_validation(report: DeliveryReport) -> None:
    """Show a delivery's expectations, and its first quarantined files."""
    outcomes = [dict(outcome) for outcome in report.expectations]
    create_table_artifact(outcomes, key("validation", report.family), "The delivery's expectations")
    if report.quarantined:
        files = [{"file": file.path, "why": file.reason} for file in report.quarantined[:LISTED]]
        title = f"{len(files)} of the {len(report.quarantined)} quarantined files"
        create_table_artifact(files, key("quarantined", report.family), title)
