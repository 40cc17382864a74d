"""Only the person who launched the pages can use them, and only from the pages themselves."""

import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from linewarden.review.pages import POLICY

HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def same(supplied: str | None, secret: str) -> bool:
    return secrets.compare_digest((supplied or "").encode(), secret.encode())


class Guard:
    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self._cookie = f"linewarden-{port}"
        self.url = f"http://127.0.0.1:{port}/?token={self.token}"

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host")
        origin = request.headers.get("origin")
        if host not in self._hosts:
            return "These pages answer only at the address that `linewarden review` printed."
        if origin != f"http://{host}" and (origin or request.method != "GET"):
            return "That request came from another site."
        if not same(request.query_params.get("token") or request.cookies.get(self._cookie), self.token):
            return "Open the whole address that `linewarden review` printed, with its token."
        return None

    async def __call__(self, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response: Response
        refusal = self._refusal(request)
        if refusal:
            response = PlainTextResponse(refusal, 403)
        elif "token" in request.query_params and request.method == "GET":
            # Out of the address bar and the browser's history.
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self.token, httponly=True, samesite="lax")
        else:
            response = await answer(request)
        response.headers.update(HEADERS)
        return response
