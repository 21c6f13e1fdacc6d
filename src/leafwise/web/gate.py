"""What every request passes first: who asks, how much is sent, and how many wait."""

import asyncio
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leafwise.language import LANGUAGES, Words
from leafwise.web.access import COOKIE, Access
from leafwise.web.limits import Limits

_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_COOKIE_SECONDS = 365 * 24 * 3600


class Gate:
    """Its counts are touched only on the event loop."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self._app, self._access, self._limits = app, access, limits
        self._waiting = self._waiting_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if scope["query_string"] and self._access.is_token(request.query_params.get("token", "")):
                    cookie = f"{COOKIE}={self._access.token}; Max-Age={_COOKIE_SECONDS}"
                    headers["set-cookie"] = f"{cookie}; Path=/; HttpOnly; SameSite=Lax"
            await send(message)

        if refusal := self._access.refusal(request):
            await _refused(request, *refusal)(scope, receive, send_guarded)
        elif request.method != "POST":
            await self._app(scope, receive, send_guarded)
        else:
            with suppress(ClientDisconnect):
                await self._counted(request, receive, send_guarded)

    async def _counted(self, request: Request, receive: Receive, send: Send) -> None:
        received, stated = 0, request.headers.get("content-length", "")

        async def receive_counted() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout(self._limits.silent_seconds):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The upload stalled.", {"connection": "close"}) from None
            size = len(message.get("body", b""))
            received, self._waiting_bytes = received + size, self._waiting_bytes + size
            if excess := self._excess(received, 0):
                raise excess
            return message

        self._waiting += 1
        try:
            size = int(stated) if stated.isdecimal() else 0
            if excess := self._excess(size, size, self._waiting):
                response = JSONResponse({"detail": excess.detail}, excess.status_code, excess.headers)
                await response(request.scope, receive, send)
            else:
                await self._app(request.scope, receive_counted, send)
        finally:
            self._waiting, self._waiting_bytes = self._waiting - 1, self._waiting_bytes - received

    def _excess(self, own_bytes: int, coming_bytes: int, waiting: int = 0) -> HTTPException | None:
        limits = self._limits
        if own_bytes > limits.request_bytes:
            return HTTPException(
                413, f"The request is over the limit of {limits.request_bytes / 2**20:g} MB."
            )
        if waiting > limits.waiting or self._waiting_bytes + coming_bytes > limits.waiting_bytes:
            busy = f"Up to {limits.waiting} requests may wait, of {limits.waiting_bytes / 2**20:g} MB."
            return HTTPException(429, f"The server is busy. {busy}", {"retry-after": "1"})
        return None


def _refused(request: Request, status: int, key: str) -> Response:
    headers = {"www-authenticate": "Bearer"} if status == 401 else {}
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": Words("en")(key)}, status, headers)
    return PlainTextResponse("\n\n".join(Words(lang)(key) for lang in LANGUAGES), status, headers)
