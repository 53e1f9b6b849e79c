"""The public API, its OpenAPI description, and the route that the page tries an image with."""

import asyncio
import base64
from concurrent.futures import Future
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from keras_caption.errors import ConfigError, ImageError
from keras_caption.images import as_jpeg, load_image
from keras_caption.inference.options import Candidate, CaptionOptions, as_record
from keras_caption.progress import printable
from keras_caption.reports.attention import Attention
from keras_caption.serving.service import RequestOptions, Service
from keras_caption.serving.uploads import Upload, Uploads

REFUSALS = {
    400: "The form is damaged.",
    401: "The server has a token, and the request lacks it.",
    403: "The Host or Origin header names another site.",
    413: "Too many bytes, images or pixels.",
    415: "The request is no multipart form.",
    422: "An image cannot be read, or an option cannot be obeyed.",
    503: "The queue is full. Retry-After says how many seconds to wait.",
}
THUMBNAIL_SIDE, PREVIEW_SIDE = 400, 1200


def caption_routes(service: Service) -> APIRouter:
    """Build the routes /caption, /health and /try."""
    routes, reader = APIRouter(), Uploads(service.batcher.capacity)
    name = printable(service.name)

    async def candidates_of(
        request: Request, uploads: list[Upload], options: CaptionOptions
    ) -> list[list[Candidate]]:
        futures = service.caption([upload.content for upload in uploads], options)
        results = await _results(request, futures)
        candidates = []
        for upload, found in zip(uploads, results, strict=True):
            if isinstance(found, ImageError):
                raise upload.refusal(found)
            candidates.append(found)
        return candidates

    @routes.post(
        "/caption",
        response_model=None,
        responses=CAPTION_ANSWERS,
        openapi_extra=upload_body(RequestOptions),
    )
    async def caption(request: Request) -> list[dict[str, Any]]:
        """Caption images. An option that is left out is as the server was started."""
        uploads, given = await reader.read(request, RequestOptions)
        options = service.options({"match": service.always_matches} | given)
        found = zip(uploads, await candidates_of(request, uploads, options), strict=True)
        return [
            as_record(upload.name, options.format(candidates), options.n_best)
            for upload, candidates in found
        ]

    @routes.get("/health")
    async def health() -> Health:
        """Answers once the model is loaded, however busy it is."""
        return Health(status="ok", model=name, waiting=service.batcher.waiting)

    @routes.post("/try", include_in_schema=False, response_model=None)
    async def try_image(request: Request) -> dict[str, Any]:
        (upload, *others), given = await reader.read(request, RequestOptions)
        if others:
            raise ConfigError("Try one image at a time.")
        options = service.page_options(given)
        try:
            if not service.is_export:
                [seen] = await _results(request, [service.attend(upload.content, options)])
            else:
                [candidates] = await candidates_of(request, [upload], options)
                shown = await run_in_threadpool(load_image, upload.content, shown_at=PREVIEW_SIDE)
                seen = Attention(
                    candidates[0].caption, [], shown, candidates=options.format(candidates)
                )
        except ImageError as error:
            raise upload.refusal(error) from error
        preview = await run_in_threadpool(as_jpeg, seen.picture, PREVIEW_SIDE)
        return {
            "image": f"data:image/jpeg;base64,{base64.b64encode(preview).decode()}",
            "candidates": seen.candidates,
            "tokens": seen.tokens,
            "image_maps": _as_lists(seen.image),
            "word_maps": _as_lists(seen.words),
        }

    return routes


async def _results(request: Request, futures: list[Future[Any]]) -> list[Any]:
    """Wait for queued work, and take it off the queue if the client leaves."""
    work = asyncio.gather(*map(asyncio.wrap_future, futures))
    # The body has been read, so the next message is that the connection has closed.
    leaving = asyncio.ensure_future(request.receive())
    leaving.add_done_callback(lambda _: work.cancel())
    try:
        return await work
    except asyncio.CancelledError:
        if leaving.done():
            raise ClientDisconnect from None
        raise
    finally:
        leaving.cancel()


def _as_lists(weights: np.ndarray | None) -> Any:
    return None if weights is None else weights.astype(float).round(5).tolist()


class Scored(BaseModel):
    """A caption."""

    caption: str
    score: float = Field(description="Its log-probability / length ** length_penalty.")
    match: float | None = Field(None, description="How well it fits the image, if asked for.")


class Record(Scored):
    """An image's best caption, as `keras-caption caption --format jsonl` writes it."""

    image: str = Field(description="The file name that was sent.")
    names: list[str] = Field(description="The things that were recognized, surest first.")
    candidates: list[Scored] | None = Field(None, description="All of them, if n_best is over 1.")


class Health(BaseModel):
    status: Literal["ok"]
    model: str
    waiting: int = Field(description="Images in the queue.")


class Refusal(BaseModel):
    detail: str = Field(description="The cause.")


CAPTION_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": list[Record], "description": "A record for each image, in order."},
    **{status: {"model": Refusal, "description": cause} for status, cause in REFUSALS.items()},
}


def upload_body(options: type[BaseModel]) -> dict[str, Any]:
    """Return the description of a form with images and `options`."""
    schema = options.model_json_schema()
    for field in schema["properties"].values():
        field.pop("default", None)
    files = {"type": "array", "minItems": 1, "items": {"type": "string", "format": "binary"}}
    schema |= {"properties": {"image": files} | schema["properties"], "required": ["image"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}
