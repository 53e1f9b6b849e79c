"""What commands print and write, whatever the names, the encoding and the state of the disk."""

import contextlib
import errno
import io
import json
import os
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import keras_caption as kc
from keras_caption import progress
from keras_caption.cli import caption, main, models
from tests import tiny

ESCAPES = "\x1b]0;title\x07\x9b2J\r\u202e"


@pytest.fixture(scope="module", autouse=True)
def one_captioner(finished_run):
    """Loaded and traced once, with maps that are quick to draw."""
    captioner = finished_run.captioner()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(caption, "captioner_from", lambda _: captioner)
        patch.setattr(
            captioner.backend, "_attention_maps", lambda *_: {"encoder": np.ones((1,) * 5)}
        )
        patch.setattr(
            "keras_caption.reports.attention.Attention.figures", lambda _: {"image": None}
        )
        patch.setattr(
            "keras_caption.reports.attention.write_figure",
            lambda path, _: path.write_text("map"),
        )
        yield


def put_pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), "red").save(folder / name, "png")


def fail_writes(monkeypatch, number, where=lambda path: True):
    """Permissions would not do: they do not bind root."""
    mkdtemp = tempfile.mkdtemp

    def failing(suffix, prefix, dir):
        if where(Path(dir)):
            raise OSError(number, os.strerror(number))
        return mkdtemp(suffix, prefix, dir)

    monkeypatch.setattr(tempfile, "mkdtemp", failing)


@pytest.mark.parametrize("arguments", [["--version"], ["train", "--version"]])
def test_version(arguments, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    output = capsys.readouterr().out
    assert f"keras_caption {kc.__version__}, keras {metadata.version('keras')}, tensor" in output


def test_a_sidecar_that_cannot_be_written_does_not_stop_the_rest(tmp_path, monkeypatch, capsys):
    stem = "x" * 245
    put_pictures(tmp_path, "a.png", "locked/b.png", f"{stem}.png", "z.png")
    (tmp_path / "a.txt").mkdir()
    fail_writes(monkeypatch, errno.EACCES, lambda folder: folder.name == "locked")
    flags = "--format=sidecar", "--overwrite"
    status, _, errors = tiny.command(capsys, "caption", tmp_path, tmp_path / ("y" * 255), *flags)
    assert (status, errors.count("error: "), errors.count("Cannot write")) == (1, 3, 2)
    assert {path.stem for path in tmp_path.rglob("*.txt") if path.is_file()} == {stem, "z"}


def test_a_full_disk_ends_a_batch_with_one_message(tmp_path, monkeypatch, capsys):
    put_pictures(tmp_path, "a.png", "b.png")
    fail_writes(monkeypatch, errno.ENOSPC)
    status, _, errors = tiny.command(capsys, "caption", tmp_path, "--format=sidecar")
    assert (status, errors.count("\n"), "No space left" in errors) == (2, 1, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
@pytest.mark.parametrize("arguments", ["models", "inspect demo --json", "caption . --format=csv"])
def test_output_to_a_full_disk_gives_one_message(arguments, tmp_path, monkeypatch, capsys):
    put_pictures(tmp_path, "a.png")
    monkeypatch.chdir(tmp_path)
    with Path("/dev/full").open("w") as full, contextlib.redirect_stdout(full):
        status, _, errors = tiny.command(capsys, *arguments.split(), "--quiet")
    assert (status, errors) == (2, "error: No space left on device.\n")


@pytest.mark.parametrize(
    ("form", "read", "name"),
    [
        ("text", lambda data: data.decode("cp1252").split("\t")[0], r"é\u72d7\U0001f415.png"),
        ("jsonl", lambda data: json.loads(data)["image"], "é狗🐕.png"),
        ("coco", lambda data: json.loads(data)[0]["image_id"], "é狗🐕.png"),
        ("csv", lambda data: data.decode().split("\n")[1].split(",")[0], "é狗🐕.png"),
    ],
)
def test_any_name_survives_output_in_cp1252(form, read, name, tmp_path, monkeypatch):
    put_pictures(tmp_path, "é狗🐕.png")
    monkeypatch.chdir(tmp_path)
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as output:
        assert main(["caption", ".", "--format", form]) == 0
    assert read(output.buffer.getvalue()) == name


def test_no_escape_reaches_the_terminal(monkeypatch, capsys):
    def run(_):
        print(ESCAPES)
        progress.note(ESCAPES)
        progress.warn(ESCAPES)
        raise kc.CaptionError(ESCAPES)

    monkeypatch.setattr(models, "run", run)
    shown = "".join(tiny.command(capsys, "models")[1:])
    with pytest.raises(SystemExit):
        main(["models", ESCAPES])
    with pytest.warns(progress.CaptionWarning) as caught:
        progress.warn(ESCAPES)
    shown += capsys.readouterr().err + str(caught[0].message)
    assert shown.count(r"\x1b]0;title\x07\x9b2J\r\u202e") == 6
    assert shown.replace("\n", "").isprintable()


MAPS = ["maps/a.image.png", "maps/a.image.pdf"]
NAMES = [
    f"{folder}/{name}"
    for folder in ("photos", "maps", "maps/deep")
    for name in ("a.txt", "b.txt", "a.png.txt", "a.caption", ".draft-1", ".keras-caption-draft-x/a")
] + ["maps/a.image.png", "maps/a.words.png", "maps/a-2.image.png", "maps/a.png"]


@settings(max_examples=25)
@given(st.dictionaries(st.sampled_from(NAMES), st.binary()), st.booleans())
@example(dict.fromkeys(NAMES, b"mine"), False)
@example(dict.fromkeys(NAMES, b"mine"), True)
def test_caption_leaves_other_files_as_they_were(files, overwrite):
    """--overwrite asks to replace each image's sidecar and maps, and nothing else."""
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        put_pictures(Path(), "photos/a.png")
        for path, content in files.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
        for flag in ("--format=sidecar", "--attention=maps"):
            main(["caption", "photos", flag, *["--overwrite"] * overwrite])
        # The sidecar is the one that training reads. A new a.txt must not hide an a.caption.
        own = [f"photos/{name}" for name in ("a.png.txt", "a.txt") if f"photos/{name}" in files]
        outputs = MAPS + (own[:1] or ["photos/a.txt"] * ("photos/a.caption" not in files))
        found = {path.as_posix() for path in Path().rglob("*") if path.is_file()}
        assert found == {*files, *outputs, "photos/a.png"}
        changed = {path for path in files if Path(path).read_bytes() != files[path]}
        assert changed == (files.keys() & outputs if overwrite else set())


def test_overwrite_never_replaces_an_image_or_follows_a_link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path, "a.png", "a.image.png", "b.txt")
    Path("a.txt").symlink_to(shutil.copy("a.png", "linked"))
    images = "a.png", "a.image.png", "b.txt"
    assert main(["caption", *images, "--format=sidecar", "--attention=.", "--overwrite"]) == 1
    assert len({Path(name).read_bytes() for name in (*images, "linked")}) == 1
