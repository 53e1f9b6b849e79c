import io
import threading

import numpy as np
import pytest
from PIL import Image

from keras_caption.data import demo
from keras_caption.errors import ImageError
from keras_caption.images import load_image
from keras_caption.inference import image_batches as pictures
from keras_caption.inference.image_batches import IMAGE_BATCH_SIZE, prepared_batches


def encoded(size, format="JPEG", **options):
    file = io.BytesIO()
    demo.draw(demo.scene("1")).resize(size).save(file, format, **options)
    return file.getvalue()


def corner(picture):
    return picture.getpixel((0, 0))[0]


@pytest.mark.parametrize(
    ("size", "format", "side", "expected"),
    [
        ((4000, 3000), "JPEG", 224, (1000, 750)),
        ((4000, 3000), "JPEG", 384, (2000, 1500)),
        ((4000, 3000), "JPEG", None, (4000, 3000)),
        ((4000, 600), "JPEG", 224, (4000, 600)),
        ((1600, 1200), "JPEG", 56, (1600, 1200)),
        ((2000, 1500), "BMP", 56, (2000, 1500)),
    ],
)
def test_only_large_jpegs_decode_at_a_reduced_size(size, format, side, expected):
    assert load_image(encoded(size, format), shown_at=side).size == expected


def test_a_reduced_picture_is_upright_and_nearly_the_same():
    orientation = Image.Exif()
    orientation[0x0112] = 6
    file = encoded((2403, 1801), exif=orientation)
    reduced, whole = load_image(file, shown_at=224), load_image(file)
    assert reduced.size == (451, 601)
    fast, slow = (np.array(picture.resize((224, 224)), float) for picture in (reduced, whole))
    assert np.abs(fast - slow).mean() < 1


def test_reducing_lets_no_larger_picture_in(monkeypatch):
    monkeypatch.setattr("keras_caption.images.MAX_PIXELS", 2_500_000)
    with pytest.raises(ImageError, match="over 2,500,000 pixels"):
        load_image(encoded((2000, 1500)), shown_at=56)


def test_files_are_read_side_by_side_and_come_in_order(monkeypatch, tmp_path):
    monkeypatch.setattr(pictures, "THREADS", 2)
    paths, both = [tmp_path / f"{n}.png" for n in range(21)], threading.Barrier(2, timeout=60)
    for number, path in enumerate(paths[1:], 1):
        Image.new("L", (2, 2), number).save(path)

    def prepare(picture):
        both.wait()
        return corner(picture)

    (missing, *first), second = prepared_batches(paths, prepare, 2)
    assert "0.png" in str(missing)
    assert first + second == list(range(1, 21))


def test_an_iterator_may_reuse_its_array_and_is_read_only_a_little_ahead():
    frame = np.zeros((2, 2), np.uint8)

    def camera():
        for number in range(255):
            frame[:] = number
            yield frame

    batches = prepared_batches(camera(), corner, 2)
    assert next(batches) == list(range(IMAGE_BATCH_SIZE))
    assert frame.max() < 4 * IMAGE_BATCH_SIZE
