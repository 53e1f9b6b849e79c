import json

import pytest

from keras_caption.data import Example
from keras_caption.data.results import read_results, results_json
from keras_caption.errors import DataError
from keras_caption.progress import CaptionWarning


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
        ({"1": ["a dog", "a cat"], "2": ["a cow"]}, "'caption' of 1 .* not one text"),
        (["a dog"], "expected an object"),
        ([], "empty list"),
        ({"images": [{"id": 1}], "annotations": []}, "annotations, not results"),
    ],
)
def test_bad_results_are_refused(file_of, document, message):
    with pytest.raises(DataError, match=message):
        read_results(file_of(json.dumps(document)))


@pytest.mark.parametrize(
    "content",
    [
        '{"1": "a dog, wet", "x7": ""}',
        '{"1": ["a dog, wet"], "x7": [""]}',
        '{"1": {"caption": "a dog, wet"}, "x7": {"caption": ""}}',
        '{"1": [{"image_id": 1, "caption": "a dog, wet"}], "x7": [{"caption": ""}]}',
        '{"results": [{"id": 1, "prediction": "a dog, wet"}, {"id": "x7", "prediction": ""}]}',
        'image_id,caption\r\n1,"a dog, wet"\r\n\r\nx7,\r\n',
        ",image_id,caption\n0,1,\"['a dog, wet']\"\n1,x7,['']\n",
        '\ufeff"File name";"Prediction"\n1;a dog, wet\nx7;\n',
        "id\tcaption\n1\ta dog, wet\nx7\t\n",
        "1\ta dog, wet\nx7\t\n",
        '1,"a dog, wet"\nx7,\n',
        "1;a dog, wet\nx7;\n",
        "My results\n\nid;caption;\n1;a dog, wet;\nid;caption;\nx7;;\n",
        '{"image_id": {"0": 1, "1": "x7"}, "caption": {"0": "a dog, wet", "1": ""}}',
    ],
)
def test_results_keyed_by_id_and_in_tables(file_of, content):
    assert read_results(file_of(content, "results.txt")) == {"1": "a dog, wet", "x7": ""}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,caption\na.jpg,a dog\na.jpg,a cat", "line 3: a.jpg has a second caption"),
        ("image,caption,score\na,x,1\nb,y,1\na,z,1", "line 4: a has a second caption"),
        ("image,caption\na.jpg,a dog, wet", "line 2: this row has too many cells"),
        ("a.jpg\t0\ta dog", "line 1: this row has too many cells"),
        ("image,label\na.jpg,3", "no column of predictions"),
        ("image,caption\n", "no predictions"),
    ],
)
def test_bad_tables_are_refused(file_of, content, message):
    with pytest.raises(DataError, match=message):
        read_results(file_of(content))


@pytest.mark.parametrize(
    "content",
    [
        "image,caption,prediction\na.jpg,a dog,a cat",
        '[{"image": "a.jpg", "caption": "a dog", "prediction": "a cat"}]',
    ],
)
def test_a_reference_beside_the_prediction_is_not_scored(file_of, content):
    with pytest.warns(CaptionWarning, match="'prediction' is scored"):
        assert read_results(file_of(content)) == {"a.jpg": "a cat"}


def test_json_in_a_cell_gives_its_caption(file_of):
    file = file_of('7\t[{"caption": "a cat", "conf": 0.4}]\n8\t[{"caption": "a dog"}]\n', "a.tsv")
    assert read_results(file) == {"7": "a cat", "8": "a dog"}
