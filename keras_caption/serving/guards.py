"""Middleware that decides who may use the server, and how much a client may send."""

import hmac
import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keras_caption.errors import ConfigError

# What needs no escaping in an address, a cookie or a header.
TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,256}")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    """Judge by spelling alone, since any other name resolves as its owner chooses."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(host: str, token: str | None) -> None:
    """Refuse to listen on `host` with this token, or with none."""
    advice = "To make one: python -c 'import secrets; print(secrets.token_urlsafe())'"
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"Other machines can reach --host {host}, so it needs a token, in KERAS_CAPTION_TOKEN "
            f"or --token. {advice}"
        )
    if token is not None and not TOKEN.fullmatch(token):
        raise ConfigError(f"A token is 16 to 256 letters, digits and . _ ~ - signs. {advice}")


class Guard:
    """Middleware that checks every request, and marks every answer as for this site alone."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        stop = self._stop(Request(scope)) if scope["type"] == "http" else None
        await (stop or self.app)(scope, receive, send_marked)

    def _stop(self, request: Request) -> Response | None:
        """Return the answer to a request that goes no further."""
        host = request.headers.get("host", "").lower()
        # With a token any name will do, since a site that points its name here lacks the token.
        if not self.token and not is_loopback(_name_in(host)):
            return _refusal(403, "The Host header must be localhost or a loopback address.")
        if request.headers.get("origin", f"//{host}").lower().partition("//")[2] != host:
            return _refusal(403, "The Origin header names another site, which is not allowed.")
        if not self.token:
            return None
        # Browsers send a host's cookies to all of its ports.
        cookie = f"keras-caption-{(request.scope.get('server') or ('', 0))[1]}"
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("./", 303)
            welcome.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return welcome
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if self._is_token(bearer if scheme.lower() == "bearer" else request.cookies.get(cookie)):
            return None
        refusal = _refusal(
            401,
            "This server needs its token. In a browser, open /?token=TOKEN. "
            "From a program, send the header 'Authorization: Bearer TOKEN'.",
        )
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal

    def _is_token(self, given: str | None) -> bool:
        return hmac.compare_digest(ascii(given), ascii(self.token))


def _name_in(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _refusal(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)


@dataclass(frozen=True)
class BodyLimit:
    """Middleware that answers 413, before it reads anything if the request states its length.

    Starlette's own does not say what the limit is.
    """

    app: ASGIApp
    megabytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            self._check(int(Headers(scope=scope).get("content-length", 0)))
            message = await receive()
            received += len(message.get("body", b""))
            self._check(received)
            return message

        await self.app(scope, receive_within_limit if scope["type"] == "http" else receive, send)

    def _check(self, size: int) -> None:
        if size > self.megabytes * 10**6:
            limit = f"{self.megabytes:,} MB (--max-upload)"
            raise HTTPException(413, f"The request is over this server's limit of {limit}.")
