import csv
import io
import json
import os
import shutil

import pytest

from keras_caption.cli.formats import as_csv, as_jsonl, as_text
from keras_caption.cli.printing import printable
from keras_caption.inference.options import Candidate
from tests import tiny

FAST = ("--metrics", "BLEU-4", "CIDEr")


@pytest.fixture
def photos(tmp_path, finished_run):
    """Three images in a folder, and the caption of each by its name."""
    captions = {}
    for name, one in zip(("a.png", "b c.png", "é.png"), finished_run.details["test"], strict=False):
        shutil.copy(one["path"], tmp_path / name)
        captions[name] = one["caption"]
    return captions


def test_train_shows_scores_captions_and_the_way_on(tmp_path, capsys):
    status, output, errors = tiny.command(capsys, *tiny.train_arguments(tmp_path, tiny.NO_SCST))
    assert status == 0
    assert "demo, test split, 24 images, decoding: beam 3" in output
    assert "test-0000.png: " in output
    assert "Device: CPU, float32" in errors
    assert "--data flickr8k" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --model lstm", "Unknown model 'lstm'"),
        ("train --data nowhere", "nowhere"),
        ("train --config nothing.yaml", "There is no recipe 'nothing.yaml'"),
        ("train --set epochs", "KEY=VALUE"),
        ("train --set epochs=3", "Did you mean 'cross_entropy.epochs' or 'scst.epochs'?"),
        ("train --set architecture.heads=7", "multiple of the heads"),
        ("train --set runtime.accumulation=3", "does not divide evenly"),
        ("train --backbone resnet5", "Did you mean 'resnet50'?"),
        ("train --plugin no_such_module", "Cannot import the plugin"),
        ("evaluate --data demo --predictions none.json", "none.json"),
        ("evaluate --data demo --model none.keras", "There is no model file"),
        ("caption none.jpg", "none.jpg"),
        ("caption \x1b[2J.jpg", "\\x1b[2J.jpg"),
        (f"caption {os.devnull} --format coco --n-best 2", "one caption an image"),
        (f"caption {os.devnull} --method greedy --beam-size 2", "needs method beam"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status, output, errors = tiny.command(capsys, *arguments.split())
    assert (status, output) == (2, "")
    assert message in errors
    assert errors.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_evaluate_agrees_with_the_run(finished_run, tmp_path, capsys):
    expected = finished_run.metrics["test"]["scores"]
    predictions = finished_run.path / "predictions.json"
    flags = ("evaluate", "--data", "demo", "--json", *FAST)
    _, output, _ = tiny.command(capsys, *flags, "--predictions", predictions)
    assert json.loads(output) | {"split": "test", "images": 24, "scores": expected} == json.loads(
        output
    )
    status, _, errors = tiny.command(
        capsys, *flags, "--predictions", predictions, "--split", "test"
    )
    assert status == 2
    assert "76 of the 100 test images have no prediction" in errors

    out = tmp_path / "results.json"
    tiny.command(capsys, *flags, "--model", finished_run.model_path, "--out", out)
    assert json.loads(out.read_text())[:24] == json.loads(predictions.read_text())
    assert tiny.command(capsys, *flags, "--model", finished_run.path, "--out", out)[0] == 2


def test_predictions_for_a_whole_data_set_are_scored_as_all(tmp_path, capsys):
    names = [f"{number}.jpg" for number in range(20)]
    (tmp_path / "captions.txt").write_text("".join(f"{name}\ta dog\n" for name in names))
    results = [{"image_id": name, "caption": "a dog"} for name in names]
    (tmp_path / "results.json").write_text(json.dumps(results))
    flags = "--data", tmp_path / "captions.txt", "--predictions", tmp_path / "results.json"
    _, output, _ = tiny.command(capsys, "evaluate", *flags, *FAST)
    assert "all split, 20 images" in output
    assert "made here" not in output


def test_a_split_with_no_references_gives_a_file_for_the_coco_server(
    finished_run, tmp_path, capsys
):
    name = "COCO_test2014_000000000042.png"
    shutil.copy(finished_run.details["test"][0]["path"], tmp_path / name)
    info = tmp_path / "image_info_test2014.json"
    info.write_text(json.dumps({"images": [{"id": 42, "file_name": name}]}))
    flags = "--data", info, "--model", finished_run.path, "--out", tmp_path / "r.json", "--json"
    status, output, _ = tiny.command(capsys, "evaluate", *flags)
    assert (status, set(json.loads(output)["scores"].values())) == (0, {None})
    expected = [{"image_id": 42, "caption": finished_run.details["test"][0]["caption"]}]
    assert json.loads((tmp_path / "r.json").read_text()) == expected


READERS = {
    "text": lambda text: [line.split("\t") for line in text.splitlines()],
    "jsonl": lambda text: [list(json.loads(line).values()) for line in text.splitlines()],
    "csv": lambda text: list(csv.reader(io.StringIO(text)))[1:],
    "coco": lambda text: [list(row.values()) for row in json.loads(text)],
}


@pytest.mark.parametrize("form", READERS)
def test_caption_names_a_bad_image_and_finishes(finished_run, tmp_path, photos, capsys, form):
    (tmp_path / "bad.jpg").write_bytes(b"\xff\xd8")
    arguments = "caption", tmp_path, "--model", finished_run.model_path, "--format", form
    status, output, errors = tiny.command(capsys, *arguments)
    assert (status, errors.count("bad.jpg")) == (1, 1)
    assert {row[0].rpartition(os.sep)[2]: row[1] for row in READERS[form](output)} == photos


def test_n_best(finished_run, tmp_path, photos, capsys):
    flags = "--model", finished_run.path, "--n-best", 4, "--format", "jsonl"
    line = json.loads(tiny.command(capsys, "caption", tmp_path / "a.png", *flags)[1])
    scores = [candidate["score"] for candidate in line["candidates"]]
    assert scores == sorted(set(scores), reverse=True)
    assert len(scores) == 4


def test_sidecars_are_not_overwritten_unasked(finished_run, tmp_path, photos, capsys):
    arguments = "caption", tmp_path, "--model", finished_run.path, "--format", "sidecar"
    (tmp_path / "a.txt").write_text("mine")
    shutil.copy(tmp_path / "é.png", tmp_path / "é.jpg")
    assert tiny.command(capsys, *arguments)[0] == 1
    assert (tmp_path / "a.txt").read_text() == "mine"
    assert (tmp_path / "b c.txt").read_text() == photos["b c.png"] + "\n"
    assert not (tmp_path / "é.txt").exists()
    tiny.command(capsys, *arguments, "--overwrite")
    assert (tmp_path / "a.txt").read_text() == photos["a.png"] + "\n"


def test_names_and_captions_stay_text(capsys):
    results = [("=cmd.jpg", [Candidate("@sum\u2028\x1b[2J", -1.0)])]
    as_csv(results)
    assert capsys.readouterr().out.split("\n")[1].startswith("'=cmd.jpg,'@sum")
    for write in (as_text, as_jsonl):
        write(results)
        (line,) = capsys.readouterr().out.splitlines()
        assert "\x1b" not in line
    as_csv([("x\r=1+1.png", [Candidate("a\n=2\x1b[2J", -1.0)])])
    assert capsys.readouterr().out.splitlines()[1:] == [r"x\r=1+1.png,a\n=2\x1b[2J,-1.0000"]
    assert printable("café 狗") == "café 狗"


@pytest.mark.slow
def test_a_moved_model_captions_alone_in_a_new_process(finished_run, tmp_path, photos):
    model = shutil.copy(finished_run.model_path, tmp_path / "moved.keras")
    environment = os.environ | {"KERAS_CAPTION_CACHE": str(tmp_path / "empty")}
    del environment["TF_CPP_MIN_LOG_LEVEL"]
    flags = "--model", model, "--plugin", tiny.ROOT / "tests/own_model.py"
    process = tiny.start_process(
        "-m", "keras_caption", "caption", tmp_path, *flags, env=environment
    )
    output, errors = process.communicate(timeout=300)
    assert [line.split("\t")[1] for line in output.splitlines()] == list(photos.values())
    assert errors == ""


def test_models_lists_everything(capsys):
    _, output, _ = tiny.command(capsys, "models")
    for name in ("merge-attn-before", "siglip", "default-transformer", "paper-coco"):
        assert f"  {name} " in output


def test_light_commands_do_not_import_tensorflow(finished_run):
    predictions = str(finished_run.path / "predictions.json")
    script = f"""
import contextlib, sys
from keras_caption.cli import COMMANDS, main
for arguments in [["--help"], *([name, "--help"] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main(arguments)
with contextlib.suppress(SystemExit):
    main(["--version"])
assert main(["inspect", "demo"]) == 0
assert main(["evaluate", "--data", "demo", "--predictions", {predictions!r}, *{FAST}]) == 0
assert not {{"tensorflow", "keras"}} & set(sys.modules)
"""
    process = tiny.start_process("-c", script)
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
