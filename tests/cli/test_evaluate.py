import csv
import functools
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import keras_caption as kc
from keras_caption.cli.formats import FORMATS
from keras_caption.inference.options import Candidate
from tests import tiny

CAPTIONS = {
    "=sum.jpg": "+ sign on a red door",
    "b, c.jpg": "two cats sleep, curled in the sun",
    "é.jpg": "'s an old barn in snow",
    "@4;=5.jpg": "a tram climbs up some street",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(CAPTIONS, CAPTIONS)


def write(references, predictions, name="refs.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *references.items()])
    results = [{"image_id": key, "caption": text} for key, text in predictions.items()]
    Path("pred.json").write_text(json.dumps(results))


def evaluate(capsys, flags="", data="refs.csv", subject="--predictions pred.json"):
    arguments = f"evaluate --metrics BLEU-1 CIDEr --data {data} {subject} {flags}"
    return tiny.command(capsys, *shlex.split(arguments))


@pytest.mark.parametrize("match", [False, True])
@pytest.mark.parametrize("n_best", [1, 2])
@pytest.mark.parametrize("form", ["text", "jsonl", "csv", "coco"])
def test_the_output_of_caption_is_scored(capsys, form, n_best, match):
    found = functools.partial(Candidate, match=0.5 if match else None)
    results = (
        (Path(name), [found(caption, -1.0), found("a worse one", -2.0)][:n_best])
        for name, caption in CAPTIONS.items()
    )
    FORMATS[form](results, match, n_best)
    Path("said").write_text(capsys.readouterr().out, encoding="utf-8")
    _, output, _ = evaluate(capsys, "--json --out back.json", subject="--predictions said")
    assert json.loads(output)["scores"]["CIDEr"] == pytest.approx(1000)
    assert json.loads(Path("back.json").read_bytes()) == json.loads(Path("pred.json").read_bytes())


def test_markers_are_named_even_when_quiet(capsys):
    write(CAPTIONS, {name: f"<start> {text} <end>" for name, text in CAPTIONS.items()})
    summary = json.loads(evaluate(capsys, "--json --quiet")[1])
    assert summary["scores"]["CIDEr"] == pytest.approx(1000)
    assert "<start> <end>" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("flags", "tokens", "bleu"), [("", "characters", 75), ("--tokens words", "words", 50)]
)
def test_the_output_says_which_tokens_were_scored(capsys, flags, tokens, bleu):
    write({"a.jpg": "黄色 电车"}, {"a.jpg": "黄色 汽车"})
    assert f"scored by {tokens}\n  BLEU-1    {bleu}.00" in evaluate(capsys, flags)[1]
    assert json.loads(evaluate(capsys, f"{flags} --json")[1])["tokens"] == tokens


@pytest.mark.parametrize(
    "flags",
    [
        "--beam-size 2",
        "--method greedy",
        "--seed 0",
        "--rerank",
        "--features grids.h5",
        "--backbone-weights resnet",
        "--precision bfloat16",
        "--plugin mine.py",
        "--no-xla",
    ],
)
def test_a_flag_with_no_effect_on_predictions_is_refused(capsys, flags):
    status, output, errors = evaluate(capsys, flags)
    assert (status, output) == (2, "")
    assert f"{flags.split()[0].replace('no-', '')} needs" in errors


@pytest.mark.parametrize("flag", ["--backbone-weights w", "--precision bfloat16"])
def test_the_backbones_flags_are_refused_with_features(flag, capsys):
    _, _, errors = evaluate(capsys, f"--features f.h5 {flag}", subject="--model m")
    assert f"leave out {flag.split()[0]}" in errors


def test_a_made_split_is_mentioned_only_where_it_is_used(capsys):
    references = {f"{number}.jpg": f"a dog {number}" for number in range(20)}
    for count, split in [(20, "all"), (19, "custom")]:
        write(references, dict(list(references.items())[:count]))
        _, output, errors = evaluate(capsys)
        assert f"{split} split, {count} images" in output
        assert "published" not in output + errors
    test = kc.load_dataset("refs.csv").split("test")
    write(references, {example.id: "a dog" for example in test})
    assert "The split is automatic" in evaluate(capsys)[1]
    assert "hash" in evaluate(capsys, "--split test")[2]


@pytest.mark.parametrize(
    ("data", "out"),
    [
        ("refs.csv", "pred.json"),
        ("refs.csv", "set/../refs.csv"),
        ("link.csv", "refs.csv"),
        ("refs.csv", "é.jpg"),
        ("set", "set/captions.json"),
        ("refs.csv --split-lists lists", "lists/test.txt"),
    ],
)
def test_overwrite_spares_the_inputs(capsys, data, out):
    for folder in ("set", "lists"):
        Path(folder).mkdir()
    shutil.copy("pred.json", "set/captions.json")
    Path("lists/test.txt").write_text("\n".join(CAPTIONS), encoding="utf-8")
    Path("link.csv").symlink_to("refs.csv")
    Path("é.jpg").write_text("pixels")
    before = Path(out).read_bytes()
    status, _, errors = evaluate(capsys, f"--out {out} --overwrite", data)
    assert (status, Path(out).read_bytes()) == (2, before)
    assert ("cannot end in .jpg" if out == "é.jpg" else "among this command's inputs") in errors


def test_overwrite_replaces_earlier_results_in_the_data_folder(capsys):
    Path("set").mkdir()
    write(CAPTIONS, dict.fromkeys(CAPTIONS, "a dog"), "set/captions.csv")
    Path("set/out").write_text('[{"image_id": "é.jpg", "caption": "a cat"}]', encoding="utf-8")
    assert evaluate(capsys, "--out set/out --overwrite", "set")[0] == 0
    assert len(json.loads(Path("set/out").read_bytes())) == len(CAPTIONS)


def test_a_name_cannot_command_the_terminal(capsys):
    shutil.copy("refs.csv", "\x1b[2J.csv")
    assert evaluate(capsys, data="\x1b[2J.csv")[1].startswith("\\x1b[2J.csv, all split")


def test_tokens_are_obeyed_with_a_model_and_its_file_is_spared(capsys, finished_run):
    shutil.copytree(finished_run.path, "run")
    data = tiny.copy_of_demo(Path("set"), per_split=2)
    _, output, _ = evaluate(capsys, "--tokens characters", data, "--model run")
    assert "scored by characters" in output
    assert evaluate(capsys, "--out run/model.keras --overwrite", data, "--model run")[0] == 2


def test_the_manual_makes_the_zip_for_the_coco_server(capsys, finished_run):
    shutil.copytree(finished_run.path, "runs/lstnet")
    ids = {"val": [1, 2, 3], "test": [4, 5]}
    for split, name in [("val", "captions_val2014"), ("test", "image_info_test2014")]:
        Path(f"{split}2014").mkdir()
        images = [{"id": n, "file_name": f"COCO_{split}2014_{n:012}.png"} for n in ids[split]]
        for image in images:
            shutil.copy(
                finished_run.details["test"][0]["path"], f"{split}2014/{image['file_name']}"
            )
        captions = [{"image_id": n, "caption": f"a dog {n}"} for n in ids[split] if split == "val"]
        Path(f"{name}.json").write_text(json.dumps({"images": images, "annotations": captions}))

    manual = (tiny.ROOT / "docs/evaluation.md").read_text(encoding="utf-8")
    for program, *arguments in map(shlex.split, re.findall(r"^\$ (.*)", manual, re.MULTILINE)):
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            assert tiny.command(capsys, *arguments)[0] == 0
    with zipfile.ZipFile("results.zip") as archive:
        found = {name: json.loads(archive.read(name)) for name in archive.namelist()}
    assert {name: [row["image_id"] for row in rows] for name, rows in found.items()} == {
        f"captions_{split}2014_lstnet_results.json": ids[split] for split in ids
    }
