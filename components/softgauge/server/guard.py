"""Who may ask, and how much."""

import hmac

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from softgauge.server.metrics import Metrics
from softgauge.server.origins import SameOrigin

MOST_BYTES = 16 << 20
OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # they tell nothing of the plant
DOCS_FILES = "/docs-files"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token, metrics
        # With a token, clients may call this machine what they like: a page that borrows a name still lacks the token.
        self._guarded = SameOrigin(self._admit, names=None if token else ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(message["status"]).inc()
            await send(message)

        await self._guarded(scope, receive, counting)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self._token and scope["path"] not in OPEN_PATHS and not scope["path"].startswith(DOCS_FILES + "/"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), self._token.encode()):
                error = {"error": "Send the token as 'Authorization: Bearer TOKEN'."}
                return JSONResponse(error, 401, {"WWW-Authenticate": "Bearer"})
        if "transfer-encoding" in headers:
            return JSONResponse({"error": "Send the request with a Content-Length."}, 411)
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return JSONResponse({"error": f"A request may have at most {MOST_BYTES >> 20} MB."}, 413)
        return None
