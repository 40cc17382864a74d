"""The review pages' routes. They decide, and sign, as whoever launched them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from flows import events
from flows.links import mlflow_run_page, tool_pages
from linewarden.review.guard import Guard
from linewarden.review.pages import render, tuning_plots
from tasks.core.addresses import REVIEW, advertised, listening, url_of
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
        tools = tool_pages(workspace)

        def run_pages(model: backward.Lineage) -> dict[str, str]:
            pages = {
                "Prefect": f"{tools.get('Prefect')}/runs/flow-run/{model.prefect_run}",
                "MLflow": f"/mlflow/{model.family}/{model.version}",
            }
            return {f"Its run in {tool}": address for tool, address in pages.items() if tool in tools}

        return HTMLResponse(render(template, viewer=workspace.actor, tools=tools, run_pages=run_pages, **values), code)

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

        found = candidate_review(workspace, model_named(family), number)
        return page("candidate", d=found, source=source, plots=tuning_plots(workspace, found.model))

    @app.get("/mlflow/{family}/{number}")
    def mlflow_run(family: str, number: int) -> Response:
        """Only MLflow knows where a run's page is, and it is slow to load. So it is asked once the link is followed."""
        return RedirectResponse(mlflow_run_page(workspace, model_named(family), number), 303)

    @app.get("/gx/{digest}")
    def stored_suite_file(digest: str) -> Response:
        return Response(backward.suite_file(workspace, digest), media_type="application/json")

    @app.get("/review/{family}/{number}/{photo}/{part}/{side}")
    def test_picture(family: str, number: int, photo: str, part: int, side: Side) -> Response:
        found = picture(workspace, model_named(family), number, photo, part, side)
        return Response(found, 200 if found else 404, media_type="image/jpeg")

    @app.post("/review/{family}/{number}")
    def decide(family: str, number: int, action: Field, report: Field, reason: Field = "") -> Response:
        if action == "approve":
            events.decided(workspace, decisions.approve(workspace, family, number, reason, key, shown=report))
        elif action == "reject":
            decisions.reject(workspace, family, number, reason, key)
        else:
            raise UsageError("Choose to approve or to reject.")
        return RedirectResponse(f"/review/{family}/{number}", 303)

    @app.post("/rollback/{family}/{champion}")
    def roll_back(family: str, champion: int, to: Field, reason: Field = "") -> Response:
        target = decisions.rollback_target(to)
        events.decided(workspace, decisions.rollback(workspace, family, reason, target, key, shown=champion))
        return RedirectResponse("/history", 303)

    return app


def serve(workspace: Workspace, port: int, key: Path | None, announce: Callable[[str], None]) -> None:
    """Serve the pages until Ctrl-C. Without a `port` they get the workspace's own, or a free one if that is taken."""
    with listening(workspace, REVIEW, port) as listener, suppress(KeyboardInterrupt):
        guard = Guard(listener.getsockname()[1])
        server = uvicorn.Server(uvicorn.Config(build(workspace, guard, key), log_level="error"))
        with advertised(workspace, REVIEW, url_of(listener)):
            announce(guard.url)
            server.run([listener])
