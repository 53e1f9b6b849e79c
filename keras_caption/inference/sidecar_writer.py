"""Put each image's result into its sidecar, for `caption` and `Captioner.write_sidecars`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from keras_caption.data.sidecars import plan_sidecars, write_sidecar
from keras_caption.data.xmp_sidecars import plan_xmp, write_xmp
from keras_caption.errors import ConfigError
from keras_caption.inference.options import Candidate


class SidecarWriter:
    """A plan for text or XMP sidecars, made without a model. See `plan_sidecars` for the rest.

    Attributes:
        planned: The sidecar of each image that is to be captioned.
        refusals: Why others are not.
    """

    def __init__(
        self,
        images: Mapping[Path, Path],
        as_xmp: bool,
        extension: str | None,
        folder: Path | None,
        overwrite: bool,
        skip_existing: bool,
    ) -> None:
        self._as_xmp, self._overwrite = as_xmp, overwrite
        if as_xmp:
            self.planned, self.refusals = plan_xmp(images, folder, overwrite, skip_existing)
        else:
            plan = plan_sidecars(images, extension, folder, overwrite, skip_existing)
            self.planned, self.refusals = plan

    def write(self, image: Path, candidates: Sequence[Candidate]) -> None:
        sidecar, best = self.planned[image], candidates[0]
        if self._as_xmp:
            write_xmp(image, sidecar, best.caption, best.names, self._overwrite)
        else:
            write_sidecar(sidecar, (each.caption for each in candidates), self._overwrite)


def check_fits_sidecar(as_xmp: bool, match: bool | None, n_best: int | None) -> None:
    """Refuse the options whose results a sidecar has no place for."""
    if match:
        raise ConfigError("A sidecar holds only captions. For match scores use another format.")
    if as_xmp and (n_best or 1) > 1:
        raise ConfigError("XMP has one description an image. For n_best use another format.")
