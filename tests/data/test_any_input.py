"""Any input gives a data set or our own error, and what a library writes is read back whole."""

import contextlib
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_caption.data import SPLITS, load_dataset
from keras_caption.data.results import read_results
from keras_caption.data.summary import summarize
from keras_caption.errors import CaptionError

KEYS = "images annotations id image_id image file_name filename caption sentences raw split"
WORDS = [*KEYS.split(), "a.jpg", "b.png", "x/a.jpg", "#0", "train", "test", "A dog", "1"]
MARKS = [*",;|\t\n\r\"'[]{}\\/. \0", "\ufeff"]

scraps = st.lists(st.sampled_from(WORDS + MARKS) | st.text(max_size=2), max_size=30).map("".join)
cells = st.sampled_from(WORDS) | scraps
tables = st.builds(
    lambda rows, mark: "\n".join(map(mark.join, rows)),
    st.lists(st.lists(cells, max_size=4), max_size=5),
    st.sampled_from(",;|\t"),
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*WORDS, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=6,
)


def objects(**usual):
    """Lists of objects in which each field is usually right, and sometimes anything."""
    fields = {key: st.sampled_from(choices) | values for key, choices in usual.items()}
    return st.lists(st.fixed_dictionaries(fields), max_size=3)


documents = st.one_of(
    values,
    objects(image_id=["a.jpg", 1], caption=["A dog"]),
    st.fixed_dictionaries(
        {
            "images": objects(id=[1, 2], file_name=["a.jpg"]),
            "annotations": objects(id=[1], image_id=[1, 2], caption=["A dog"]),
        }
    ),
    st.fixed_dictionaries(
        {"images": objects(filename=["a.jpg"], cocoid=[1], sentences=[[{"raw": "A dog"}]])}
    ),
).map(json.dumps)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any")
    (folder / "a.jpg").touch()
    return folder / "captions.txt"


@pytest.mark.parametrize(
    "contents",
    [st.binary(), *(texts.map(str.encode) for texts in (scraps, tables, documents))],
    ids=["bytes", "scraps", "tables", "json"],
)
@given(data=st.data())
def test_any_content_gives_a_data_set_or_our_error(path, contents, data):
    path.write_bytes(data.draw(contents))
    with contextlib.suppress(CaptionError):
        assert all(isinstance(caption, str) for caption in read_results(path).values())
    for source in (path, path.parent):
        with contextlib.suppress(CaptionError):
            dataset = load_dataset(source)
            assert len({example.id for example in dataset.examples}) == len(dataset.examples) > 0
            assert all(example.split in SPLITS for example in dataset.examples)
            json.dumps(summarize(dataset), allow_nan=False)


@given(
    st.lists(st.text("ab é狗,;|\t\n\"'#\\").map("A {}".format), min_size=1, max_size=6),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(path, captions, delimiter, quoting, encoding):
    text = io.StringIO()
    rows = [(f"{number}.jpg", caption) for number, caption in enumerate(captions)]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("image", "caption"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    assert [(e.id, e.captions[0].split()) for e in load_dataset(path).examples] == [
        (name, caption.split()) for name, caption in rows
    ]
