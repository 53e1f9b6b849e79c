"""Finding examples and their images."""

import dataclasses

import pytest

from keras_caption.data import Dataset, Example, load_dataset
from keras_caption.errors import DataError

DOG = Example("42", "COCO_val2014_000000000042.jpg", None, ("A dog",), "train")
JPEG = Example("a.jpg", "a.jpg", None, ("A JPEG",), "val")
PNG = Example("a.png", "a.png", None, ("A PNG",), "test")


def dataset_of(*examples):
    return Dataset("made up", "table", examples)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (42, DOG),
        ("000042", DOG),
        ("COCO_val2014_000000000042", DOG),
        ("D:\\coco\\COCO_val2014_000000000042.jpg", DOG),
        ("photos/a.png", PNG),
        ("a", None),
        ("a.gif", None),
        (4, None),
    ],
)
def test_find(name, expected):
    assert dataset_of(DOG, JPEG, PNG).find(name) is expected


def test_the_fingerprint_follows_content_alone(tmp_path):
    original = dataset_of(DOG, PNG).fingerprint()
    assert dataset_of(PNG, dataclasses.replace(DOG, path=tmp_path)).fingerprint() == original
    for change in ({"id": "43"}, {"split": "val"}, {"captions": ("A", "dog")}):
        assert dataset_of(dataclasses.replace(DOG, **change), PNG).fingerprint() != original


def test_pictures_elsewhere_are_found_by_name_stem_or_another_case(file_of, folder_of):
    table = file_of("image,caption\nC:\\old\\a.jpg,A cat\nB.JPG,A dog\ngone.jpg,A cow\n")
    pictures = folder_of(dict.fromkeys(["x/a.jpg", "x/b.jpg", "x/spare.jpg"], ""), "pictures")
    assert [example.path for example in load_dataset(table).examples] == [None] * 3
    dataset = load_dataset(table, pictures)
    assert [e.path.name for e in dataset.examples] == ["a.jpg", "b.jpg", "gone.jpg"]
    assert {e.path.parent for e in dataset.examples} == {pictures / "x"}
    assert [(p.kind, p.line) for p in dataset.problems] == [
        ("no caption", None),
        ("missing image", 4),
    ]
    assert load_dataset(file_of("id,caption\na,A\n"), pictures).examples[0].path.name == "a.jpg"


def test_a_namesake_never_stands_in_for_a_missing_picture(folder_of):
    root = folder_of({"a.csv": "cats/1.jpg,A cat\ndogs/1.jpg,A dog\n", "all/dogs/1.jpg": ""})
    dataset = load_dataset(root)
    assert dataset.find("dogs/1.jpg").path == root / "all/dogs/1.jpg"
    assert not dataset.find("cats/1.jpg").path.exists()


def test_doubt_between_pictures_stops_only_work_that_needs_them(folder_of):
    root = folder_of({"a.csv": "1.jpg,A cat\n", "full/1.jpg": "large", "thumbs/1.jpg": "s"})
    with pytest.raises(DataError, match=r"could be .*full.* or .*thumbs.*--images"):
        load_dataset(root)
    assert load_dataset(root, need_images=False).problems[0].kind == "ambiguous image"
    assert load_dataset(root, root / "full").examples[0].path == root / "full/1.jpg"


def test_the_wrong_folder_of_pictures_is_refused(file_of, folder_of):
    with pytest.raises(DataError, match=r"none of the images, such as a\.jpg"):
        load_dataset(file_of("a.jpg,A cat"), folder_of({"b.jpg": ""}, "other"))
