"""Keeps web pages out of our servers: any page that an engineer opens can aim the browser at a local port."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class SameOrigin:
    """Refuses a foreign Origin or Host. `names` are the server's own besides localhost; None admits any."""

    def __init__(self, app: ASGIApp, names: Collection[str] | None = ()) -> None:
        self._app = app
        self._names = None if names is None else {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (objection := self._objection(scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})  # before the handshake, this is a 403
        else:
            await JSONResponse({"error": objection}, 403)(scope, receive, send)

    def _objection(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # A page whose own name is made to resolve to this machine has the server's origin, and only Host shows it.
        if self._names is not None:
            name, reached_at = _name_in(host), (scope.get("server") or ["localhost"])[0]
            if not (is_loopback(name) or name in self._names or name == reached_at):
                return f"This server answers only to {' and '.join(['localhost', *sorted(self._names)])}."
        if _is_from_another_page(headers, host):
            return "Only this server's own pages may ask it from a browser: not those of another port of localhost."
        return ""


def _is_from_another_page(headers: Headers, host: str) -> bool:
    site = headers.get("sec-fetch-site")
    if site == "same-origin":  # the browser's word, which also holds behind a proxy that rewrites Host
        return False
    if any(origin.lower() not in (f"http://{host}", f"https://{host}") for origin in headers.getlist("origin")):
        return True
    # Images, scripts and frames come with no Origin. A link that someone follows is welcome.
    return site in {"same-site", "cross-site"} and headers.get("sec-fetch-dest") != "document"


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
