"""A captioner that many callers share."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import pydantic
from PIL import Image

from keras_caption.decoding.settings import METHOD_OF, Decoding, with_method
from keras_caption.errors import CaptionError, ConfigError, ImageError
from keras_caption.images import ImageSource
from keras_caption.inference.captioner import Captioner
from keras_caption.inference.onnx_backend import OnnxBackend
from keras_caption.inference.options import Candidate, CaptionOptions, Postprocessing
from keras_caption.names.name_list import built_in_names, own_name
from keras_caption.progress import warn
from keras_caption.reports.attention import Attention
from keras_caption.serving.batching import Batcher
from keras_caption.settings import Settings
from keras_caption.text import UNKNOWN

Found = list[Candidate] | ImageError
# How many captions the page offers for an image, unless `n_best` says otherwise.
OFFERED = 3

_FIELDS: dict[str, Any] = {
    name: (field.annotation, None)
    for name, field in (Decoding.model_fields | Postprocessing.model_fields).items()
    if name != "names"  # They take the text tower minutes, so only the server's owner gives them.
}
# What a request may choose. Only types are checked here: the model checks the values.
RequestOptions = pydantic.create_model("RequestOptions", __base__=Settings, **_FIELDS)


class Service:
    """A shared captioner. It loads everything at once, so that no request waits for that.

    Args:
        captioner: The model.
        name: What to call it.
        defaults: The options of requests that give none.
        match: True gives match scores unasked, and False never. With None, a request can ask for
            them if they suit the model and can be had.
        max_queue: The most images that may wait.

    Attributes:
        no_match: Why there are no match scores, or None if there are.
    """

    def __init__(
        self,
        captioner: Captioner,
        name: str,
        defaults: Mapping[str, Any],
        match: bool | None,
        max_queue: int,
    ) -> None:
        self.captioner, self.name, self.defaults = captioner, name, dict(defaults)
        self.always_matches = bool(match)
        self.is_export = isinstance(captioner.backend, OnnxBackend)
        self.no_match = None if match or defaults.get("rerank") else self._why_no_match(match)
        self._warm_up(self.options({}))
        if not self.no_match:
            try:
                self._warm_up(self.page_options({}))
            except CaptionError as error:
                if match:
                    raise
                warn(f"There will be no match scores. {error}")
                self.no_match = "The model that gives them could not be loaded."
        self.batcher = Batcher(max_queue)

    def options(self, given: Mapping[str, Any]) -> CaptionOptions:
        """Check a request's options, over the server's, against the model."""
        keywords = _overridden(self.defaults, given)
        if (keywords.get("match") or keywords.get("rerank")) and self.no_match:
            raise ConfigError(f"This server has no match scores. {self.no_match}")
        options = self.captioner.options(**keywords)
        # The command line warns of this, but a client would never see the warning.
        if "seed" in given and options.decoding.method != "sample":
            raise ConfigError(f"seed needs method sample, not {options.decoding.method}.")
        return options

    def page_options(self, given: Mapping[str, Any]) -> CaptionOptions:
        """Like `options`, with match scores and alternatives where the same search gives them."""
        given = {**given, "match": not self.no_match}
        options = self.options(given)
        if given.get("ban"):
            self._check_known(set(given["ban"]) - set(self.options({}).decoding.ban))
        if self.is_export or "n_best" in {**self.defaults, **given}:
            return options
        room = OFFERED if options.decoding.method == "sample" else options.decoding.hypotheses
        return self.options({**given, "n_best": max(options.n_best, min(OFFERED, room))})

    def caption(
        self, images: Sequence[ImageSource], options: CaptionOptions, counts: bool = True
    ) -> list[Future[Found]]:
        """Queue images. Their candidates come unformatted, so that more requests share a batch."""
        plain = options.unformatted()
        return self.batcher.submit(
            plain, lambda batch: self.captioner.generate(batch, plain), images, counts
        )

    def attend(self, image: ImageSource, options: CaptionOptions) -> Future[Attention]:
        """Queue one image for its attention maps."""

        def work(batch: list[ImageSource]) -> list[Attention]:
            return [
                self.captioner.backend.require_keras("give attention maps").attention(
                    batch[0], options
                )
            ]

        return self.batcher.submit(object(), work, [image])[0]

    def match(self, image: ImageSource, caption: str) -> Future[float]:
        """Queue one image for the match of any caption. It is never refused."""

        def work(batch: list[ImageSource]) -> list[float]:
            return [self.captioner.match(batch[0], caption)]

        return self.batcher.submit(object(), work, [image], counts=False)[0]

    def close(self) -> None:
        self.batcher.close()

    def _check_known(self, banned: set[str]) -> None:
        """Refuse to ban a word that the model lacks, which on the page is most likely a slip."""
        vocabulary, names = self.captioner.vocabulary, []
        if self.captioner.backend.uses_names:
            names = [*built_in_names(), *map(own_name, self.defaults.get("names", ()))]
        in_names = {word for name in names for word in name.words()}
        for word in sorted(word for word in banned if word.casefold() not in in_names):
            if not set(vocabulary.spellings_of(vocabulary.tokenize(word)[0])) - {UNKNOWN}:
                raise ConfigError(f"The model does not know {word!r:.60}. Take it out of ban.")

    def _warm_up(self, options: CaptionOptions) -> None:
        list(self.captioner.generate([Image.new("RGB", (32, 32))], options))

    def _why_no_match(self, wanted: bool | None) -> str | None:
        """Say why there are no match scores: they never start TensorFlow or download unasked."""
        if self.is_export:
            return "An ONNX export runs without TensorFlow, which they need."
        if wanted is None and any(
            spec.source
            for spec in self.captioner.backend.require_keras("list its backbones").backbone_specs()
        ):
            return None
        return "Start the server with --match to get them."


def as_settings(options: CaptionOptions) -> dict[str, Any]:
    """Return the value of every option, for the page's form."""
    return options.decoding.model_dump(exclude={"names"}) | options.model_dump(exclude={"decoding"})


def _overridden(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Apply a request's options over the server's, less those that they rule out."""
    given = with_method(given)
    method = given.get("method", defaults.get("method"))
    unused = {name for name, (needed, _) in METHOD_OF.items() if needed != method}
    unused |= {"names"} if given.get("no_names") else set()
    return {name: value for name, value in defaults.items() if name not in unused} | given
