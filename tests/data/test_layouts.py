"""A small made-up copy of each published layout, with its quirks."""

import json
import subprocess
import sys

import pytest

from keras_caption.data import load_dataset
from keras_caption.errors import ConfigError, DataError


def captions(dataset):
    return {example.id: list(example.captions) for example in dataset.examples}


def splits(dataset):
    return {example.id: example.split for example in dataset.examples}


def problems(dataset):
    return [(problem.kind, problem.line) for problem in dataset.problems]


def coco(captions_by_id, name="{:012}.jpg"):
    images = [{"id": image, "file_name": name.format(image)} for image in captions_by_id]
    pairs = [(image, text) for image, texts in captions_by_id.items() for text in texts]
    rows = [{"id": n, "image_id": image, "caption": text} for n, (image, text) in enumerate(pairs)]
    return json.dumps({"images": images} | ({"annotations": rows} if rows else {}))


FLICKR8K = {
    "Flickr8k_text/Flickr8k.token.txt": (
        'a.jpg#0\t" Stop " says sign #3 .\n'
        'a.jpg#1\t" An open quote\n'
        'b.jpg#0\tA closing one "\n'
        "c.jpg#0\tA cat , asleep\n"
        "d.jpg#0\tIn no list\n"
        "e.jpg.1#0\tNever had an image\n"
    ),
    "Flickr8k_text/Flickr8k.lemma.token.txt": "a.jpg#0\tStop say sign\n",
    "Flickr8k_text/ExpertAnnotations.txt": "a.jpg\tb.jpg#0\t1\t1\t2\n",
    "Flickr8k_text/CrowdFlowerAnnotations.txt": "a.jpg\tb.jpg#0\t0.0\t0\t3\n",
    "Flickr8k_text/readme.txt": "Each caption is like a.jpg#0 and more\n",
    "Flickr8k_text/Flickr_8k.trainImages.txt": "a.jpg\n",
    "Flickr8k_text/Flickr_8k.devImages.txt": "b.jpg\r\n",
    "Flickr8k_text/Flickr_8k.testImages.txt": "c.jpg",
    "__MACOSX/Flickr8k.token.txt": "z.jpg#0\tLitter\n",
    "__MACOSX/Flicker8k_Dataset/._a.jpg": "",
    **{f"Flicker8k_Dataset/{name}.jpg": "" for name in "abcd"},
}


@pytest.mark.parametrize("source", [".", "Flickr8k_text", "Flickr8k_text/Flickr8k.token.txt"])
def test_official_flickr8k(folder_of, source):
    root = folder_of(FLICKR8K)
    dataset = load_dataset(root / source)
    assert (dataset.format, dataset.official_splits) == ("flickr", True)
    assert captions(dataset) == {
        "a.jpg": ['" Stop " says sign #3 .', '" An open quote'],
        "b.jpg": ['A closing one "'],
        "c.jpg": ["A cat , asleep"],
    }
    assert splits(dataset) == {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}
    assert dataset.find("b").path == root / "Flicker8k_Dataset/b.jpg"
    assert problems(dataset) == [
        ("repaired row", 2),
        ("orphan caption", 6),
        ("image in no split", 5),
    ]


def test_the_lookalikes_of_flickr8k_do_not_pass_for_captions(folder_of):
    text = folder_of(FLICKR8K) / "Flickr8k_text"
    assert "lemmas" in load_dataset(text / "Flickr8k.lemma.token.txt").notes[0]
    for name in ("ExpertAnnotations.txt", "Flickr_8k.testImages.txt"):
        with pytest.raises(DataError, match=name):
            load_dataset(text / name)


def test_kaggle_flickr8k_takes_the_official_lists(folder_of):
    rows = 'image,caption\na.jpg,"A boy , in a "" red "" shirt ."\nb.jpg,B\nc.jpg,C\nd.jpg,D\n'
    root = folder_of({"captions.txt": rows} | {f"Images/{name}.jpg": "" for name in "abcd"})
    made = load_dataset(root)
    assert made.find("a.jpg").captions == ('A boy , in a " red " shirt .',)
    assert made.find("a.jpg").path == root / "Images/a.jpg"
    assert (len(made.examples), made.official_splits) == (4, False)
    official = load_dataset(root, split_lists=folder_of(FLICKR8K, "official"))
    assert splits(official) == {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}
    assert official.official_splits


def test_official_flickr30k(folder_of):
    rows = "10.jpg#0\tA café\n10.jpg#1\tA piñata\n"
    root = folder_of({"results_20130124.token": rows, "flickr30k-images/10.jpg": ""})
    dataset = load_dataset(root)
    assert captions(dataset) == {"10.jpg": ["A café", "A piñata"]}
    assert dataset.find(10).path == root / "flickr30k-images/10.jpg"


@pytest.mark.parametrize(
    "rows",
    [
        "image_name| comment_number| comment\n1.jpg| 0| Two , men .\n1.jpg| 4   A dog runs .\n",
        'image_name,comment_number,comment\n1.jpg, 0," Two , men ."\n1.jpg, 4   A dog runs .,\n',
    ],
)
def test_kaggle_flickr30k(folder_of, rows):
    once = {"results.csv": rows, "flickr30k_images/1.jpg": "x"}
    twice = once | {f"flickr30k_images/{name}": content for name, content in once.items()}
    root = folder_of({f"flickr30k_images/{name}": content for name, content in twice.items()})
    dataset = load_dataset(root)
    assert captions(dataset) == {"1.jpg": ["Two , men .", "A dog runs ."]}
    assert dataset.examples[0].path == root / "flickr30k_images/flickr30k_images/1.jpg"
    assert problems(dataset) == [("repaired row", 3)]


def test_karpathy_coco_trains_on_restval(folder_of):
    images = [
        {"filepath": "val2014", "filename": f"C_{n}.jpg", "cocoid": n, "split": split}
        | {"sentences": [{"raw": f"Photo {n}.", "tokens": ["photo"]}]}
        for n, split in enumerate(["train", "restval", "val", "test"], start=1)
    ]
    root = folder_of({"dataset_coco.json": json.dumps({"images": images}), "val2014/C_2.jpg": ""})
    dataset = load_dataset(root)
    assert dataset.format == "karpathy"
    assert splits(dataset) == {"1": "train", "2": "train", "3": "val", "4": "test"}
    assert (dataset.find(2).captions, dataset.find(2).path) == (
        ("Photo 2.",),
        root / "val2014/C_2.jpg",
    )


def test_coco_with_a_file_for_each_split(folder_of):
    seven = [f"Caption {n}" for n in range(7)]
    root = folder_of(
        {
            "annotations/captions_train2017.json": coco({1: seven, 2: ["Two\nlines\n"]}),
            "annotations/captions_val2017.json": coco({3: seven[:5]}),
            "annotations/image_info_test2017.json": coco({4: []}),
            "annotations/image_info_test-dev2017.json": coco({4: []}),
            "annotations/instances_val2017.json": coco({3: ["not read"]}),
            "train2017/000000000001.jpg": "",
        }
    )
    dataset = load_dataset(root)
    assert captions(dataset) == {"1": seven, "2": ["Two lines"], "3": seven[:5], "4": []}
    assert splits(dataset) == {"1": "train", "2": "train", "3": "val", "4": "test"}
    assert dataset.find(1).path == root / "train2017/000000000001.jpg"


def test_coco_faults_name_their_item(file_of):
    document = json.loads(coco({1: ["A dog", " "], 2: []}))
    document["annotations"] += [{"image_id": 9, "caption": "Lost"}, document["annotations"][0]]
    dataset = load_dataset(file_of(json.dumps(document), "captions.json"))
    assert captions(dataset) == {"1": ["A dog"]}
    assert [(p.kind, p.message.partition(":")[0]) for p in dataset.problems] == [
        ("empty caption", "annotations[1]"),
        ("orphan caption", "annotations[2]"),
        ("duplicate caption", "annotations[3]"),
        ("no caption", "images[1]"),
    ]


def test_coco_files_that_reuse_ids_are_refused(folder_of):
    files = {"train.json": coco({1: ["A"]}, "a{}.jpg"), "val.json": coco({1: ["B"]}, "b{}.jpg")}
    with pytest.raises(DataError, match=r"a1\.jpg and b1\.jpg share the id 1"):
        load_dataset(folder_of(files))


def test_coco_object_annotations_are_refused(file_of):
    document = {"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": [0, 0, 1, 1]}]}
    with pytest.raises(DataError, match="object annotations"):
        load_dataset(file_of(json.dumps(document), "instances.json"))


@pytest.mark.parametrize("column", ["text", "caption", "prompt", "Captions", "legende"])
def test_imagefolder_whose_splits_reuse_file_names(folder_of, column):
    root = folder_of(
        {
            "train/metadata.jsonl": json.dumps({"file_name": "1.png", column: ["A b", "A d"]}),
            "validation/metadata.csv": f'file_name,{column}\n1.png,"[\'E, f\', ""G\'s""]"\n',
            "test/metadata.jsonl": json.dumps({"file_name": "2.png", column: "An H", "width": 3}),
            **dict.fromkeys(["train/1.png", "validation/1.png", "test/2.png"], ""),
        }
    )
    dataset = load_dataset(root)
    assert (dataset.format, dataset.problems) == ("imagefolder", ())
    assert {e.id: (e.split, e.captions, e.path) for e in dataset.examples} == {
        "train/1.png": ("train", ("A b", "A d"), root / "train/1.png"),
        "validation/1.png": ("val", ("E, f", "G's"), root / "validation/1.png"),
        "2.png": ("test", ("An H",), root / "test/2.png"),
    }


@pytest.mark.parametrize(
    "document",
    [
        [{"image": "a.jpg", "caption": "One"}, {"image": "a.jpg", "caption": "Two"}],
        {"data": [{"image": "a.jpg", "sentences": [{"raw": "One"}, {"raw": "Two"}]}]},
        {"a.jpg": ["One", "Two"]},
    ],
)
def test_records_in_one_json_document(file_of, document):
    assert captions(load_dataset(file_of(json.dumps(document), "a.json"))) == {
        "a.jpg": ["One", "Two"]
    }


def test_sidecars(folder_of):
    texts = {
        "0001.txt": "First\r\n\r\nSecond\r\n",
        "a.b.txt": "Dotted",
        "a.txt": "Either",
        "c.jpg.txt": "The JPEG",
        "c.png.txt": "The PNG",
        "empty.txt": "",
        "lost.txt": "A caption with no image",
        "0001.json": '{"url": "0001.png", "caption": "metadata"}',
    }
    pictures = ["0001.png", "a.b.jpg", "a.jpg", "a.png", "c.jpg", "c.png", "empty.jpg", "bare.jpg"]
    root = folder_of(texts | dict.fromkeys(pictures, ""))
    dataset = load_dataset(root)
    assert captions(dataset) == {
        "0001.png": ["First", "Second"],
        "a.b.jpg": ["Dotted"],
        "c.jpg": ["The JPEG"],
        "c.png": ["The PNG"],
    }
    assert {
        ("ambiguous image", str(root / "a.txt")),
        ("empty caption", str(root / "empty.txt")),
        ("no caption", str(root / "bare.jpg")),
        ("orphan caption", str(root / "lost.txt")),
    } <= {(problem.kind, problem.file) for problem in dataset.problems}


def test_several_sources_in_a_folder_need_a_choice(folder_of):
    root = folder_of(
        {
            "x.csv": "a.jpg,A table",
            "y.json": coco({1: ["A coco"]}),
            "a.jpg": "",
            "a.txt": "A sidecar",
        }
    )
    with pytest.raises(DataError, match=r"several files .* x\.csv, y\.json"):
        load_dataset(root)
    for layout in ("table", "coco", "sidecar"):
        assert load_dataset(root, format=layout).examples[0].captions == (f"A {layout}",)


def test_wrong_sources_and_options_are_named(folder_of):
    root = folder_of({"a.jpg": ""})
    with pytest.raises(DataError, match="no known annotations"):
        load_dataset(root)
    with pytest.raises(DataError, match="'flickr8' does not exist"):
        load_dataset("flickr8")
    with pytest.raises(ConfigError, match="Did you mean 'caption_columns'"):
        load_dataset(root, caption_column="text")
    with pytest.raises(ConfigError, match="'format' cannot be 'xml'"):
        load_dataset(root, format="xml")


def test_reading_imports_no_deep_learning_library():
    check = (
        "import sys, keras_caption.cli.inspect; assert not {'keras', 'tensorflow'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
