"""A reader's folder of images, and their review of it."""

from keras_caption.data import demo
from keras_caption.serving.review.folder import Folder
from keras_caption.serving.review.reviewed_file import ReviewedFile

PICTURES, REVIEWED = 14, 12


def fill(album):
    album.mkdir()
    for number in range(PICTURES):
        demo.draw(demo.scene(f"album {number}")).save(album / f"{number}.jpg")


def review(album):
    corrections = ReviewedFile(Folder(album, None))
    corrections.refresh()
    corrections.update({f"{number}.jpg": "Photo: Shapes, indoors." for number in range(REVIEWED)})
