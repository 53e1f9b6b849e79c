"""An image is its content: copies, the automatic split, and the names that stand for an image."""

import random
import shutil
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from keras_caption.data import Dataset, Example, identity, load_dataset
from keras_caption.errors import DataError
from tests import tiny
from tests.photographs import album, save

COPIES = st.tuples(
    st.integers(0, 99),
    st.sampled_from([0.5, 1, 1.5]),
    st.sampled_from([50, 90]),
    st.sampled_from(["jpg", "png", "webp"]),
)


def splits_by_photograph(dataset):
    splits = defaultdict(set)
    for example in dataset.examples:
        splits[example.captions[0]].add(example.split)
    return dict(splits)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = album(tmp_path_factory.mktemp("originals") / "2023", range(100)).parent
    return folder, splits_by_photograph(load_dataset(folder))


@settings(max_examples=6)
@given(st.lists(COPIES, min_size=40, max_size=60), st.integers(1000, 10**6), st.randoms())
def test_no_photograph_is_in_two_splits_and_none_moves(
    originals, tmp_path_factory, copies, seed, chance
):
    folder = shutil.copytree(originals[0], tmp_path_factory.mktemp("grown") / "photos")
    album(folder / "2024", range(seed, seed + 20))
    for number, (original, scale, quality, suffix) in enumerate(copies):
        save(folder / f"0 copy {number}.{suffix}", original, scale, quality)
    for number in chance.sample(range(100), 10):
        for suffix in ("jpg", "txt"):
            (folder / f"2023/IMG_{number}.{suffix}").rename(folder / f"moved {number}.{suffix}")
    dataset = load_dataset(folder)
    assert len(dataset.examples) == 120 + len(copies)
    assert originals[1].items() <= splits_by_photograph(dataset).items()
    assert [problem.kind for problem in dataset.problems] == ["duplicate image"] * len(copies)


def test_a_copy_that_would_draw_another_split_follows_the_older_file(originals, tmp_path):
    for seed in range(100):
        save(tmp_path / "copies" / f"{seed}.jpg", seed, 0.5, 50)
    alone = splits_by_photograph(load_dataset(tmp_path))
    assert 0 < sum(alone[key] != split for key, split in originals[1].items()) < 10
    album(tmp_path / "added later", range(100))
    assert splits_by_photograph(load_dataset(tmp_path)) == alone


def test_equal_files_and_links_keep_their_captions_in_one_split(tmp_path):
    album(tmp_path, range(4))
    for number in range(16):
        copy, original = tmp_path / f"{number}.jpg", tmp_path / f"IMG_{number % 4}.jpg"
        copy.symlink_to(original) if number % 3 else shutil.copy(original, copy)
        shutil.copy(original.with_suffix(".txt"), copy.with_suffix(".txt"))
    dataset = load_dataset(tmp_path)
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [10, 5, 5]
    assert all(len(splits) == 1 for splits in splits_by_photograph(dataset).values())


def test_copies_across_the_users_own_split_stay_and_are_counted(tmp_path, capsys):
    for split, seeds in {"train": range(6), "val": [6, 7], "test": [8]}.items():
        album(tmp_path / split, seeds)
    for seed in (0, 1):
        save(tmp_path / "test" / f"small {seed}.png", seed, 0.5)
    assert len(load_dataset(tmp_path).split("test")) == 3
    assert "Copy in two splits: 2" in tiny.command(capsys, "inspect", tmp_path)[1]


def test_images_that_are_only_alike_are_not_copies(tmp_path):
    tiny.copy_of_demo(tmp_path, per_split=100)
    assert not load_dataset(tmp_path).problems
    for shade in range(12):
        path = save(tmp_path / "plain" / f"{shade}.png", shade)
        Image.new("RGB", (32, 32), (shade, 100, 100)).save(path)
    assert not load_dataset(tmp_path / "plain").problems


def test_the_split_is_the_same_in_parquet_and_for_work_on_text(originals, tmp_path):
    folder, expected = originals
    images = sorted(folder.rglob("*.jpg"))
    rows = [{"image": p.read_bytes(), "text": p.with_suffix(".txt").read_text()} for p in images]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "all.parquet")
    for source in (folder, tmp_path / "all.parquet"):
        for need_images in (False, True):
            assert splits_by_photograph(load_dataset(source, need_images=need_images)) == expected


@given(st.integers(0, 10**6))
@settings(max_examples=10)
def test_the_search_finds_what_comparing_all_pairs_does(seed):
    chance = np.random.default_rng(seed)
    bits = np.repeat(chance.integers(0, 2, (20, 256), np.uint8), 3, axis=0)
    for row in bits:
        row[chance.choice(256, 7, replace=False)] ^= 1
    prints = [np.packbits(row).tobytes() + bytes(12) for row in bits]
    distances = (bits[:, None] != bits).sum(axis=2)
    expected = {
        own: {other for other, distance in zip(prints, row, strict=True) if 0 < distance < 16}
        for own, row in zip(prints, distances, strict=True)
    }
    assert identity.similar(random.Random(seed).sample(prints, 60)) == expected


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("2023/IMG_1.jpg", ["2024/IMG_1.jpg"]),
        ("2023/IMG_1.jpg", ["2023/other.jpg", "IMG_1.jpg"]),
        ("/old/2023/IMG_1.jpg", ["2023/other.jpg", "2024/IMG_1.jpg"]),
        ("IMG_1.jpg", ["2024/IMG_1.jpg"]),
    ],
)
def test_a_deleted_images_caption_never_goes_to_a_namesake(folder_of, name, files):
    table = f"image,caption\n{name},A cat\na.jpg,A dog\nb.jpg,A cow\n"
    dataset = load_dataset(
        folder_of({"a.csv": table} | dict.fromkeys([*files, "a.jpg", "b.jpg"], ""))
    )
    assert not dataset.examples[0].path.exists()
    assert "missing image" in [problem.kind for problem in dataset.problems]


def test_the_advice_for_a_renamed_folder_works(folder_of):
    root = folder_of({"a.csv": "image,caption\nold/a.jpg,A cat\n", "new/a.jpg": ""})
    assert "give its folder with --images" in load_dataset(root).problems[0].message
    assert load_dataset(root, root / "new").examples[0].path == root / "new/a.jpg"


def test_namesakes_of_one_size_are_told_apart(folder_of):
    root = folder_of({"a.csv": "1.bmp,A cat\n", "cats/1.bmp": "cat", "dogs/1.bmp": "dog"})
    with pytest.raises(DataError, match="could be"):
        load_dataset(root)
    assert load_dataset(folder_of({"dogs/1.bmp": "cat"})).examples[0].path.exists()


FORMS = ["42", "000000000042.jpg", "val2014/COCO_val2014_000000000042.jpg"]


@pytest.mark.parametrize("written", FORMS)
@pytest.mark.parametrize("file", FORMS[1:])
def test_every_form_of_a_coco_name_is_one_image(folder_of, written, file):
    root = folder_of({"a.csv": f"image,caption\n{written},A cat\n", file: "", "420.jpg": ""})
    dataset = load_dataset(root)
    assert dataset.examples[0].path == root / file
    assert all(dataset.find(form) is dataset.examples[0] for form in FORMS)


def test_a_name_that_fits_two_images_or_another_folder_finds_none():
    names = ["2023/007.jpg", "2024/7.jpg", "2024/b.jpg"]
    examples = tuple(Example(name.split("/")[1], name, None, ("A",), "test") for name in names)
    dataset = Dataset("made up", "table", examples)
    assert [dataset.find(name) for name in ("07", "2023/b.jpg")] == [None, None]
    assert dataset.find("elsewhere/b.jpg") is examples[2]


def test_an_id_beside_the_file_name_finds_its_image(tmp_path):
    image = save(tmp_path / "a.jpg", 0).read_bytes()
    rows = [
        {"image": image, "image_file_name": name, "image_id": number, "caption": "A cat"}
        for number, name in enumerate(["1.jpg", "0.jpg"])
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test.parquet")
    (tmp_path / "test.csv").write_text("file_name,image_id,caption\n1.jpg,0,A cat\n0.jpg,1,A dog")
    for name in ("test.parquet", "test.csv"):
        dataset = load_dataset(tmp_path / name)
        assert [dataset.find(key).file_name for key in (0, "0.jpg")] == ["1.jpg", "0.jpg"]
