"""Where `caption` finds its images and puts its results, and the form that they take."""

import csv
import io
import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from PIL import Image

import keras_caption as kc
from keras_caption.cli import caption
from keras_caption.cli.caption import _find_inputs
from keras_caption.errors import CaptionError
from tests import tiny

PICTURES = ["photos/a.png", "photos/trip/é b.png"]


@pytest.fixture(scope="module")
def captioner(finished_run):
    return finished_run.captioner()


@pytest.fixture(autouse=True)
def folder(captioner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caption, "captioner_from", lambda _: captioner)
    Path("photos/trip").mkdir(parents=True)
    for name in PICTURES:
        Image.new("RGB", (8, 8), "red").save(name)


@pytest.fixture
def run(capsys):
    return lambda line: tiny.command(capsys, "caption", *shlex.split(line))


def written():
    files = (path for path in Path().rglob("*") if path.is_file() and path.suffix != ".png")
    return {path.as_posix(): path.read_text("utf-8") for path in files}


def pipe(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_the_form_is_the_same_on_the_command_line_and_in_python(run, captioner):
    plain, form = captioner.caption(PICTURES[0]), {"template": "ohwx, {caption}", "sentence": True}
    expected = f"ohwx, {plain[0].upper()}{plain[1:]}."
    flags = "--template 'ohwx, {caption}' --sentence"
    assert run(f"{PICTURES[0]} {flags}")[1] == f"{PICTURES[0]}\t{expected}\n"
    assert captioner.caption(PICTURES[0], **form) == expected
    attention = captioner.attention(PICTURES[0], **form)
    assert (attention.caption, " ".join(attention.tokens)) == (expected, plain)


@pytest.mark.parametrize(
    ("arguments", "sidecars"),
    [
        ("photos --sidecar-extension caption", ["photos/a.caption", "photos/trip/é b.caption"]),
        ("photos/a.png --sidecar-extension .en.txt", ["photos/a.en.txt"]),
        ("photos --out texts", ["texts/a.txt", "texts/trip/é b.txt"]),
        ("'photos/trip/é b.png' --out texts", ["texts/é b.txt"]),
        ("- --out texts", ["texts/photos/a.txt", "texts/photos/trip/é b.txt"]),
    ],
)
def test_where_sidecars_go(arguments, sidecars, run, captioner, monkeypatch):
    pipe(monkeypatch, f"./{PICTURES[0]}\n{Path(PICTURES[1]).absolute()}\n".encode())
    assert run(f"{arguments} --format sidecar")[:2] == (0, "")
    assert written() == dict.fromkeys(sidecars, f"{captioner.caption(PICTURES[0])}\n")


def test_no_listed_path_leads_out_of_the_parallel_folder(run, monkeypatch):
    monkeypatch.chdir("photos/trip")
    pipe(monkeypatch, b"../a.png\n")
    assert run("- --format sidecar --out texts")[0] == 0
    assert list(written()) == ["texts/a.txt"]


def test_pictures_that_would_share_a_sidecar_get_none(run):
    Path(PICTURES[1]).rename("photos/trip/a.png")
    status, _, errors = run("photos/a.png photos/trip --format sidecar --out texts")
    assert (status, errors.count("would share"), written()) == (1, 2, {})


def test_finished_pictures_are_not_even_read(run, monkeypatch):
    Path("photos/a.png").write_text("no image")
    Path("photos/a.txt").write_text("mine")
    assert run("photos --format sidecar --skip-existing")[0] == 0
    first = written()
    assert (first["photos/a.txt"], len(first)) == ("mine", 2)
    monkeypatch.setattr(caption, "captioner_from", None)  # With nothing to do, no model loads.
    status, _, notes = run("photos --format sidecar --skip-existing")
    assert (status, written()) == (0, first) and "Skipping 2 of 2" in notes


def test_a_sidecar_that_appears_during_the_run_is_kept(run, captioner, monkeypatch):
    def load(_):
        Path("photos/a.txt").write_text("mine")
        return captioner

    monkeypatch.setattr(caption, "captioner_from", load)
    status, _, errors = run("photos --format sidecar")
    assert (status, written()["photos/a.txt"], len(written())) == (1, "mine", 2)
    assert "a.txt appeared" in errors


@pytest.mark.parametrize("name", ["a.caption", "a.TXT", "a.png.txt", "trip/e\u0301 b.txt"])
@pytest.mark.parametrize("flag", ["--skip-existing", ""])
def test_no_sidecar_displaces_one_of_another_spelling(name, flag, run):
    Path("photos", name).write_text("my own words")
    run(f"photos --format sidecar {flag}")
    assert len(written()) == 2
    assert ("my own words",) in [example.captions for example in kc.load_dataset("photos").examples]


def test_a_pattern_may_name_files_that_are_no_images(run):
    for name in ("a.xmp", "a.txt", "a.mov", "trip/é b.json"):
        Path("photos", name).write_text("mine")
    Image.new("RGB", (8, 8)).save("photos/trip/é b.nef", "TIFF")
    Image.new("RGB", (8, 8)).save("photos/scan", "PNG")
    named = shlex.join(str(path) for path in Path("photos").rglob("*") if path.is_file())
    status, _, notes = run(f"{named} --format sidecar --skip-existing")
    assert status == 0 and ".nef images cannot be read" in notes
    texts = {path.name: path.read_text() == "mine" for path in Path().rglob("*.txt")}
    assert texts == {"a.txt": True, "é b.txt": False, "scan.txt": False}


@pytest.mark.parametrize("arguments", ["photos", "photos/a.png photos/trip photos/@eaDir"])
def test_another_programs_folder_is_not_written_in(arguments, run):
    Path("photos/@eaDir").mkdir()
    Image.new("RGB", (8, 8)).save("photos/@eaDir/thumb.png")
    status, _, notes = run(f"{arguments} --format sidecar")
    assert (status, notes.count("Skipping photos/@eaDir"), len(written())) == (0, 1, 2)
    for flags in ("--format sidecar", "--out photos/@eaDir/a.csv"):
        status, _, errors = run(f"photos/@eaDir {flags}")
        assert (status, len(written())) == (2, 2) and "--out" in errors
    assert run("photos/@eaDir --format sidecar --out texts")[0] == 0


@pytest.mark.parametrize("flags", ["", "--template '={caption}, \"so\"'"])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl", "a.json", "texts --format sidecar"])
def test_every_format_reads_back_as_data(name, flags, run, monkeypatch):
    monkeypatch.chdir("photos")
    Image.new("RGB", (8, 8), "blue").save("=b.png")
    printed = [line.split("\t") for line in run(f". {flags}")[1].splitlines()]
    assert run(f". {flags} --out ../{name}")[0] == 0
    dataset = kc.load_dataset(f"../{name.split()[0]}", images=".")
    read = {example.path.resolve(): example.captions for example in dataset.examples}
    assert read == {Path(path).resolve(): (text,) for path, text in printed}


@pytest.mark.parametrize("mine", ["a.txt", "mine.csv"])
@pytest.mark.parametrize("name", ["out.txt", "out.csv", "out.jsonl", "trip/out.json"])
def test_results_in_a_folder_do_not_displace_its_captions(name, mine, run):
    assert run(f"photos --out photos/{name}")[0] == 0
    assert "a model's output" in kc.load_dataset("photos").problems[0].message
    Path("photos", mine).write_text("a.png," * mine.endswith("csv") + "my own words")
    dataset = kc.load_dataset("photos")
    assert [example.captions for example in dataset.examples] == [("my own words",)]
    assert f"{name} is not read" in dataset.notes[0]


def test_python_writes_the_same_sidecars(run, captioner):
    run("photos --format sidecar --out texts --sidecar-extension cap --sentence")
    expected, options = written(), {"out": "texts", "extension": "cap", "sentence": True}
    Path("texts/a.cap").unlink()
    assert captioner.write_sidecars("photos", skip_existing=True, **options) == [
        Path("texts/a.cap")
    ]
    assert captioner.write_sidecars("photos", skip_existing=True, **options) == []
    assert len(captioner.write_sidecars([Path("photos")], overwrite=True, **options)) == 2
    assert written() == expected


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (PICTURES[::-1], {}, "a.txt exists and was kept"),
        ("photos", {"overwrite": True, "skip_existing": True}, "not both"),
        ("photos", {"overwrite": True, "match": True}, "only captions"),
        ("photos", {"overwrite": True, "extension": "png"}, "cannot end in .png"),
        ("photos", {"overwrite": True, "template": "ohwx"}, "must hold"),
        ("absent.png", {}, "absent.png"),
        ([], {}, "no images"),
    ],
)
def test_python_refuses_before_it_writes(paths, options, message, captioner):
    Path("photos/a.txt").write_text("mine")
    with pytest.raises(CaptionError, match=message):
        captioner.write_sidecars(paths, **options)
    assert written() == {"photos/a.txt": "mine"}


@pytest.mark.parametrize(
    ("name", "form"), [("a.csv", "csv"), ("a.JSONL", "jsonl"), ("a.json", "coco"), ("a", "text")]
)
def test_a_results_file_holds_what_would_be_printed(name, form, run):
    printed = run(f"photos --format {form}")[1]
    assert run(f"photos --out new/{name}")[:2] == (0, "")
    assert written() == {f"new/{name}": printed}


def test_a_results_file_is_replaced_only_on_request_and_by_results(run):
    Path("a.csv").write_text("mine")
    Path("broken.png").write_text("no image")
    assert run("photos --out a.csv")[0] == run("broken.png --out a.csv --overwrite")[0] == 2
    assert written() == {"a.csv": "mine"}
    assert run("broken.png photos --out a.csv --overwrite --format jsonl")[0] == 1
    assert [json.loads(line)["image"] for line in written()["a.csv"].splitlines()] == PICTURES


def test_a_template_is_text_in_a_spreadsheet(run):
    rows = list(csv.DictReader(io.StringIO(run("photos --format csv --template ={caption}")[1])))
    assert [row["caption"][:2] for row in rows] == ["'="] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--template ohwx", "must hold {caption}"),
        ("--skip-existing", "needs --format sidecar"),
        ("--sidecar-extension cap", "needs --format sidecar"),
        ("--format sidecar --match", "only captions"),
        ("--format sidecar --sidecar-extension PNG --overwrite", "cannot end in .PNG"),
        ("--format sidecar --sidecar-extension xmp --overwrite", "plain text"),
        ("--format sidecar --sidecar-extension ../x", "must be like txt"),
        ("--format sidecar --sidecar-extension ''", "must be like txt"),
        ("--format sidecar --out mine.py", "must be a directory"),
        ("--out photos", "is a folder"),
        ("--out mine.py/a.csv", "mine.py is not a directory"),
        ("--out mine.py/texts --format sidecar", "mine.py is not a directory"),
        ("--out texts/", "names a folder"),
        ("--out -", "leave it out"),
        ("--out '' --format sidecar", "leave it out"),
        ("--out other.jpg --overwrite", "cannot end in .jpg"),
        ("--out link --overwrite", "link or a device"),
        ("--out mine.py --plugin mine.py --overwrite", "inputs"),
        ("--rerank --method greedy --format csv", "finds only one"),
        ("--rerank --beam-size 1", "finds only one"),
    ],
)
def test_refusals_come_before_any_output(flags, message, run):
    Path("mine.py").write_text("mine")
    Path("link").symlink_to("mine.py")
    status, output, errors = run(f"photos {flags}")
    assert (status, output, written()) == (2, "", {"mine.py": "mine", "link": "mine"})
    assert message in errors


@pytest.mark.parametrize(
    "data",
    [
        "{}\n{}".format(*PICTURES).encode(),
        "{}\0{}\0".format(*PICTURES).encode(),
        '"{}"\r\n\r\n {} \r\n'.format(*PICTURES).encode("utf-8-sig"),
        "{}\r\n{}\r\n".format(*PICTURES).encode("utf-16"),
        b"photos\nphotos/a.png\n",
    ],
    ids=["lines", "print0", "notepad", "powershell", "folder"],
)
def test_lists_as_people_make_them(data, monkeypatch):
    pipe(monkeypatch, data)
    assert list(_find_inputs(["-"])) == list(map(Path, PICTURES))


def test_a_listed_name_may_hold_any_bytes(monkeypatch):
    name = b" two\nlines \xff.png"
    Path(PICTURES[0]).rename(os.fsdecode(name))
    pipe(monkeypatch, name + b"\0")
    assert list(map(os.fsencode, _find_inputs(["-"]))) == [name]


def test_standard_input_that_lists_nothing(run, monkeypatch):
    for data, message in [
        (b"\n", "no images in standard"),
        (Path(PICTURES[0]).read_bytes(), "list"),
    ]:
        pipe(monkeypatch, data)
        status, _, errors = run("-")
        assert status == 2 and message in errors
