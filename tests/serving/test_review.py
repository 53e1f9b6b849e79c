"""Reviewing a folder, through the routes that the page uses."""

import io
import os
from unittest import mock

import pytest
from PIL import Image

import keras_caption as kc
from tests.serving.servers import draw_pictures, held, serving


def replaced(client, find, replacement, **options):
    preview = client.ask("review/replacement", {"find": find, "replacement": replacement} | options)
    return {change["name"]: change["edit"] for change in preview["changes"]}


def test_every_picture_gets_the_models_captions_and_matches(reviewing, captioner, folder):
    for name, card in reviewing.cards().items():
        [expected] = captioner.candidates([folder / name], n_best=3, match=True)
        assert [each["caption"] for each in card["candidates"]] == [e.caption for e in expected]
        assert card["candidates"][0]["match"] == pytest.approx(expected[0].match, abs=1e-3)
        assert (card["caption"], card["status"]) == (expected[0].caption, "unreviewed")


def test_the_folder_can_be_reviewed_while_captions_are_still_to_come(reviewing, folder):
    draw_pictures(folder, "new.png")
    with held(reviewing.service):
        summary = reviewing.ask("review/list", rescan=True)["summary"]
        assert (summary["captioned"], summary["total"]) == (4, 5)
        assert reviewing.edit(reviewing.cards()["new.png"], "mine").ok
    card = reviewing.captioned()["new.png"]
    assert card["caption"] == "mine" and card["candidates"]


def test_a_restart_captions_only_the_pictures_that_changed(captioner, folder):
    with serving(captioner, folder) as client:
        client.captioned()
    Image.new("RGB", (9, 9)).save(folder / "b.png")
    with mock.patch.object(captioner, "generate", wraps=captioner.generate) as stream:
        with serving(captioner, folder) as client:
            client.captioned()
        _warm_up, *calls = stream.call_args_list
    assert [call.args[0] for call in calls] == [[folder / "b.png"]]


def test_lowest_match_goes_by_the_caption_that_is_shown(captioner, folder):
    (folder / "a.txt").write_text("a dog")
    (folder / "c.txt").write_bytes(b"\xef\xbb\xbfa red circle\r\n")
    with serving(captioner, folder, match=True) as client:
        cards = client.captioned()
        order = list(client.cards(order="worst"))
    assert (cards["c.png"]["caption"], cards["c.png"]["source"]) == ("a red circle", "sidecar")
    matches = {name: kc.match(folder / name, card["caption"]) for name, card in cards.items()}
    assert cards["a.png"]["sidecar_match"] == pytest.approx(matches["a.png"], abs=1e-3)
    assert order == sorted(matches, key=matches.get)
    assert order != sorted(cards, key=lambda name: cards[name]["candidates"][0]["match"])


def test_search_and_filters(reviewing):
    cards = reviewing.cards()
    reviewing.edit(cards["a.png"], "Eine große Straße")
    reviewing.edit(cards["b.png"], None, "skipped")
    assert list(reviewing.cards(search="STRASSE eine")) == ["a.png"]
    assert list(reviewing.cards(search="deep/")) == ["deep/d.png"]
    assert list(reviewing.cards(show="reviewed")) == ["a.png"]
    assert list(reviewing.cards(show="skipped")) == ["b.png"]
    assert list(reviewing.cards(show="unreviewed")) == ["c.png", "deep/d.png"]


def test_undo_goes_back_through_every_state(reviewing, folder):
    states, undos = [], []
    for text, status in [("one", "unreviewed"), ("two", "reviewed"), (None, "skipped")]:
        states.append(reviewing.cards()["a.png"])
        undos.append(reviewing.edit(states[-1], text, status).json()["undo"])
    while undos:
        reviewing.ask("review/edits", undos.pop())
        assert reviewing.cards()["a.png"] == states.pop()
    assert not (folder / "reviewed.jsonl").exists()


@pytest.mark.parametrize("text", ["", " \n ", "nan", "x" * 10**5])
def test_a_caption_that_training_would_drop_is_refused(text, reviewing):
    assert reviewing.edit(reviewing.cards()["a.png"], text).status_code == 422
    assert reviewing.cards(show="reviewed") == {}


def test_find_and_replace_previews_first_and_reviews_nothing(reviewing):
    cards = reviewing.cards()
    reviewing.edit(cards["a.png"], "A Man and a woman (2+2)")
    reviewing.edit(cards["b.png"], "a man 一只狗在跑", "unreviewed")
    before = reviewing.cards()
    assert list(replaced(reviewing, "Man", "x", match_case=True)) == ["a.png"]
    assert replaced(reviewing, "man", "x", whole_words=False)["a.png"]["text"].count("x") == 2
    assert replaced(reviewing, "(2+2)", r"\1")["a.png"]["text"].endswith(r"woman \1")
    assert replaced(reviewing, "狗", "猫")["b.png"]["text"] == "a man 一只猫在跑"
    edits = replaced(reviewing, "man", "boy")
    assert reviewing.cards() == before
    undo = reviewing.ask("review/edits", list(edits.values()))["undo"]
    assert reviewing.cards()["a.png"]["caption"] == "A boy and a woman (2+2)"
    assert list(reviewing.cards(search="boy", show="unreviewed")) == ["b.png"]
    reviewing.ask("review/edits", undo)
    assert reviewing.cards() == before


def test_settings_shape_the_models_captions_alone(reviewing, captioner, folder):
    reviewing.edit(reviewing.cards()["a.png"], "mine")
    options = {"template": "ohwx, {caption}", "sentence": True, "prefix": "of", "ban": ["red"]}
    reviewing.ask("review/settings", options)
    cards = reviewing.captioned()
    assert cards["a.png"]["caption"] == "mine"
    assert cards["b.png"]["caption"] == captioner.caption(folder / "b.png", **options)
    assert reviewing.post("review/settings", json={"prefix": "zebra"}).status_code == 422
    assert reviewing.cards() == cards


def test_a_review_never_touches_a_sidecar(reviewing, folder):
    (folder / "a.txt").write_text("theirs")
    assert reviewing.edit(reviewing.cards()["a.png"], "mine").ok
    assert list(folder.rglob("*.txt")) == [folder / "a.txt"]
    assert (folder / "a.txt").read_text() == reviewing.cards()["a.png"]["sidecar"] == "theirs"


@pytest.mark.parametrize("extension", ["txt", "caption"])
def test_sidecars_are_written_as_train_reads_them(extension, reviewing, folder):
    draw_pictures(folder, "a.jpg")
    reviewing.ask("review/list", rescan=True)
    cards = reviewing.captioned()
    reviewing.edit(cards.pop("b.png"), None, "skipped")
    writings = reviewing.ask("review/sidecars", extension=extension)["writings"]
    assert reviewing.ask("review/sidecars", writings, extension=extension) == {"failures": []}
    examples = kc.load_dataset(folder, sidecar_extension=extension).examples
    expected = {name: (card["caption"],) for name, card in cards.items()}
    assert {example.file_name: example.captions for example in examples} == expected


def test_an_odd_file_spoils_only_its_own_card(reviewing, folder):
    (folder / "broken.png").write_text("no image")
    draw_pictures(folder, "odd.png")[0].rename(folder / os.fsdecode(b"caf\xe9\n.png"))
    reviewing.ask("review/list", rescan=True)
    cards = reviewing.captioned()
    assert list(reviewing.cards(show="unreadable")) == ["broken.png"]
    assert "not an image" in cards["broken.png"]["error"]
    assert reviewing.edit(cards[r"caf\udce9\n.png"], "mine").ok
    assert reviewing.cards()[r"caf\udce9\n.png"]["caption"] == "mine"


def test_a_thumbnail_is_small_and_upright(reviewing, folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (1600, 800)).save(folder / "turned.jpg", exif=exif)
    key = reviewing.cards(rescan=True)["turned.jpg"]["id"]
    answer = reviewing.get(f"review/images/{key}/thumbnail")
    assert Image.open(io.BytesIO(answer.content)).size == (200, 400)
