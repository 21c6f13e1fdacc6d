"""`serve`: the page and the API, on this computer or its network."""

import os
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import ifaddr
import uvicorn

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike, require_writable
from leafwise.language import Words
from leafwise.model.archive import BUILTIN
from leafwise.model.classifier import Model, ModelLike
from leafwise.parallel import core_count
from leafwise.web.access import Access, is_loopback, kept_token
from leafwise.web.app import make_app
from leafwise.web.gate import Gate
from leafwise.web.limits import Limits
from leafwise.web.served import served_models

_STOPPING_SECONDS = 3


@dataclass(frozen=True)
class Listening:
    links: list[str]
    """The likeliest first. Each carries the token, if there is one."""
    token: str | None
    stop: Callable[[], None]


def serve(
    models: Sequence[ModelLike] | ModelLike = (),
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    collect: PathLike | None = None,
    advice: PathLike | None = None,
    new_token: bool = False,
    lang: str | None = None,
    limits: Limits | None = None,
    ready: Callable[[Listening], None] = lambda listening: print(*listening.links, sep="\n", flush=True),
) -> None:
    """Runs until it is interrupted or stopped. `ready` is called once requests can be sent."""
    several = [models] if isinstance(models, str | os.PathLike | Model) else models
    served, limits = served_models(several or [BUILTIN], advice), limits or Limits()
    if collect:
        require_writable(Path(collect, "photo.jpg"))
    token = None if is_loopback(host) and not new_token else kept_token(new_token)
    access = Access(host, None if is_loopback(host) else token)
    with _listener(host, port) as listener, ThreadPoolExecutor(core_count()) as workers:
        app = make_app(served, Path(collect) if collect else None, Words(lang).lang, limits, workers)
        config = uvicorn.Config(
            Gate(app, access, limits),
            log_level="error",  # A log of requests would hold the token.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOPPING_SECONDS,
        )
        server, ending = uvicorn.Server(config), f"?token={access.token}" if access.token else ""
        links = [f"http://{name}:{listener.getsockname()[1]}/{ending}" for name in _names(host)]
        ready(Listening(links, access.token, lambda: setattr(server, "should_exit", True)))
        with suppress(KeyboardInterrupt):
            server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=512, dualstack_ipv6=host == "::")
    except (OSError, OverflowError, ValueError) as error:
        raise LeafwiseError(
            f"Cannot listen on {host}, port {port}: {error}. Try another --port or --host."
        ) from error


def _names(host: str) -> list[str]:
    """By which a phone can reach it. Read from the adapters: a hotspot may have no route out to ask by."""
    if host not in ("0.0.0.0", "::", ""):
        return [f"[{host}]" if ":" in host else host]
    found = [own.ip for adapter in ifaddr.get_adapters() for own in adapter.ips if isinstance(own.ip, str)]
    usable = [address for address in found if not address.startswith(("127.", "169.254."))]
    # Wi-Fi and hotspots mostly use the first two; containers and virtual machines, the others.
    return sorted(usable, key=lambda at: (not at.startswith("192.168."), not at.startswith("10."))) or [
        "127.0.0.1"
    ]
