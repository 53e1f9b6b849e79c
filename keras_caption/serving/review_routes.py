"""The routes of the review page. They are not part of the public API."""

import threading
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Response

from keras_caption.images import as_jpeg, load_image
from keras_caption.prefetch import THREADS
from keras_caption.serving.caption_routes import PREVIEW_SIDE, THUMBNAIL_SIDE
from keras_caption.serving.review import sidecars
from keras_caption.serving.review.search import (
    Order,
    Replacement,
    Show,
    listed,
    preview,
    things_seen,
)
from keras_caption.serving.review.session import Edit, Review
from keras_caption.serving.service import RequestOptions
from keras_caption.settings import validated

# The address of an image holds its file's stamp.
KEPT_BY_BROWSER = {"Cache-Control": "private, max-age=86400"}


def review_routes(review: Review) -> APIRouter:
    """Build the routes under /review."""
    routes = APIRouter(prefix="/review", include_in_schema=False)
    decoders = threading.Semaphore(THREADS)

    @routes.get("/list", response_model=None)
    def list_images(
        show: Show = "all",
        order: Order = "name",
        search: str = "",
        thing: str = "",
        rescan: bool = False,
    ) -> Any:
        if rescan:
            review.rescan()
        with review.current():
            return {"ids": listed(review, show, order, search, thing), "summary": review.summary()}

    @routes.get("/things", response_model=None)
    def things() -> Any:
        return things_seen(review)

    @routes.post("/cards", response_model=None)
    def cards(ids: Annotated[list[str], Body(max_length=1000)]) -> Any:
        with review.current():
            images = review.images(ids)
            review.suggester.prefer(images)
            return {"cards": list(map(review.card, images)), "summary": review.summary()}

    @routes.get("/images/{key}/{size}")
    def image(key: str, size: Literal["thumbnail", "preview"]) -> Response:
        if not (found := review.folder.images.get(key)):
            raise HTTPException(404, "There is no such image.")
        side = THUMBNAIL_SIDE if size == "thumbnail" else PREVIEW_SIDE
        with decoders:
            jpeg = as_jpeg(load_image(review.folder.path(found.name), shown_at=side // 2), side)
        return Response(jpeg, media_type="image/jpeg", headers=KEPT_BY_BROWSER)

    @routes.post("/edits", response_model=None)
    def edit(edits: list[Edit]) -> Any:
        with review.current():
            undo = review.apply(edits)
            return {"undo": undo, "cards": [review.card(review.folder.images[e.id]) for e in edits]}

    @routes.post("/undo", response_model=None)
    def undo(edits: list[Edit]) -> Any:
        return {"refusals": review.undo(edits)}

    @routes.post("/accept-outside-changes", response_model=None)
    def accept_outside_changes() -> Any:
        review.accept_outside_changes()
        return {}

    @routes.post("/replacement", response_model=None)
    def preview_replacement(asked: Replacement) -> Any:
        return preview(review, asked)

    @routes.get("/sidecars", response_model=None)
    def plan_sidecars(extension: str | None = None) -> Any:
        review.rescan()
        return sidecars.planned(review, extension or review.folder.extension)

    @routes.post("/sidecars", response_model=None)
    def write_sidecars(writings: list[sidecars.Writing], extension: str | None = None) -> Any:
        return {"failures": sidecars.write(review, extension or review.folder.extension, writings)}

    @routes.get("/settings", response_model=None)
    def settings() -> Any:
        return review.suggester.settings

    @routes.post("/settings", response_model=None)
    def configure(options: dict[str, Any]) -> Any:
        review.suggester.configure(
            validated(RequestOptions, options).model_dump(exclude_unset=True)
        )
        return review.suggester.settings

    return routes
