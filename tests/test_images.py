import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from keras_caption.errors import ImageError
from keras_caption.folders import find_images
from keras_caption.images import load_image
from keras_caption.progress import CaptionWarning

NOISE = np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8)
RED, WHITE, GREY = (200, 30, 30), (255, 255, 255), (128, 128, 128)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def plain(mode, color):
    return Image.new(mode, (16, 16), color)


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    image = Image.fromarray(NOISE)
    path = tmp_path / "really_a_png.jpg"
    path.write_bytes(encoded(image, "PNG"))
    for source in (path, str(path), path.read_bytes(), image, NOISE, NOISE / 255):
        np.testing.assert_array_equal(load_image(source), NOISE)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright_once(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(NOISE), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert upright.size == ((12, 16) if orientation > 4 else (16, 12))
    np.testing.assert_array_equal(load_image(load_image(data)), upright)


def test_the_callers_image_is_left_alone():
    image = plain("RGB", RED)
    image.info["note"] = "mine"
    assert load_image(image) is not image
    assert image.info == {"note": "mine"}


RED_PALETTE = plain("RGB", RED).quantize()
SHOWN_AS = {
    "grayscale": (plain("L", 128), "JPEG", {}, GREY),
    "dark": (plain("L", 9), "PNG", {}, (9, 9, 9)),
    "one bit": (plain("1", 1), "PNG", {}, WHITE),
    "16-bit": (plain("I;16", 128 * 257), "PNG", {}, GREY),
    "32-bit": (plain("I", 128 * 257), "TIFF", {}, GREY),
    "float": (plain("F", 0.5), "TIFF", {}, GREY),
    "palette": (RED_PALETTE, "PNG", {}, RED),
    "clear palette": (RED_PALETTE, "PNG", {"transparency": 0}, WHITE),
    "clear": (plain("RGBA", (0, 0, 0, 0)), "PNG", {}, WHITE),
    "half clear": (plain("LA", (0, 127)), "PNG", {}, GREY),
    "cmyk": (plain("CMYK", (55, 225, 225, 0)), "JPEG", {}, RED),
    "webp": (plain("RGB", RED), "WEBP", {}, RED),
    "avif": (plain("RGB", RED), "AVIF", {}, RED),
    "animated": (RED_PALETTE, "GIF", {"save_all": True, "append_images": [plain("L", 0)]}, RED),
    "broken profile": (plain("RGB", RED), "PNG", {"icc_profile": b"junk"}, RED),
    "broken exif": (plain("RGB", RED), "PNG", {"exif": b"Exif\0\0junk"}, RED),
}


@pytest.mark.filterwarnings("error::keras_caption.progress.CaptionWarning")
@pytest.mark.parametrize("kind", SHOWN_AS)
def test_pictures_look_as_in_a_viewer(kind):
    image, format, options, color = SHOWN_AS[kind]
    loaded = load_image(encoded(image, format, **options))
    assert loaded.mode == "RGB"
    np.testing.assert_allclose(loaded.getpixel((8, 8)), color, atol=3)


def color_png_of_16_bits(value):
    """Pillow cannot write one."""
    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(struct.pack(">BHHH", 0, value, value, value))
    chunks = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, pixels, b"IEND")
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM", "color"])
def test_few_bits_in_a_16_bit_file_are_announced(kind, bits, tmp_path, recwarn):
    value = 2**bits - 1
    data = color_png_of_16_bits(value) if kind == "color" else encoded(plain("I;16", value), kind)
    (tmp_path / "scan").write_bytes(data)
    assert load_image(tmp_path / "scan").getpixel((0, 0))[0] == pytest.approx(value / 257, abs=1)
    announced = ["scan is nearly black" in str(warning.message) for warning in recwarn]
    assert announced == ([True] if bits < 16 else [])


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize("name", ["sBGR", "sRGB"])
@pytest.mark.parametrize("image", [plain("RGB", RED), plain("RGBA", (*RED, 255)), RED_PALETTE])
def test_a_color_profile_is_applied_whatever_its_name(image, name):
    swapped = SRGB.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    renamed = swapped.replace("sRGB".encode("utf-16-be"), name.encode("utf-16-be"))
    loaded = load_image(encoded(image, "PNG", icc_profile=renamed))
    np.testing.assert_allclose(loaded.getpixel((0, 0)), RED[::-1], atol=3)


def test_a_true_srgb_profile_changes_no_pixel():
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    loaded = load_image(encoded(Image.fromarray(pixels), "PNG", icc_profile=SRGB))
    np.testing.assert_array_equal(loaded, pixels)


def test_a_png_may_hold_megabytes_of_xmp():
    info, limit = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    info.add_itxt("XML:com.adobe.xmp", "<rdf:li>an ancestor</rdf:li>" * 100_000, zip=True)
    assert load_image(encoded(plain("RGB", RED), "PNG", pnginfo=info)).getpixel((0, 0)) == RED
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_heic_works_with_its_extra():
    pillow_heif = pytest.importorskip("pillow_heif")
    buffer = io.BytesIO()
    pillow_heif.from_pillow(plain("RGB", RED)).save(buffer)
    np.testing.assert_allclose(load_image(buffer.getvalue()).getpixel((8, 8)), RED, atol=5)


def test_heic_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        load_image(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


def png_that_claims(width, height):
    data = encoded(plain("L", 0), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not an image"),
        (encoded(Image.fromarray(NOISE), "JPEG")[:-40], "truncated"),
        (png_that_claims(12_500, 12_500), "over 150,000,000 pixels"),
        (png_that_claims(60_000, 60_000), "over 150,000,000 pixels"),
        (png_that_claims(140_000_000, 1), "140,000,000 x 1 pixels"),
        (png_that_claims(1, 100_001), "no side may pass 100,000"),
        (b"\xff\x0a" + bytes(20), "format like JPEG, PNG"),
    ],
    ids=[
        "missing",
        "empty",
        "html",
        "postscript",
        "truncated",
        "large",
        "huge",
        "wide",
        "tall",
        "jxl",
    ],
)
def test_a_bad_file_is_named(tmp_path, content, reason):
    path = tmp_path / "bad.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ImageError, match=rf"bad\.jpg: .*{reason}"):
        load_image(path)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (NOISE.astype("float32"), "float32 values run from 0 to 255"),
        (NOISE / 127.5 - 1, "from -1 to 1"),
        (NOISE * np.nan, "nan"),
        (NOISE.astype("int64"), "int64"),
        (NOISE.transpose(2, 0, 1), r"\(3, 12, 16\)"),
        (NOISE[None], r"\(1, 12, 16, 3\)"),
        (NOISE[:0], "no pixels"),
        (None, "NoneType"),
    ],
)
def test_an_array_that_would_need_a_guess_is_refused(source, reason):
    with pytest.raises(ImageError, match=reason):
        load_image(source)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]), st.integers(10, 300), st.binary(max_size=4))
def test_any_damage_gives_a_picture_or_our_error(format, position, patch):
    data = encoded(Image.fromarray(NOISE), format)
    try:
        assert load_image(data[:position] + patch + data[position + 2 :]).mode == "RGB"
    except ImageError as error:
        assert "the given bytes" in str(error)


def test_find_images_expands_folders_and_keeps_named_files(tmp_path):
    names = "b.JPG a/z.png c.txt ._b.JPG .cache/d.jpg __MACOSX/e.jpg"
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = find_images([tmp_path / "missing", str(tmp_path), tmp_path / "b.JPG"])
    assert found == [tmp_path / "missing", tmp_path / "a/z.png", tmp_path / "b.JPG"]


def test_pictures_of_other_kinds_are_announced(tmp_path):
    for name in ("a.JXL", "b.cr2", "b.jpg", "c.pnm", "notes.txt"):
        (tmp_path / name).touch()
    with pytest.warns(CaptionWarning, match=r"a\.JXL and 1 more: \.cr2, \.jxl images cannot"):
        assert [file.name for file in find_images([tmp_path])] == ["b.jpg", "c.pnm"]


def test_a_folder_that_cannot_be_listed_is_announced(tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.warns(CaptionWarning, match="Permission denied"):
        patch.setattr(os, "scandir", refuse)
        assert find_images([tmp_path]) == []


def test_importing_changes_nothing_in_pillow():
    check = (
        "from PIL import Image, ImageFile\n"
        "state = lambda: (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, [*Image.OPEN])\n"
        "before = state()\n"
        "import keras_caption.images\n"
        "assert state() == before"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
