import io
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import keras_caption as kc
from keras_caption import checksums
from keras_caption.cli import main
from keras_caption.data.readers import parquet_file
from keras_caption.errors import ConfigError, DataError, StorageError


def png(color):
    Image.new("RGB", (4, 4), color).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


RED, BLUE, GREEN = map(png, ("red", "blue", "green"))
CAPTIONS = {RED: ("a red wall", "all is red"), BLUE: ("a blue sky", "all is blue")}
NAMES = {RED: "red.png", BLUE: "blue.png"}


def parquet(rows, **options):
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    pq.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def row(content, path=None, caption="a plain color", **more):
    return {"image": {"bytes": content, "path": path}, "caption": caption, **more}


def contents(dataset):
    return {example.path.read_bytes(): example.captions for example in dataset.examples}


def kinds(dataset):
    return [problem.kind for problem in dataset.problems]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load(file_of):
    return lambda rows, **options: kc.load_dataset(file_of(parquet(rows), "d.parquet"), **options)


IMAGE_FORMS = {
    "struct": lambda p: {"image": {"bytes": p, "path": NAMES[p]}},
    "no path": lambda p: {"image": {"bytes": p, "path": None}},
    "one path for all": lambda p: {"image": {"bytes": p, "path": "image.png"}},
    "binary": lambda p: {"jpg": p, "md5": b"\x01"},
    "binary and name": lambda p: {"image": p, "filename": NAMES[p], "width": 4},
    "list of one": lambda p: {"images": [{"bytes": p, "path": None}]},
    "struct of a path": lambda p: {"image": {"bytes": None, "path": f"photos/{NAMES[p]}"}},
    "path": lambda p: {"file_name": NAMES[p], "md5": b"\x01"},
}
CAPTION_FORMS = {
    "rows": lambda texts: [{"text": text} for text in texts],
    "list": lambda texts: [{"caption": list(texts), "sentids": ["1", "2"]}],
    "columns": lambda texts: [{f"caption_{n}": text for n, text in enumerate(texts)}],
    "objects": lambda texts: [{"sentences": [{"raw": text, "sentid": 1} for text in texts]}],
}


@pytest.mark.parametrize("image_form", IMAGE_FORMS)
@pytest.mark.parametrize("caption_form", CAPTION_FORMS)
def test_every_form_gives_the_same_data(folder_of, image_form, caption_form):
    rows = [
        IMAGE_FORMS[image_form](picture) | cells
        for picture, texts in CAPTIONS.items()
        for cells in CAPTION_FORMS[caption_form](texts)
    ]
    outside = {f"photos/{name}": p for p, name in NAMES.items() if image_form.endswith("a path")}
    outside |= {name: p for p, name in NAMES.items() if image_form == "path"}
    folder = folder_of({"set.parquet": parquet(rows), **outside})
    before = sorted(folder.rglob("*"))
    for source in (folder, folder / "set.parquet"):
        dataset = kc.load_dataset(source)
        assert (dataset.format, contents(dataset), dataset.problems) == ("parquet", CAPTIONS, ())
    assert sorted(folder.rglob("*")) == before


def test_other_arrow_types_and_another_suffix(file_of):
    table = pa.table(
        {
            "image": pa.array([RED, BLUE], pa.large_binary()),
            "text": pa.array(["a red wall", "a blue sky"]).dictionary_encode(),
            "taken": pa.array([1, 2], pa.timestamp("ns")),
            "embedding": [[0.5], [0.5]],
        }
    )
    dataset = kc.load_dataset(file_of(parquet(table, compression="gzip"), "d.parquet.gzip"))
    assert contents(dataset) == {RED: ("a red wall",), BLUE: ("a blue sky",)}


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.sampled_from([RED, BLUE, GREEN]), st.sampled_from([None, "a.png", "b/a.png"])),
        min_size=1,
        max_size=8,
    )
)
def test_a_caption_stays_with_its_bytes_and_ids_ignore_the_order(load, cells):
    rows = [row(*cell, caption=f"caption of row {n}") for n, cell in enumerate(cells)]
    found = [
        {
            caption: (e.id, e.split, e.path.read_bytes())
            for e in data.examples
            for caption in e.captions
        }
        for data in (load(rows), load(rows[::-1]))
    ]
    assert found[0] == found[1]
    assert [found[0][each["caption"]][2] for each in rows] == [content for content, _ in cells]


def test_names_and_ids(load):
    assert load([row(RED, "x/red.png"), row(RED)]).find("red").captions == ("a plain color",) * 2
    assert load([row(RED, image_id=7)]).examples[0].id == "7"
    assert load([row(RED, "image.png", filename="red.png")]).examples[0].id == "red.png"
    assert load([row(RED, label="mine")], image_column="label").examples[0].id == "mine"
    (coco,) = load([row(RED, "COCO_42.jpg", cocoid=42)]).examples
    assert (coco.id, coco.file_name) == ("42", "COCO_42.jpg")
    twins = load([row(RED, "a.png"), row(RED, "b.png")])
    assert (len(twins.examples), kinds(twins)) == (2, ["duplicate image"])


@pytest.mark.parametrize("name", ["../../up.png", "/top.png", "..", "a\0b", "é" * 300, "a:b?.png"])
def test_any_name_is_unpacked_inside_the_cache(load, cache, name):
    (example,) = load([row(RED, name)]).examples
    assert example.path.resolve().is_relative_to(cache) and example.path.read_bytes() == RED


def test_faulty_rows_are_named_and_the_rest_is_read(load, tmp_path, capsys):
    rows = [row(RED), row(None), row(None, "gone.png"), row(BLUE, caption=None), row(b"x", "x.png")]
    dataset = load(rows)
    assert len(dataset.examples) == 3
    assert [(problem.kind, problem.message[:5]) for problem in dataset.problems] == [
        ("orphan caption", "row 1"),
        ("empty caption", "row 3"),
        ("no caption", "row 3"),
        ("missing image", "row 2"),
    ]
    assert main(["inspect", str(tmp_path / "set"), "--check-images"]) == 1
    assert "x.png: it is damaged" in capsys.readouterr().out


def shards(*names):
    pictures = (png((n, 0, 0)) for n in range(len(names)))
    return {
        name: parquet([row(p, "0.png", f"a shade from {name}")])
        for name, p in zip(names, pictures, strict=True)
    }


TRAIN = ("data/train-00000-of-00002.parquet", "data/train-00001-of-00002-5e6c9b19d7203f8a.parquet")


@pytest.mark.parametrize(
    "names",
    [
        (*TRAIN, "data/validation-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"),
        ("en/train/0000.parquet", "en/train/0001.parquet", "en/dev/0.parquet", "en/test/0.parquet"),
        ("train_0.pq", "train_1.pq", "val.parquet", "test.parquet", "unlabeled-0.parquet"),
        ("train-0.parquet", "restval-0.parquet", "validation-0.parquet", "test-0.parquet"),
        (*TRAIN, "data/validation-0.parquet", "data/eval-0.parquet"),
        (*TRAIN, "data/eval-0.parquet", "data/test-0.parquet"),
        (*(f"partial-train/{n}.parquet" for n in "01"), "val.parquet", "partial-test/0.parquet"),
        ("train-part0/0.parquet", "train-part1/0.parquet", "val.parquet", "evaluation/0.parquet"),
    ],
)
def test_a_downloaded_folder_has_its_splits_in_its_names(folder_of, names):
    extras = {"README.md": "captions", "dataset_infos.json": '{"features": {"caption": {}}}'}
    dataset = kc.load_dataset(folder_of(shards(*names) | extras))
    assert [example.split for example in dataset.examples].count("train") == 2
    assert (len(dataset.split("val")), len(dataset.split("test"))) == (1, 1)
    assert dataset.official_splits and not dataset.problems
    assert ("unlabeled" in " ".join(dataset.notes)) == (len(names) == 5)


def test_a_split_column_outranks_the_name_and_a_leak_is_closed(folder_of):
    rows = [row(RED, split="train"), row(BLUE, split="val"), row(RED, caption="b c", split="test")]
    dataset = kc.load_dataset(folder_of({"test/0000.parquet": parquet(rows)}))
    assert [example.split for example in dataset.examples] == ["test", "val"]
    assert kinds(dataset) == ["image in two splits"]


def test_an_unfinished_download_is_reported(folder_of):
    (problem,) = kc.load_dataset(folder_of(shards(TRAIN[0]))).problems
    assert problem.kind == "missing file" and "1 of the 2 files" in problem.message


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("en/train-0.parquet", "de/train-0.parquet"), "several Parquet data sets: de/train-0"),
        (("captions_v1.parquet", "captions_v2.parquet"), "several Parquet data sets"),
        ((*TRAIN, "data/train-00000-of-00001.parquet"), "several versions"),
        (("train/data-00000-of-00001.arrow",), "to_parquet"),
    ],
)
def test_a_folder_that_is_not_one_data_set(folder_of, names, message):
    with pytest.raises(DataError, match=message):
        kc.load_dataset(folder_of(shards(*names)))


@pytest.mark.parametrize("text", [{"c.csv": "a.png,from the text"}, {"a.txt": "from the text"}])
def test_text_annotations_come_first_unless_parquet_is_asked_for(folder_of, text):
    folder = folder_of(text | {"a.png": RED, "00000.parquet": parquet([row(BLUE)])})
    assert contents(kc.load_dataset(folder)) == {RED: ("from the text",)}
    assert contents(kc.load_dataset(folder, format="parquet")) == {BLUE: ("a plain color",)}


def test_options_are_obeyed_or_refused(load, tmp_path):
    rows = [{"before": RED, "after": BLUE, "en": "a red wall", "de": "eine rote Wand"}]
    with pytest.raises(DataError, match="several columns of images: 'before', 'after'"):
        load(rows)
    with pytest.raises(DataError, match="several columns that could be captions"):
        load(rows, image_column="after")
    assert contents(load(rows, image_column=2, caption_columns="de")) == {BLUE: ("eine rote Wand",)}
    for option in ({"delimiter": ";"}, {"encoding": "gbk"}, {"images": tmp_path}):
        with pytest.raises(ConfigError, match=f"--{next(iter(option))}"):
            load([row(RED)], **option)


WHOLE = parquet([row(RED, "red.png"), row(BLUE)], write_page_checksum=True, compression="none")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged, cut short, or not Parquet"),
        (WHOLE[:-20], "damaged, cut short, or not Parquet"),
        (WHOLE.replace(b"IDAT", b"IDAX"), "damaged.*checksum"),
        (b"image,caption\na.jpg,a dog\n", "not Parquet"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (parquet(pa.table({"image": pa.array([], pa.binary())})), "no image with a caption"),
        (parquet([{"image": RED, "label": 3}]), "no column of captions"),
        (parquet([{"text": "a dog runs"}]), "no column that names an image"),
        (parquet(pa.table([[RED], ["a"], ["b"]], ["image", "text", "text"])), "same name"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_used_is_named(file_of, content, message):
    with pytest.raises(DataError, match=f"d.parquet.*{message}"):
        kc.load_dataset(file_of(content, "d.parquet"))


def test_any_damage_gives_data_or_one_of_our_errors(file_of):
    chance, refused = random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(WHOLE)
        damaged[chance.randrange(len(WHOLE))] = chance.randrange(256)
        try:
            dataset = kc.load_dataset(file_of(bytes(damaged), "d.parquet"))
        except DataError:
            refused += 1
        else:
            assert {e.path.read_bytes() for e in dataset.examples if e.path} <= {RED, BLUE}
    assert refused > 30


def test_too_many_rows(load, monkeypatch):
    monkeypatch.setattr(parquet_file, "MAX_ROWS", 2)
    with pytest.raises(DataError, match="3 rows, over the limit of 2"):
        load([row(RED)] * 3)


def test_pictures_are_unpacked_once_when_needed_and_mended(file_of, cache, monkeypatch):
    monkeypatch.setattr(checksums, "SETTLED_SECONDS", -1)
    file = file_of(parquet([row(RED), row(BLUE)]), "d.parquet")
    listed = kc.load_dataset(file, need_images=False)
    assert not any(example.path.exists() for example in listed.examples)
    assert kc.load_dataset(file) == listed and set(contents(listed)) == {RED, BLUE}
    with monkeypatch.context() as patch:
        patch.delattr(parquet_file.ParquetFile, "images")
        assert kc.load_dataset(file) == listed

    listed.examples[0].path.write_bytes(b"")
    listed.examples[1].path.unlink()
    (record,) = (memo for memo in cache.rglob("*.json") if "identities" not in memo.name)
    record.write_text("[[")
    assert set(contents(kc.load_dataset(file))) == {RED, BLUE}
    file.write_bytes(parquet([row(GREEN, "green.png"), row(BLUE)]))
    assert set(contents(kc.load_dataset(file))) == {GREEN, BLUE}

    shutil.rmtree(cache)
    cache.write_text("a file")
    assert len(kc.load_dataset(file, need_images=False).examples) == 2
    with pytest.raises(StorageError, match="Cannot write"):
        kc.load_dataset(file)


def test_memory_does_not_grow_with_a_row_group(tmp_path):
    pictures = [random.Random(n).randbytes(100_000) for n in range(400)]
    table = pa.table({"image": pictures, "caption": ["a b"] * 400})
    pq.write_table(table, tmp_path / "d.parquet", write_batch_size=10, compression="none")
    script = (
        "import sys, tracemalloc, pyarrow.parquet, PIL.Image, keras_caption.data as data;"
        "PIL.Image.init(); tracemalloc.start();"
        "print(len(data.load_dataset(sys.argv[1]).examples));"
        "print(pyarrow.default_memory_pool().max_memory() + tracemalloc.get_traced_memory()[1])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "d.parquet"])
    count, peak = map(int, output.split())
    assert count == 400 and peak < table.nbytes / 2


def test_the_commands_work_as_on_a_folder_of_the_same_pictures(tmp_path, capsys):
    from tests import tiny

    table = tiny.copy_of_demo(tmp_path / "loose", per_split=8)
    (folder := tmp_path / "hub" / "data").mkdir(parents=True)
    for split in ("train", "val", "test"):
        examples = kc.load_dataset(table).split(split)
        rows = [row(e.path.read_bytes(), e.file_name, list(e.captions)) for e in examples]
        (folder / f"{split}-00000-of-00001.parquet").write_bytes(parquet(rows))
    data = folder.parent
    facts = [json.loads(tiny.command(capsys, "inspect", d, "--json")[1]) for d in (data, table)]
    assert facts[0] == facts[1] | {"name": "hub", "format": "parquet"}

    status, out, _ = tiny.command(capsys, "extract", "--data", data, "--backbone", "patches")
    assert status == 0 and "24 of 24" in out
    quick = tiny.QUICK | {"decoding.method": "greedy"}
    run = tiny.experiment(tmp_path / "run", quick, data=data, backbone="patches").run()
    assert run.report_path.read_text().count("data:image/jpeg") >= 8
    flags = ["--model", run.model_path, "--metrics", "CIDEr", "--json"]
    for source in (data, table):
        summary = json.loads(tiny.command(capsys, "evaluate", "--data", source, *flags)[1])
        assert summary["scores"]["CIDEr"] == run.metrics["test"]["scores"]["CIDEr"]
    assert len(list(Path(data).rglob("*"))) == 4
