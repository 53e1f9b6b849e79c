"""A split that the data states is kept, and nothing else is taken for one."""

import json
from collections import Counter

import pytest

from keras_caption.data import load_dataset


def files(layout, folders):
    """Return a data set with four images in each folder."""
    names = [f"{folder}/{n}{k}".lstrip("/") for n, folder in enumerate(folders) for k in range(4)]
    content = {f"{name}.jpg": "" for name in names}
    for name in names:
        folder, _, base = name.rpartition("/")
        if layout == "sidecar":
            content[f"{name}.txt"] = f"A view of the {base} hills"
            continue
        table, image = ("a.csv", name) if layout == "paths" else (f"./{folder}/metadata.csv", base)
        if layout == "names":
            table, image = "a.csv", base
        rows = content.get(table, "file_name,text\n")
        content[table] = f"{rows}{image}.jpg,A view of the {base} hills\n"
    return content


LAYOUTS = pytest.mark.parametrize("layout", ["sidecar", "paths", "names", "imagefolder"])


@LAYOUTS
@pytest.mark.parametrize(
    "folders",
    [
        ("train", "val", "test"),
        ("images/Train2017", "images/dev", "images/test_set"),
        ("train/bus", "val/train", "test/train"),
        ("bus/train", "train/val", "train/test"),
    ],
)
def test_folders_state_the_splits(folder_of, layout, folders):
    dataset = load_dataset(folder_of(files(layout, folders)))
    splits = {(example.path.name[0], example.split) for example in dataset.examples}
    assert splits == {("0", "train"), ("1", "val"), ("2", "test")}
    assert dataset.official_splits


@LAYOUTS
@pytest.mark.parametrize("rest", ["", "photos"])
def test_a_test_folder_beside_the_rest_is_held_out(folder_of, layout, rest):
    dataset = load_dataset(folder_of(files(layout, (rest, "test"))))
    assert [example.path.parent.name for example in dataset.split("test")] == ["test"] * 4
    assert len(dataset.examples) == 8


@LAYOUTS
@pytest.mark.parametrize(
    "folders",
    [
        ("bus", "car", "train"),
        ("", "train"),
        ("2023/train", "2024/bus"),
        ("travel/bus", "travel/train", "school/desk", "school/test"),
    ],
)
def test_a_subject_is_no_split(folder_of, layout, folders):
    dataset = load_dataset(folder_of(files(layout, folders)))
    assert (len(dataset.examples), dataset.problems) == (4 * len(folders), ())
    assert not dataset.official_splits


def test_one_folder_in_every_path_is_no_split(folder_of):
    assert load_dataset(folder_of(files("paths", ["home/test"]))).split("train")


def test_json_keyed_by_split_with_several_views(folder_of):
    def part(name):
        views = [f"{name}/0.png", f"{name}/1.png"]
        return [{"id": name, "report": f"A view of the {name}", "image_path": views}]

    parts = {"Train": "dune", "val": "pier", "test": "barn", "spare": "tram"}
    document = {"info": {"year": 2020}} | {key: part(name) for key, name in parts.items()}
    images = {f"{name}/{view}.png": "" for name in parts.values() for view in "01"}
    dataset = load_dataset(folder_of(images | {"a.json": json.dumps(document)}))
    found = [(e.path.parent.name, e.path.name, e.split) for e in dataset.examples]
    assert found == [
        ("dune", "0.png", "train"),
        ("pier", "0.png", "val"),
        ("barn", "0.png", "test"),
    ]
    assert "'spare'" in dataset.problems[0].message and "several images" in dataset.notes[-1]


def test_json_keyed_by_one_split_or_by_subject(file_of):
    records = [{"image": f"{n}.jpg", "caption": f"A view of hill {n}"} for n in range(4)]
    assert len(load_dataset(file_of(json.dumps({"test": records}), "a.json")).split("test")) == 4
    by_id = {name: [f"A {name} goes by"] for name in ("train", "test", "bus")}
    assert len(load_dataset(file_of(json.dumps(by_id), "a.json")).examples) == 3


@pytest.mark.parametrize("column", ["split", "subset"])
def test_images_of_an_unknown_split_are_reported(folder_of, column):
    splits = ["train"] * 3 + ["Val.", "dev", "test", "qual_dev", "qual_test", "test"]
    rows = (
        json.dumps({"image": f"{n}.jpg", column: split, "caption": f"A view of hill {n}"})
        for n, split in enumerate(splits)
    )
    dataset = load_dataset(folder_of({"descriptions.jsonlines": "\n".join(rows)}))
    assert Counter(e.split for e in dataset.examples) == {"train": 3, "val": 2, "test": 2}
    assert [(problem.kind, problem.line) for problem in dataset.problems] == [
        ("image in no split", 7),
        ("image in no split", 8),
    ]
