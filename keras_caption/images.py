"""The one image loader, shared by training and captioning so that both see the same pixels."""

import contextlib
import functools
import io
import itertools
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from keras_caption.errors import ImageError
from keras_caption.progress import printable, warn

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Result = TypeVar("Result")
MAX_PIXELS = 150_000_000
# Resizing takes memory in proportion to the longer side, however few the pixels are.
MAX_SIDE = 100_000
# Above the photographs of the usual data sets, whose pixels must be those that training saw.
LARGE_PIXELS = 2_000_000
_CONVERT = "JPEG, PNG, WebP or TIFF"
# Values of 14 bits or fewer, stored in 16, stay below this in 8.
_DARK = 65
# Naming the decoders keeps out those that start other programs, such as Ghostscript for EPS.
_DECODERS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "TIFF", "JPEG2000", "PPM")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_warning_filters = threading.Lock()
_png_limit = threading.Lock()


def load_image(source: ImageSource, *, shown_at: int | None = None) -> Image.Image:
    """Return the image as a viewer shows it: upright, 8-bit sRGB, on white, first frame only.

    Args:
        source: A path, a file's bytes, a PIL image, or an array of shape (H, W) or
            (H, W, 1, 3 or 4) that holds uint8 values or floats from 0 to 1.
        shown_at: The side to which the image will be resized. A JPEG file of over 2 million
            pixels then decodes at a half, a quarter or an eighth, while twice that side remains.

    Returns:
        A new PIL image in the mode "RGB".

    Raises:
        ImageError: The source is missing, damaged or no image, or it has more than 150 million
            pixels or a side of more than 100,000.

    Example:
        >>> import numpy as np
        >>> image = load_image(np.zeros((48, 64), np.uint8))
        >>> image.mode, image.size
        ('RGB', (64, 48))
    """
    name = _name_of(source)

    def decode(image: Image.Image) -> Image.Image:
        return _as_displayed(_reduced(image, shown_at), name)

    with _reporting_damage(name):
        if isinstance(source, Image.Image):
            return _as_displayed(source, name)
        if isinstance(source, bytes | bytearray):
            return _read(io.BytesIO(source), decode)
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return _read(file, decode)
        return _as_displayed(_from_array(source), name)


def read_header(path: Path, read: Callable[[Image.Image], Result]) -> Result:
    """Open an image file without decoding it, and return what `read` takes from it."""
    with _reporting_damage(str(path)), path.open("rb") as file:
        return _read(file, read)


@contextlib.contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError(f"Cannot read {name}: it has over {MAX_PIXELS:,} pixels.") from error
    except Exception as error:  # Decoders report damage with a dozen exception types.
        reason = getattr(error, "strerror", None) or str(error) or "it is damaged"
        raise ImageError(f"Cannot read {name}: {reason.strip().rstrip('.')}.") from error


def is_image_file(path: Path) -> bool:
    """Return True if a file begins like an image that can be read, whatever its name."""
    with contextlib.suppress(Exception), path.open("rb") as file:
        _open(file)
        return True
    return False


def _name_of(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, Image.Image):
        return str(getattr(source, "filename", "") or "the PIL image")
    return f"the given {type(source).__name__}"


def _read(file: IO[bytes], read: Callable[[Image.Image], Result]) -> Result:
    try:
        return read(_open(file))
    except ValueError as error:
        if "MAX_TEXT_CHUNK" not in str(error):
            raise
    from PIL import PngImagePlugin

    # Photoshop's XMP can pass Pillow's 1 MB for one chunk. Its limit on all of a file's text stays.
    with _png_limit:
        usual = PngImagePlugin.MAX_TEXT_CHUNK
        PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
        try:
            file.seek(0)
            return read(_open(file))
        finally:
            PngImagePlugin.MAX_TEXT_CHUNK = usual


def _open(file: IO[bytes]) -> Image.Image:
    start = file.read(12)
    if not start:
        raise ValueError("the file is empty")
    try:
        # Pillow warns below our limit. Warning filters are shared between threads.
        with _warning_filters, warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            return Image.open(file, formats=_DECODERS)
    except UnidentifiedImageError:
        if start[4:8] == b"ftyp" and start[8:] in _HEIC_BRANDS:
            return _open_heic(file)
        raise ValueError(f"it is damaged, or not an image in a format like {_CONVERT}") from None


def _open_heic(file: IO[bytes]) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ValueError("HEIC needs a plugin: pip install pillow-heif") from None
    file.seek(0)
    return HeifImageFile(file)


def _reduced(image: Image.Image, side: int | None) -> Image.Image:
    _check_size(*image.size)
    if side and image.format in ("JPEG", "MPO") and image.width * image.height > LARGE_PIXELS:
        image.draft(None, (2 * side, 2 * side))
    return image


def _from_array(source: Any) -> Image.Image:
    if not hasattr(source, "__array__"):
        raise ValueError("give a path, bytes, a PIL image or an array")
    pixels = np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(f"its shape is {pixels.shape}, not (height, width) or (height, width, 3)")
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype.kind == "f":
        low, high = pixels.min(), pixels.max()
        # Resizing overshoots a little. NaN fails both comparisons.
        if not (low >= -0.01 and high <= 1.01):
            raise ValueError(
                f"its {pixels.dtype} values run from {low:g} to {high:g}, "
                "but floats must lie from 0 to 1; divide by 255 or convert to uint8"
            )
        pixels = _to_bytes(pixels, white=1)
    if pixels.dtype != np.uint8:
        raise ValueError(f"its type is {pixels.dtype}, not uint8 or floats from 0 to 1")
    return Image.fromarray(pixels)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if max(width, height) > MAX_SIDE:
        raise ValueError(f"it is {width:,} x {height:,} pixels, and no side may pass {MAX_SIDE:,}")
    if width * height == 0:
        raise ValueError("it has no pixels")


def _to_bytes(values: np.ndarray, white: float) -> np.ndarray:
    scaled = np.nan_to_num(values.astype(np.float32)) * (255 / white)
    return scaled.round().clip(0, 255).astype(np.uint8)


def _as_displayed(image: Image.Image, name: str) -> Image.Image:
    _check_size(*image.size)
    # Pillow cuts 16-bit color to 8 bits as it loads. Only its plan for decoding shows the depth.
    is_deep = image.mode[0] in "IF" or re.search(";16[BLN]", str(getattr(image, "tile", "")))
    image.load()
    result = _deep_gray_to_bytes(image) if image.mode[0] in "IF" else image
    opacity = None
    if result.has_transparency_data:
        result = result.convert("RGBA")
        opacity = result.getchannel("A")
    result = _to_srgb(result, image.info.get("icc_profile"))
    if is_deep and np.max(result.getextrema()) < _DARK:
        # Scaling it would be a guess, as a dark scene looks the same.
        warn(
            f"{printable(name)} is nearly black. If it holds values of 8 to 14 bits in a deeper "
            "format, as scanners and X-ray machines write, scale them to the full range first."
        )
    if opacity is not None:
        result = Image.composite(result, Image.new("RGB", result.size, "white"), opacity)
    # With its orientation and profile gone, the result can be loaded again and stay the same.
    result.info = {}
    # Broken metadata is no reason to refuse good pixels.
    with contextlib.suppress(Exception):
        result.getexif()[ExifTags.Base.Orientation] = image.getexif()[ExifTags.Base.Orientation]
        ImageOps.exif_transpose(result, in_place=True)
    return result


def _deep_gray_to_bytes(image: Image.Image) -> Image.Image:
    """Scale 16-bit and float images, which `convert` would clip to white or black."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        white = 65535.0
    else:
        brightest = float(np.nan_to_num(values, posinf=0).max())
        white = next((top for top in (1.0, 255.0, 65535.0) if brightest <= top), brightest)
    gray = _to_bytes(values, white)
    if "transparency" in image.info:
        gray[values == image.info["transparency"]] = 255
    return Image.fromarray(gray)


def _to_srgb(result: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and result.mode in ("P", "RGB", "RGBA", "CMYK"):
        # Viewers ignore a broken profile too.
        with contextlib.suppress(Exception):
            if result.mode == "CMYK":
                return _converted(result, profile)
            if not _is_srgb(profile):
                return _converted(result.convert("RGB"), profile)
    return result.convert("RGB")


def _converted(image: Image.Image, profile: bytes) -> Image.Image:
    given, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(image, given, srgb, outputMode="RGB") or image


@functools.lru_cache(maxsize=16)
def _is_srgb(profile: bytes) -> bool:
    """Return True if a profile changes colors by no more than rounding. Its name does not tell."""
    colors = np.array([list(itertools.product((24, 80, 160, 232), repeat=3))], np.uint8)
    converted = np.asarray(_converted(Image.fromarray(colors), profile), int)
    return bool(np.abs(converted - colors).max() <= 2)


def as_jpeg(image: Image.Image, side: int) -> bytes:
    """Return `image`, which shrinks in place to fit a square of `side` pixels."""
    image.thumbnail((side, side))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88)
    return file.getvalue()
