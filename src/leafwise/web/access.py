"""Who may ask: this computer alone, or whoever has the token."""

import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import click
from starlette.requests import Request

from leafwise.errors import LeafwiseError
from leafwise.files import replacing

COOKIE = "leafwise_token"


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None

    def refusal(self, request: Request) -> tuple[int, str] | None:
        """(the status, the key of its sentence)"""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # A web page elsewhere can send a browser here, under its own name or from its own origin.
        if not self._is_ours(host) or origin not in (None, f"http://{host}", f"https://{host}"):
            return 403, "refused_foreign"
        if self.token is None:
            return None
        bearer = re.sub("(?i)^bearer +", "", request.headers.get("authorization", ""))
        offered = bearer, request.query_params.get("token", ""), request.cookies.get(COOKIE, "")
        return None if any(map(self.is_token, offered)) else (401, "refused_token")

    def is_token(self, text: str) -> bool:
        return self.token is not None and secrets.compare_digest(
            text.encode(errors="replace"), self.token.encode()
        )

    def _is_ours(self, host: str) -> bool:
        try:
            name = "" if "@" in host else urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if is_loopback(name) or self.token is None:
            return is_loopback(name)
        own = socket.gethostname().lower()
        return _address(name) is not None or name in (self.host.lower(), own, f"{own}.local")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def kept_token(renew: bool) -> str:
    """The same after a restart, so that a printed QR code stays good."""
    path = Path(click.get_app_dir("leafwise"), "token")
    if renew or not path.exists():
        with replacing(path, private=True) as stream:
            stream.write(secrets.token_urlsafe(16).encode())
    token = path.read_text(encoding="ascii", errors="replace").strip()
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise LeafwiseError(f"{path} does not hold a token. Make a new one with --new-token.")
    return token


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
