"""Prefect events, on which a site's automations can act.

An event waits in the workspace until a Prefect server has taken it. It goes by plain HTTP, since importing Prefect
would make each approval take twice as long.
"""

import json
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from flows.links import review_page, shared_prefect
from flows.server import API_URL
from tasks.core.addresses import PREFECT, running_at
from tasks.core.errors import masked
from tasks.core.progress import harmless, warn
from tasks.core.store import write_whole
from tasks.core.workspace import STATE, Workspace

if TYPE_CHECKING:
    from tasks.ledger.chain import Entry
    from tasks.ledger.records import Decision
    from tasks.promotion.candidates import Candidate

WAITING = f"{STATE}/events"
TIMEOUT_SECONDS = 10


def _server(workspace: Workspace) -> str | None:
    """A lasting server comes before a retrain's temporary one, which may end before an automation does."""
    lasting = running_at(workspace, PREFECT)
    return shared_prefect(workspace) or (lasting and f"{lasting}/api") or os.environ.get(API_URL)


def _post(server: str, content: bytes) -> None:
    import httpx

    user, colon, password = os.environ.get("PREFECT_API_AUTH_STRING", "").partition(":")
    key = os.environ.get("PREFECT_API_KEY")
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    auth = (user, password) if colon else None
    try:
        address = f"{server.rstrip('/')}/events"
        httpx.post(address, content=content, headers=headers, auth=auth, timeout=TIMEOUT_SECONDS).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConnectionError(str(error).partition("\n")[0]) from None


def send_waiting(workspace: Workspace) -> None:
    """Send the events that wait, oldest first, if a server is known. A failure is a warning, and loses none."""
    server = _server(workspace)
    if not server:
        return
    try:
        for file in sorted((workspace.root / WAITING).glob("[!.]*.json")):
            with suppress(FileNotFoundError):
                _post(server, file.read_bytes())
                file.unlink()
    except OSError as error:
        warn(masked(f"Prefect at {server} did not take an event, which waits for the next command. {error}"))


def _emit(workspace: Workspace, name: str, model_name: str, payload: Mapping[str, Any]) -> None:
    now = datetime.now(UTC)
    event = {
        "id": str(uuid.uuid4()),
        "occurred": now.isoformat(),
        "event": f"linewarden.{name}",
        "resource": {
            "prefect.resource.id": f"linewarden.model.{model_name}",
            "prefect.resource.name": model_name,
            "linewarden.workspace": harmless(workspace.root.name),
        },
        "payload": {"model": model_name, "actor": workspace.actor, **payload},
    }
    try:
        write_whole(workspace.root / WAITING / f"{now:%Y%m%dT%H%M%S%f}.json", json.dumps([event]).encode())
    except OSError as error:
        warn(f"Prefect will not hear of this. {error}")
    send_waiting(workspace)


def gated(workspace: Workspace, candidate: Candidate) -> None:
    """Tell of a new gate report that made a challenger, or that failed."""
    if candidate.gated and (candidate.state == "challenger" or not candidate.passed):
        payload = {
            "version": candidate.version,
            "metrics": candidate.metrics,
            "failed": [gate.name for gate in candidate.gates if not gate.passed],
            "review": review_page(workspace, candidate.family, candidate.version),
        }
        _emit(workspace, "model.challenger" if candidate.passed else "model.gates-failed", candidate.family, payload)


def decided(workspace: Workspace, entry: Entry[Decision]) -> None:
    """Tell of a decision that changed the champion."""
    decision = entry.record
    if decision.action != "reject" and not decision.awaits_more:
        name = "model.promoted" if decision.action == "approve" else "model.rolled-back"
        payload = {"version": decision.version, "previous": decision.champion, "model_sha256": decision.model_sha256}
        _emit(workspace, name, entry.family, payload | {"reason": decision.reason, "ledger_head": entry.head})


def refused_delivery(workspace: Workspace, model_name: str, delivery: str, reason: str) -> None:
    """Tell of a delivery that was refused. With no server to hear of it, the workspace stays as it was."""
    if _server(workspace):
        _emit(
            workspace,
            "delivery.refused",
            harmless(model_name),
            {"delivery": harmless(delivery), "reason": harmless(reason)},
        )
