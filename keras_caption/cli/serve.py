"""`serve`: an API that captions, and a page to try a model and review a folder."""

import argparse
import contextlib
import importlib.util
import os

from keras_caption import __version__
from keras_caption.checksums import sha256
from keras_caption.cli.common import (
    add_captioner_arguments,
    add_model_argument,
    add_postprocessing_arguments,
    add_precision_argument,
    captioner_from,
    options_from,
)
from keras_caption.errors import ConfigError
from keras_caption.inference.model_file import STARTER, model_path
from keras_caption.progress import note

TOKEN_VARIABLE = "KERAS_CAPTION_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="images to review")
    add_model_argument(parser)
    parser.add_argument("--sidecar-extension", metavar="EXT", help="of FOLDER's text files")
    parser.add_argument("--encoding", help="of FOLDER's text files, such as cp1250 or gbk")
    parser.add_argument(
        "--match",
        action=argparse.BooleanOptionalAction,
        help="add match scores to every answer, or load no model for them (default: on the page, "
        "and for requests that ask)",
    )
    server = parser.add_argument_group("server")
    server.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    server.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    server.add_argument(
        "--token", help=f"what clients must show; needed off loopback (default: ${TOKEN_VARIABLE})"
    )
    server.add_argument(
        "--max-upload", type=int, default=50, metavar="MB", help="for one request (default: 50)"
    )
    server.add_argument(
        "--max-queue", type=int, default=128, metavar="N", help="waiting images (default: 128)"
    )
    parser.add_argument("--n-best", type=int, metavar="N", help="captions for each image")
    add_postprocessing_arguments(parser, "template", "sentence", "rerank")
    add_precision_argument(parser)
    add_captioner_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise ConfigError("Serving needs the serve extra. In a clone: pip install '.[serve]'")
    from keras_caption.serving.app import address_of, create_app, listen, server_for
    from keras_caption.serving.guards import check_token
    from keras_caption.serving.review.folder import Folder
    from keras_caption.serving.review.session import Review
    from keras_caption.serving.service import Service

    token = (os.environ.get(TOKEN_VARIABLE) or None) if args.token is None else args.token
    check_token(args.host, token)
    _check_flags(args)
    defaults = {name: value for name, value in options_from(args).items() if name != "match"}
    with contextlib.ExitStack() as stack:
        # The model loads last, so that a port or a folder which cannot be used is refused at once.
        listener = stack.enter_context(listen(args.host, args.port))
        review = None
        if args.folder is not None:
            review = Review(Folder(args.folder, args.sidecar_extension, args.encoding))
            stack.callback(review.close)
        name = " + ".join(args.model or [STARTER])
        note(f"Loading {name}")
        service = Service(captioner_from(args), name, defaults, args.match, args.max_queue)
        stack.callback(service.close)
        if review:
            stack.callback(review.start(service, _model_key(args)).close)
        server = server_for(create_app(service, review, token, args.max_upload, args.plugin))
        print(f"Serving at {address_of(listener)}", flush=True)
        if token:
            note("In a browser, add ?token= and the token to that address.")
        note("Press Ctrl+C to stop.")
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])
    return 0


def _check_flags(args: argparse.Namespace) -> None:
    if min(args.max_upload, args.max_queue) < 1:
        raise ConfigError("--max-upload and --max-queue must be at least 1.")
    if args.rerank and args.match is False:
        raise ConfigError("--rerank needs match scores, which --no-match turns off.")
    if args.sidecar_extension is not None and args.folder is None:
        raise ConfigError("--sidecar-extension needs a FOLDER.")
    if args.encoding is not None and args.folder is None:
        raise ConfigError("--encoding needs a FOLDER.")


def _model_key(args: argparse.Namespace) -> str:
    """Return a key that changes with the model's captions, but not with its file's path."""
    parts = [__version__, args.precision or "float32"]
    for given in args.model or [STARTER]:
        parts.append(sha256(model_path(given)))
    return " ".join(parts)
