import pytest

from keras_caption.data import SPLITS, holding_out, load_dataset, splits, write_split_lists
from keras_caption.errors import DataError, StorageError


def table(numbers):
    return "image,caption\n" + "".join(
        f"{n}.jpg,A photo {n}\n{n}.jpg,A picture {n}\n" for n in numbers
    )


def split_of(dataset):
    return {example.id: example.split for example in dataset.examples}


@pytest.mark.parametrize("size", [3, 4, 9, 10, 50])
@pytest.mark.parametrize("name", ["captions.csv", "captions_val2017.csv", "train.csv"])
def test_a_small_set_gets_all_three_splits(file_of, size, name):
    dataset = load_dataset(file_of(table(range(size)), name))
    assert all(dataset.split(split) for split in SPLITS)
    assert len(dataset.split("all")) == size
    assert not dataset.official_splits
    assert "not comparable" in dataset.notes[0]


def test_an_image_keeps_its_split_when_others_come_and_go(file_of):
    few = split_of(load_dataset(file_of(table(range(300)))))
    many = split_of(load_dataset(file_of(table(reversed(range(1000))))))
    assert few.items() <= many.items()
    assert all(70 < [*many.values()].count(split) < 130 for split in ("val", "test"))


def test_held_out_splits_stop_growing(file_of, monkeypatch):
    monkeypatch.setattr(holding_out, "MAX_HELD_OUT", 5)
    dataset = load_dataset(file_of(table(range(200))))
    assert [len(dataset.split(split)) for split in SPLITS] == [190, 5, 5]


def test_val_is_carved_from_train_alone(folder_of):
    dataset = load_dataset(folder_of({"train.csv": table(range(30)), "test.csv": table([77, 78])}))
    assert [example.id for example in dataset.split("test")] == ["77.jpg", "78.jpg"]
    assert dataset.split("val")
    assert "no val split" in dataset.notes[0]


def test_a_lone_test_file_stays_whole(file_of):
    assert len(load_dataset(file_of(table(range(20)), "test.csv")).split("test")) == 20


def test_a_saved_split_reads_back_and_is_still_not_official(file_of, tmp_path):
    made = load_dataset(file_of(table(range(12))))
    write_split_lists(made, tmp_path / "run")
    again = load_dataset(file_of(table(range(40))), split_lists=tmp_path / "run")
    assert split_of(again) == split_of(made)
    assert again.fingerprint() == made.fingerprint()
    assert not again.official_splits


def test_faults_in_lists_are_reported(folder_of):
    lists = {"train.txt": "0\n1\n1\n2\n", "val.txt": "\n2.jpg\n", "test.txt": "3\n9\n"}
    root = folder_of({"captions.csv": table(range(4))} | lists)
    dataset = load_dataset(root)
    assert split_of(dataset) == {
        "0.jpg": "train",
        "1.jpg": "train",
        "2.jpg": "val",
        "3.jpg": "test",
    }
    assert {(problem.kind, problem.file, problem.line) for problem in dataset.problems} == {
        ("duplicate image", str(root / "train.txt"), 3),
        ("image in two splits", str(root / "val.txt"), 2),
        ("no caption", str(root / "test.txt"), 2),
    }


def test_lists_of_other_data_are_ignored_unless_asked_for(folder_of):
    root = folder_of({"captions.csv": table(range(4)), "train.txt": "x.jpg", "test.txt": "y.jpg"})
    assert len(load_dataset(root).examples) == 4
    with pytest.raises(DataError, match="name none of the images"):
        load_dataset(root, split_lists=root)


def test_an_earlier_run_does_not_hide_new_images(folder_of):
    root = folder_of({"captions.csv": table(range(5))})
    write_split_lists(load_dataset(root), root / "runs" / "first")
    assert len(load_dataset(folder_of({"captions.csv": table(range(8))})).examples) == 8


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("birds.TestImages.txt", {"test"}),
        ("myTESTCaptions.csv", {"test"}),
        ("testset.csv", {"test"}),
        ("TestDev2017.csv", {"test"}),
        ("TestImages/captions.csv", {"test"}),
        ("LatestContest.csv", {*SPLITS}),
        ("TrainTest.csv", {*SPLITS}),
    ],
)
def test_a_split_is_found_in_a_joined_name(folder_of, name, expected):
    assert {*split_of(load_dataset(folder_of({name: table(range(4))}))).values()} == expected


def test_lists_may_carry_the_name_of_their_data(folder_of):
    lists = {
        "birds.TrainImages.txt": "0\n1",
        "birds.DevImages.txt": "2",
        "birds.TestImages.txt": "3",
    }
    dataset = load_dataset(folder_of({"captions.csv": table(range(4))} | lists))
    assert dataset.official_splits
    assert [*split_of(dataset).values()] == ["train", "train", "val", "test"]


def test_lists_never_replace_other_content(file_of, folder_of):
    dataset = load_dataset(file_of(table(range(5))))
    folder = folder_of({"test.txt": "mine"}, "lists")
    with pytest.raises(StorageError, match=r"test\.txt exists"):
        write_split_lists(dataset, folder)
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"test.txt": "mine"}
    for _ in range(2):
        write_split_lists(dataset, folder / "new")
    written = {file.name: file.read_text() for file in (folder / "new").iterdir()}
    assert written == splits.split_lists(dataset)
