"""The review pages' routes. They decide, and sign, as whoever launched them."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from linewarden.review.guard import Guard
from linewarden.review.pages import render
from tasks.core.errors import LinewardenError, Refused, UsageError
from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.lineage import backward, forward
from tasks.lineage.review import Example, Side, candidate_review, picture
from tasks.operations.status import status
from tasks.promotion import decisions
from tasks.settings.models import model_named, model_names

Field = Annotated[str, Form()]


def build(workspace: Workspace, guard: Guard, key: Path | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.middleware("http")(guard)

    def page(template: str, code: int = 200, **values: Any) -> Response:
        return HTMLResponse(render(template, viewer=workspace.actor, **values), code)

    @app.exception_handler(LinewardenError)
    def refused(request: Request, error: LinewardenError) -> Response:
        return page("refusal", 409 if isinstance(error, Refused) else 400, message=str(error))

    @app.get("/")
    def queue() -> Response:
        history = History.of(workspace)
        return page(
            "queue", history=history, status=status(history), primary=lambda name: model_named(name).family.primary
        )

    @app.get("/history")
    def past() -> Response:
        history = History.of(workspace)
        return page("history", history=history, primary=lambda name: model_named(name).family.primary)

    @app.get("/trace")
    def trace(photo: str = "", finding: str = "", family: str = "", at: str = "") -> Response:
        history = History.of(workspace)
        uses = None
        answer = None
        if finding:
            return RedirectResponse("/lineage/{}/{}".format(*backward.model_behind(history, finding)), 303)
        if photo:
            # Only a digest or a batch: a page never opens a path that it was given.
            uses = forward.uses_of(workspace, photo.strip())
        if at:
            time, local = backward.moment(at)
            answer = model_named(family).name, backward.champion_at(history, family, time), time.isoformat(), local
        return page("trace", families=model_names(), photo=photo, uses=uses, answer=answer)

    @app.get("/lineage/{family}/{number}")
    def trace_back(family: str, number: int) -> Response:
        history = History.of(workspace)[model_named(family).name]
        return page("lineage", model=backward.lineage(workspace, history, history.version(number)))

    @app.get("/review/{family}/{number}")
    def candidate(family: str, number: int) -> Response:
        def source(example: Example, side: Side) -> str:
            return f"/review/{family}/{number}/{example.photo}/{example.part}/{side}"

        return page("candidate", d=candidate_review(workspace, model_named(family), number), source=source)

    @app.get("/review/{family}/{number}/{photo}/{part}/{side}")
    def test_picture(family: str, number: int, photo: str, part: int, side: Side) -> Response:
        found = picture(workspace, model_named(family), number, photo, part, side)
        return Response(found, 200 if found else 404, media_type="image/jpeg")

    @app.post("/review/{family}/{number}")
    def decide(family: str, number: int, action: Field, report: Field, reason: Field = "") -> Response:
        if action == "approve":
            decisions.approve(workspace, family, number, reason, key, shown=report)
        elif action == "reject":
            decisions.reject(workspace, family, number, reason, key)
        else:
            raise UsageError("Choose to approve or to reject.")
        return RedirectResponse(f"/review/{family}/{number}", 303)

    @app.post("/rollback/{family}/{champion}")
    def roll_back(family: str, champion: int, to: Field, reason: Field = "") -> Response:
        decisions.rollback(workspace, family, reason, decisions.rollback_target(to), key, shown=champion)
        return RedirectResponse("/history", 303)

    return app


def serve(workspace: Workspace, port: int, key: Path | None, announce: Callable[[str], None]) -> None:
    with socket.create_server(("127.0.0.1", port)) as listener, suppress(KeyboardInterrupt):
        guard = Guard(listener.getsockname()[1])
        server = uvicorn.Server(uvicorn.Config(build(workspace, guard, key), log_level="error"))
        announce(guard.url)
        server.run([listener])
