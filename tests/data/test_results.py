import json

import pytest

from keras_caption.data import Example
from keras_caption.data.results import read_results, results_json
from keras_caption.errors import DataError


def test_coco_ids_are_written_as_numbers_and_names_as_text(file_of):
    examples = [Example(name, "any.jpg", None, (), "test") for name in ("42", "7.jpg", "007")]
    results = results_json(examples, ["a dog", "", "a spy"])
    assert results == [
        {"image_id": 42, "caption": "a dog"},
        {"image_id": "7.jpg", "caption": ""},
        {"image_id": "007", "caption": "a spy"},
    ]
    assert read_results(file_of(json.dumps(results))) == {
        "42": "a dog",
        "7.jpg": "",
        "007": "a spy",
    }


@pytest.mark.parametrize("count", [1, 2])
def test_json_lines_from_the_caption_command(file_of, count):
    lines = [json.dumps({"image": f"pics\\{n}.jpg", "caption": "a\ndog"}) for n in range(count)]
    assert read_results(file_of("\n".join(lines))) == {
        f"pics/{n}.jpg": "a dog" for n in range(count)
    }


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            [{"image_id": 1, "caption": "a"}, {"image_id": 1.0, "caption": "b"}],
            r"\[1\]: 1 has a sec",
        ),
        ([{"caption": "a"}], "'image_id' is missing"),
        ([{"image_id": 1, "caption": None}], "'caption' of 1"),
        ([{"image_id": 1, "caption": ["a", "b"]}], "not one text"),
        (["a dog"], "expected an object"),
        ([], "empty list"),
        ({"images": [{"id": 1}], "annotations": []}, "annotations, not results"),
    ],
)
def test_bad_results_are_refused(file_of, document, message):
    with pytest.raises(DataError, match=message):
        read_results(file_of(json.dumps(document)))
