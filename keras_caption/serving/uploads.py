"""Read a request's images and options."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, get_origin

import pydantic
from PIL import Image
from starlette.datastructures import FormData, MultiDict, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from keras_caption.errors import ConfigError, ImageError
from keras_caption.serving.batching import BusyError
from keras_caption.settings import validated

NO_IMAGE = "Send each image as a multipart file named 'image', as in: curl -F image=@photo.jpg"


class Upload(NamedTuple):
    """One uploaded file."""

    name: str
    content: bytes

    def refusal(self, error: ImageError) -> HTTPException:
        """Return the answer to an image that cannot be read."""
        status = 413 if isinstance(error.__cause__, Image.DecompressionBombError) else 422
        return HTTPException(status, str(error).replace("the given bytes", self.name, 1))


class InMemoryParser(MultiPartParser):
    """Starlette's parser, but uploads never touch the disk."""

    spool_max_size = 0  # Never move to a temporary file. `BodyLimit` bounds the size.


class Uploads:
    """A reader of requests, which takes at most `capacity` at once."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self._arriving = capacity, 0

    async def read(
        self, request: Request, schema: type[pydantic.BaseModel]
    ) -> tuple[list[Upload], dict[str, Any]]:
        """The images, and those fields of `schema` that the form or the query gives."""
        async with self._form(request) as form:
            files = form.getlist("image")
            if not files or not all(isinstance(file, UploadFile) for file in files):
                raise ConfigError(f"{NO_IMAGE}. Addresses and paths are not fetched.")
            if len(files) > self.capacity:
                limit = f"{self.capacity:,} images (--max-queue)"
                raise HTTPException(413, f"The request is over this server's limit of {limit}.")
            uploads = [
                Upload(file.filename or "image", await file.read())
                for file in files
                if isinstance(file, UploadFile)
            ]
            fields = [(name, value) for name, value in form.multi_items() if name != "image"]
        return uploads, _options(MultiDict([*request.query_params.multi_items(), *fields]), schema)

    @contextlib.asynccontextmanager
    async def _form(self, request: Request) -> AsyncIterator[FormData]:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HTTPException(415, f"{NO_IMAGE}.")
        if self._arriving >= self.capacity:
            raise BusyError(f"{self.capacity:,} uploads are under way. Try again soon.")
        self._arriving += 1
        try:
            form = await InMemoryParser(request.headers, request.stream()).parse()
        except (MultiPartException, ValueError) as error:
            raise HTTPException(400, f"The multipart form cannot be read: {error}") from error
        finally:
            self._arriving -= 1
        try:
            yield form
        finally:
            await form.close()


def _options(fields: MultiDict, schema: type[pydantic.BaseModel]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name in fields:
        values, field = fields.getlist(name), schema.model_fields.get(name)
        if field and get_origin(field.annotation) in (list, tuple):
            given[name] = [value for value in values if value]
        elif len(values) > 1:
            raise ConfigError(f"The setting '{name}' is given {len(values)} times.")
        else:
            given[name] = values[0]
    return validated(schema, given).model_dump(exclude_unset=True)
