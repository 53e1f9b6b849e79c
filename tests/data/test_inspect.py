import argparse
import json

import pytest
from PIL import Image

from keras_caption.cli import main
from keras_caption.cli.common import add_data_arguments, data_options_from, dataset_from
from keras_caption.data import DataOptions
from keras_caption.progress import verbosity

TABLE = (
    "image,caption,split\n"
    "a.png,A dog runs,train\n"
    "a.png,a dog,train\n"
    "b.png,A cat runs far,val\n"
    "c.png,dog,test\n"
    "c.png,,test\n"
)


def test_json_gives_counts_lengths_coverage_and_problems(file_of, capsys):
    path = file_of(TABLE)
    assert main(["inspect", str(path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["images"], report["captions"]) == ("table", 3, 4)
    assert report["splits"] == {"train": 1, "val": 1, "test": 1}
    assert report["caption_length"].items() >= {"min": 1, "mean": 2.5, "max": 4}.items()
    assert report["vocabulary"][:2] == [
        {"min_count": 1, "words": 3, "coverage": {"train": 100, "val": 50, "test": 100}},
        {"min_count": 2, "words": 2, "coverage": {"train": 80, "val": 25, "test": 100}},
    ]
    [problem] = report["problems"]
    assert (problem["kind"], problem["file"], problem["line"]) == ("empty caption", str(path), 6)


def test_text_shortens_long_lists_and_escapes_names(file_of, capsys):
    assert main(["inspect", str(file_of(TABLE + "\x1b[2J.png,,train\n" * 7))]) == 0
    printed = capsys.readouterr().out
    assert "1 train, 1 val, 1 test" in printed
    assert "line 7: \\x1b[2J.png has an empty caption" in printed
    assert "and 3 more" in printed


def test_a_test_file_without_captions_can_be_inspected(file_of, capsys):
    assert main(["inspect", str(file_of('{"images": [{"id": 1, "file_name": "a.jpg"}]}'))]) == 0
    assert "0 train, 0 val, 1 test" in capsys.readouterr().out


def test_check_images_names_the_damaged_ones(folder_of, capsys):
    root = folder_of({"captions.csv": TABLE, "b.png": ""})
    Image.new("RGB", (2, 2)).save(root / "a.png")
    assert main(["inspect", str(root), "--check-images", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["pictures_found"] == 2
    assert [problem["kind"] for problem in report["problems"][1:]] == [
        "missing image",
        "unreadable image",
    ]
    assert report["problems"][-1]["file"] == str(root / "b.png")


@pytest.fixture
def parser():
    parser = argparse.ArgumentParser()
    add_data_arguments(parser)
    return parser


def test_flags_fill_only_the_options_that_were_given(parser):
    assert data_options_from(parser.parse_args(["--data", "x", "--images", "y"])) == {}
    args = parser.parse_args(["--delimiter", "tab", "--caption-columns", "a", "b"])
    options = DataOptions(**data_options_from(args))
    assert (options.delimiter, options.caption_columns) == ("\t", ("a", "b"))
    assert DataOptions(**json.loads(options.model_dump_json())) == options


def test_other_commands_say_what_was_decided_and_what_is_wrong(parser, file_of, capsys):
    with verbosity(True):
        dataset_from(parser.parse_args(["--data", str(file_of("a.jpg,A dog\nb.jpg,\n"))]))
    said = capsys.readouterr().err
    assert "not comparable" in said
    assert "empty caption: 1" in said
