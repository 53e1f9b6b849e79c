"""The ASGI application, and the server that runs it."""

import json
import mimetypes
import shlex
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from keras_caption import __version__
from keras_caption.errors import CaptionError, ConfigError, StorageError, reported_as
from keras_caption.inference.model_file import STARTER
from keras_caption.progress import printable
from keras_caption.serving.batching import BusyError
from keras_caption.serving.caption_routes import caption_routes
from keras_caption.serving.guards import BodyLimit, Guard
from keras_caption.serving.review import reviewed_file
from keras_caption.serving.review.folder import Folder
from keras_caption.serving.review.session import ConflictError, Review
from keras_caption.serving.review_routes import review_routes
from keras_caption.serving.service import Service, as_settings

PAGE = Path(__file__).with_name("page")
RETRY_SECONDS = 2
STATUSES: dict[type, int] = {ConflictError: 409, StorageError: 500, BusyError: 503}
# How long requests that are under way get to finish when the server is told to stop.
GRACE_SECONDS = 10


class AsciiResponse(JSONResponse):
    """A file's name may hold bytes that are no text, which UTF-8 cannot carry but an escape can."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


def create_app(
    service: Service,
    review: Review | None,
    token: str | None,
    max_upload: int,
    plugins: Sequence[str] = (),
) -> FastAPI:
    """Build the application. `max_upload` is in megabytes, and the model needs `plugins`."""
    # FastAPI's pages of documentation would load their scripts from the network.
    app = FastAPI(
        title="keras_caption",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        default_response_class=AsciiResponse,
    )
    app.add_middleware(BodyLimit, megabytes=max_upload)
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(CaptionError, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    app.include_router(caption_routes(service))
    if review:
        app.include_router(review_routes(review))

    @app.get("/about", include_in_schema=False, response_model=None)
    async def about() -> dict[str, Any]:
        return {
            "model": printable(service.name),
            "is_export": service.is_export,
            "no_match": service.no_match,
            "uses_names": service.captioner.backend.uses_names,
            "styles": service.captioner.styles,
            "settings": as_settings(service.page_options({})),
            "max_upload": max_upload,
        } | (_about_folder(review.folder, service, plugins) if review else {})

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    # Windows may list scripts as plain text, which browsers do not run as modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/page", StaticFiles(directory=PAGE))
    return app


def _about_folder(folder: Folder, service: Service, plugins: Sequence[str]) -> dict[str, Any]:
    backend = service.captioner.backend
    can_be_trained = not service.is_export and len(backend.require_keras("train").model_specs) == 1
    model = _absolute(service.name) if can_be_trained else STARTER
    data = str(folder.root / reviewed_file.NAME)
    command = ["keras-caption", "train", "--init-from", model, "--data", data]
    for plugin in plugins:
        command += ["--plugin", _absolute(plugin)]
    return {
        "folder": printable(folder.given),
        "extension": folder.extension,
        "training_command": shlex.join(map(printable, command)),
    }


def _absolute(name: str) -> str:
    """Return a name that works in another terminal, if it is a path."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() else name


async def _refusal(_: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors()[:5])
    headers = {"Retry-After": str(RETRY_SECONDS)} if isinstance(error, BusyError) else None
    return AsciiResponse({"detail": detail}, STATUSES.get(type(error), 422), headers)


def listen(host: str, port: int) -> socket.socket:
    """Take the port. Clients that come before the server runs wait for it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    failure = f"Cannot listen on --host {host} --port {port}"
    with reported_as(ConfigError, failure, OSError, OverflowError, TypeError):
        listener = socket.create_server((host, port), family=family)
    # Or an answer's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """Return the URL at which a browser reaches `listener`."""
    host, port, *_ = listener.getsockname()
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Make a server that logs no requests, since their URLs may hold the token."""
    config = uvicorn.Config(
        app,
        log_config=None,  # Its own would close the process's other log handlers, and their streams.
        log_level="warning",
        access_log=False,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)
