"""Two tabs, other programs, failing disks, and what `train` makes of a review."""

import json
import os
import shlex
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import keras_caption as kc
from keras_caption.errors import StorageError
from keras_caption.inference.model_file import read_model_spec
from keras_caption.serving.review.folder import Folder
from keras_caption.serving.review.session import Review
from tests import tiny
from tests.serving.servers import Client, draw_pictures, on_disk, serving

# As the release with format 1 wrote it.
LEDGER_1 = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO notes VALUES('"a.png"','{"draft": null, "skipped": false, "saved": "one\\ntwo"}');
INSERT INTO notes VALUES('"b.png"','{"draft": "a draft", "skipped": false, "saved": null}');
INSERT INTO notes VALUES('"c.png"','{"draft": null, "skipped": true, "saved": null}');
CREATE TABLE ratings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO ratings VALUES('"a.png"','{"key": "k", "text": "t", "match": 0.5}');
CREATE TABLE suggestions (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO suggestions VALUES('"a.png"',
    '{"key": "k 1-2", "candidates": [{"caption": "x", "score": -1.0, "match": 0.5}]}');
PRAGMA user_version = 1;
"""


def test_of_tabs_that_edit_one_picture_at_once_just_one_succeeds(reviewing, folder):
    card = reviewing.cards()["a.png"]

    def edit(tab):
        with Client(reviewing.address) as client:
            return client.edit(card, f"tab {tab}").status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(edit, range(6)))
    assert sorted(statuses) == [200, *[409] * 5]
    assert on_disk(folder) == {"a.png": f"tab {statuses.index(200)}"}


def test_an_undo_or_a_replacement_does_not_overwrite_another_tab(reviewing, folder):
    cards = reviewing.cards()
    reviewing.edit(cards["a.png"], "a dog")
    undo = reviewing.edit(cards["b.png"], "a dog").json()["undo"]
    preview = reviewing.ask("review/replacement", {"find": "dog", "replacement": "cat"})
    reviewing.edit(reviewing.cards()["b.png"], "the other tab's dog")
    for edits in (undo, [change["edit"] for change in preview["changes"]]):
        assert reviewing.post("review/edits", json=edits).status_code == 409
    assert on_disk(folder) == {"a.png": "a dog", "b.png": "the other tab's dog"}


def test_an_outside_edit_is_shown_and_kept(reviewing, folder):
    cards, file = reviewing.cards(), folder / "reviewed.jsonl"
    line = {"image": "a.png", "caption": "theirs", "author": "me"}
    file.write_bytes(f"\ufeff{json.dumps(line)}\r\n\r\n".encode())
    assert reviewing.edit(cards["a.png"], "mine").status_code == 409
    assert reviewing.edit(cards["b.png"], "mine").ok
    assert on_disk(folder) == {"a.png": "theirs", "b.png": "mine"}
    assert reviewing.edit(reviewing.cards()["a.png"], "mine, having seen theirs").ok
    assert json.loads(file.read_text().splitlines()[0])["author"] == "me"


def test_an_editor_that_saves_an_old_copy_is_noticed(reviewing, folder):
    cards, file = reviewing.cards(), folder / "reviewed.jsonl"
    reviewing.edit(cards["a.png"], "first")
    old_copy = file.read_text()
    reviewing.edit(cards["b.png"], "second")
    file.write_text(old_copy.replace("first", "FIRST"))
    lost = reviewing.cards(show="overwritten")
    assert [card["overwritten"] for card in lost.values()] == ["first", "second"]
    reviewing.edit(lost["b.png"], lost["b.png"]["overwritten"])
    reviewing.ask("review/accept-outside-changes", {})
    assert reviewing.cards(show="overwritten") == {}
    assert on_disk(folder) == {"a.png": "FIRST", "b.png": "second"}


@pytest.mark.parametrize("extension", ["txt", "caption"])
def test_a_sidecar_that_changed_after_the_preview_is_kept(extension, reviewing, folder):
    writings = reviewing.ask("review/sidecars", extension=extension)["writings"]
    (file := folder / f"a.{extension}").write_text("theirs")
    [failure] = reviewing.ask("review/sidecars", writings, extension=extension)["failures"]
    assert "changed" in failure and file.read_text() == "theirs"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"image": "b.png", "capt', "line 1"),
        ('{"image": "b.png"}', "line 1"),
        ('{"image": "b.png", "caption": "x", "format_version": 2}', "format 2"),
    ],
)
def test_a_file_that_cannot_be_understood_is_left_alone(content, cause, reviewing, folder):
    card = reviewing.cards()["a.png"]
    (folder / "reviewed.jsonl").write_text(content)
    answer = reviewing.edit(card, "mine")
    assert not answer.ok and cause in answer.json()["detail"]
    assert (folder / "reviewed.jsonl").read_text() == content


def test_an_edit_that_cannot_be_written_says_so_and_changes_nothing(reviewing, folder):
    reviewing.edit(reviewing.cards()["a.png"], "first")
    before = reviewing.cards()
    with mock.patch("os.fsync", side_effect=OSError(28, "No space left on device")):
        answer = reviewing.edit(before["a.png"], "second")
    assert answer.status_code == 500 and "No space" in answer.json()["detail"]
    assert reviewing.cards() == before and on_disk(folder) == {"a.png": "first"}


def test_a_folder_has_one_server_and_a_newer_ledger_is_refused(folder):
    with closing(Review(Folder(str(folder)))), pytest.raises(StorageError, match="in use"):
        Review(Folder(str(folder)))
    with closing(sqlite3.connect(folder / ".keras-caption" / "review.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(StorageError, match="format 3"):
        Review(Folder(str(folder)))


def test_a_review_of_format_1_opens_whole_and_then_follows_its_images(captioner, folder):
    line = '{"image": "a.png", "caption": ["one", "two"], "format_version": 1}\n'
    (folder / "reviewed.jsonl").write_text(line)
    (folder / ".keras-caption").mkdir()
    with closing(sqlite3.connect(folder / ".keras-caption" / "review.sqlite")) as database:
        database.executescript(LEDGER_1)
    with closing(Review(Folder(str(folder)))) as review:
        assert review.ledger.suggestions["a.png"].candidates[0].match == 0.5
        assert review.ledger.ratings["a.png"].text == "t"
    assert (folder / "reviewed.jsonl").read_text() == line
    (folder / "a.png").rename(folder / "z.png")
    with serving(captioner, folder) as client:
        cards = client.cards()
        assert client.cards(show="overwritten") == {}
    assert (cards["z.png"]["status"], cards["z.png"]["caption"]) == ("reviewed", "one\ntwo")
    assert (cards["b.png"]["caption"], cards["c.png"]["status"]) == ("a draft", "skipped")


@pytest.mark.parametrize(
    ("moves", "expected", "missing", "replaced"),
    [
        ("a>deep/z", {"deep/z": "a", "b": "b"}, 0, []),
        ("a>x b>a x>b", {"a": "b", "b": "a"}, 0, []),
        ("b>c a>b", {"b": "a", "c": "b"}, 0, []),
        ("a>b", {"a": "a", "b": "b"}, 1, ["b.png"]),
        ("c>a", {"a": "a", "b": "b"}, 0, ["a.png"]),
        ("a>../a", {"a": "a", "b": "b"}, 1, []),
    ],
)
def test_a_review_follows_its_image_or_is_reported(
    moves, expected, missing, replaced, reviewing, folder
):
    for name in "ab":
        reviewing.edit(reviewing.cards()[f"{name}.png"], f"of {name}")
    for move in moves.split():
        old, new = (folder / f"{name}.png" for name in move.split(">"))
        shutil.copyfile(old, new)
        old.unlink()
    assert reviewing.ask("review/list", rescan=True)["summary"]["missing"] == missing
    assert on_disk(folder) == {f"{name}.png": f"of {old}" for name, old in expected.items()}
    assert list(reviewing.cards(show="overwritten")) == replaced
    reviewing.ask("review/accept-outside-changes", {})
    assert reviewing.cards(show="overwritten", rescan=True) == {}


@pytest.mark.parametrize(
    "written", ["./deep/é.png", "deep\\é.png", "deep/e\u0301.png", "Deep//É.PNG", "{}/deep/é.png"]
)
def test_an_image_has_one_review_however_its_name_is_written(written, reviewing, folder):
    draw_pictures(folder, "deep/é.png")
    line = {"image": written.format(folder), "caption": "old"}
    (folder / "reviewed.jsonl").write_text(json.dumps(line))
    card = reviewing.cards(rescan=True)["deep/é.png"]
    assert (card["status"], card["caption"]) == ("reviewed", "old")
    assert reviewing.edit(card, "new").ok
    assert on_disk(folder) == {"deep/é.png": "new"}


def test_a_file_from_another_program_is_shown_as_train_reads_it(reviewing, folder):
    lines = [
        {"image": "a.png", "caption": "a dog\non a mat", "format_version": 1.0},
        {"image": "b.png", "caption": "['a cat', 'a pet']", "format_version": None},
        {"image": "c.png", "caption": " "},
    ]
    (folder / "reviewed.jsonl").write_text("\n".join(map(json.dumps, lines)))
    shown = {name: card["caption"] for name, card in reviewing.cards(show="reviewed").items()}
    assert shown == {"a.png": "a dog on a mat", "b.png": "a cat\na pet"}


def test_an_edit_is_refused_if_only_the_content_of_its_image_changed(reviewing, folder):
    card, file = reviewing.cards()["a.png"], folder / "a.png"
    before = file.stat()
    file.write_bytes(file.read_bytes()[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reviewing.edit(card, "of the old image").status_code == 409


def test_sidecars_are_read_in_the_given_encoding_and_never_mixed(captioner, folder):
    (folder / "a.txt").write_text("Żółta łódź płynie", "cp1250")
    with serving(captioner, folder, encoding="cp1250") as client:
        cards = client.cards()
        assert cards["a.png"]["caption"] == "Żółta łódź płynie"
        client.edit(cards["b.png"], "łódź")
        [refusal] = client.ask("review/sidecars")["refusals"]
    assert "b.txt" in refusal and "cp1250" in refusal


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(text=st.text() | st.sampled_from(["['a', 'b']", "42", "one\ntwo", "b.png", 'a "b", c\\']))
def test_a_saved_caption_is_read_as_the_page_shows_it(text, reviewing, folder):
    if reviewing.edit(reviewing.cards()["a.png"], text).status_code != 422:
        [example] = kc.load_dataset(folder / "reviewed.jsonl").examples
        assert "\n".join(example.captions) == reviewing.cards()["a.png"]["caption"]


def test_the_suggested_command_works_in_another_folder(
    captioner, model_file, folder, tmp_path, capsys, monkeypatch
):
    draw_pictures(folder, *(f"{number}.png" for number in range(12)))
    (tmp_path / "tiny").mkdir()
    shutil.copyfile(model_file, tmp_path / "tiny" / "model.keras")
    monkeypatch.chdir(tmp_path)
    with serving(captioner, folder.name) as client:
        for card in client.cards().values():
            client.edit(card, "a red circle")
        _, *command = shlex.split(client.ask("about")["training_command"])
    monkeypatch.chdir(folder / "deep")
    quick = [f"{key}={json.dumps(value)}" for key, value in (tiny.SETTINGS | tiny.QUICK).items()]
    status, _, errors = tiny.command(capsys, *command, *(f"--set={each}" for each in quick))
    assert status == 0, errors


def test_train_reads_just_the_reviewed_captions(captioner, folder, tmp_path, capsys):
    reviewed = [f"{number}.png" for number in range(12)] + ["deep/d.png"]
    for picture in [*draw_pictures(folder, *reviewed), folder / "c.png"]:
        picture.with_suffix(".txt").write_text("machine sidecar")
    with serving(captioner, folder) as client:
        cards = client.captioned()
        client.edit(cards["a.png"], "draft words", "unreviewed")
        client.edit(cards["b.png"], "skipped words", "skipped")
        for name in reviewed:
            client.edit(cards[name], "checked caption")
    source = folder / "reviewed.jsonl"
    read = {example.path: example.captions for example in kc.load_dataset(source).examples}
    assert read == {folder / name: ("checked caption",) for name in reviewed}
    assert {example.captions for example in kc.load_dataset(folder).examples} == {
        ("machine sidecar",)
    }
    arguments = tiny.train_arguments(tmp_path / "run", tiny.QUICK)
    status, _, errors = tiny.command(capsys, *arguments, "--data", source)
    assert status == 0, errors
    words = read_model_spec(tmp_path / "run" / "model.keras").vocabulary.words
    assert set(words) == {"checked", "caption"}
