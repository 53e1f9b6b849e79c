"""Trying an image and reviewing a folder, as a person does. One file, so one browser."""

import io
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from keras_caption.data.xmp import Packet
from keras_caption.serving.app import PAGE
from tests.serving import tabs
from tests.serving.servers import draw_pictures, held, on_disk, serving, slow, wait_until
from tests.serving.tabs import (
    caption_field,
    choose,
    in_firefox_too,
    press,
    settle,
    tab,
    tiles,
    write,
)

pytestmark = tabs.needs_chromium
MARKUP = '<img src=x onerror="throw 1">'
HAND_OVER = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([Uint8Array.from(bytes)], "given.png"));
  dispatchEvent(Object.assign(new Event(kind), { [kind === "drop" ? "dataTransfer" : "clipboardData"]: data }));
}"""  # noqa: E501
# The grid keeps the focus, and marks it on its selected tile. A file input marks its label.
FOCUS_RING = """() => {
  const focused = document.activeElement;
  const marked = focused.querySelector("[aria-selected=true]") ?? focused.closest(".button") ?? focused;
  const { outlineStyle, outlineWidth } = getComputedStyle(marked);
  return focused === document.body ? null : [focused.outerHTML.slice(0, 80), outlineStyle, outlineWidth];
}"""  # noqa: E501


@pytest.fixture(scope="module")
def browser(request):
    with sync_playwright() as driver:
        if getattr(request, "param", "chromium") == "firefox":
            # This channel drives an ordinary Firefox, and not Playwright's own build.
            yield driver.firefox.launch(channel="moz-firefox", executable_path=tabs.FIREFOX)
        else:
            yield driver.chromium.launch(executable_path=tabs.CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def page(browser, reviewing):
    with tab(browser, reviewing.address) as page:
        expect(page.locator("#name")).to_have_text("a.png")
        yield page


def unfold_settings(page):
    page.locator("summary", has_text="Settings").click()


def test_the_first_page_offers_a_sample_and_no_settings(browser, captioner):
    with (
        serving(captioner, match=True) as client,
        tab(browser, client.address, permissions=["clipboard-read", "clipboard-write"]) as page,
    ):
        expect(page.get_by_label("Beam width").first).to_be_hidden()
        page.get_by_role("button", name="Try this sample").click()
        [[best]] = captioner.candidates([PAGE / "sample.jpg"], match=True)
        expect(page.locator("#caption")).to_have_text(best.caption)
        expect(page.locator("#low-match")).to_be_visible(visible=best.match < 0.5)
        page.get_by_role("button", name="Copy").click()
        expect(page.locator("#try-status")).to_have_text("Copied.")
        assert page.evaluate("navigator.clipboard.readText()") == best.caption


def test_names_filter_the_review(browser, captioner, folder, monkeypatch):
    search, names = captioner.backend.search, iter([(), ("ladybug",), (), ("weevil",), ()])

    def naming(*arguments):
        found = search(*arguments)
        return [[replace(best, names=next(names, ()))] for best, *_ in found]

    monkeypatch.setattr(captioner.backend, "search", naming)
    monkeypatch.setattr(captioner.backend, "uses_names", True)
    monkeypatch.setattr(captioner.backend, "naming", lambda _: None)
    with serving(captioner, folder) as client, tab(browser, client.address) as page:
        page.get_by_role("combobox", name="Recognized").select_option(label="beetle (2)")
        expect(tiles(page)).to_have_count(2)


def test_the_page_writes_xmp(page, folder):
    write(page, "a <red> circle")
    press(page, "Enter", then_at="b.png")
    page.get_by_role("button", name="Use captions").click()
    page.get_by_label("As XMP").check()
    expect(page.get_by_role("dialog").locator(".changes")).to_contain_text("a.png.xmp")
    page.get_by_role("button", name="Write the files").click()
    expect(page.locator("#review-status")).to_have_text("Wrote 1 file")
    assert Packet((folder / "a.png.xmp").read_bytes()).description == "a <red> circle"


def test_a_word_lights_what_the_model_looked_at(page, photos):
    page.get_by_role("link", name="Try an image").click()
    choose(page, photos[0])
    # This model's third word looks at cell (2, 2) of 8 x 8 alone.
    page.locator("#words button").nth(2).click()
    lit = Image.open(io.BytesIO(page.locator("#shown").screenshot())).convert("L")
    light = np.asarray(lit.resize((8, 8), Image.Resampling.BOX), float)
    light /= np.asarray(Image.open(photos[0]).convert("L").resize((8, 8), Image.Resampling.BOX))
    assert np.unravel_index(light.argmax(), light.shape) == (2, 2)


@in_firefox_too
def test_trying_a_picture(page, captioner, photos):
    page.get_by_role("link", name="Try an image").click()
    choose(page, photos[0])
    [[best, *others]] = captioner.candidates(photos[:1], n_best=3, match=True)
    expect(page.locator("#caption")).to_have_text(best.caption)
    expect(page.locator("#match")).to_contain_text(f"Match {best.match:.2f}")
    expect(page.locator("#alternatives [dir]")).to_have_text([each.caption for each in others])

    unfold_settings(page)
    form = page.get_by_role("form", name="Settings")
    form.get_by_label("Style").select_option("ornate")
    form.get_by_label("Template").fill("ohwx, {caption}")
    form.get_by_label("Begin with").fill("the blue")
    form.get_by_label("Never say").fill("right of")
    form.get_by_label("Method").select_option("greedy")
    form.get_by_label("Capital and full stop").check()
    chosen = {"style": "ornate", "prefix": "the blue", "ban": ["right", "of"], "method": "greedy"}
    expected = captioner.caption(photos[0], template="ohwx, {caption}", sentence=True, **chosen)
    expect(page.locator("#caption")).to_have_text(expected)

    page.evaluate(HAND_OVER, ["paste", list(b"no image")])
    expect(page.locator("#try-error")).to_contain_text("given.png")
    expect(page.locator("#caption")).to_be_hidden()
    page.evaluate(HAND_OVER, ["drop", list(photos[0].read_bytes())])
    expect(page.locator("#caption")).to_be_visible()
    expect(page.locator("#try-error")).to_be_hidden()


@in_firefox_too
def test_the_review_loop_from_the_keyboard(page, reviewing, folder):
    cards = reviewing.cards()
    press(page, "a", then_at="b.png")
    press(page, "2", then_at="c.png")
    write(page, "Red shape, size 42.")
    press(page, "Enter", then_at="deep/d.png")
    saved = {
        "a.png": cards["a.png"]["caption"],
        "b.png": cards["b.png"]["candidates"][1]["caption"],
        "c.png": "Red shape, size 42.",
    }
    assert on_disk(folder) == saved
    page.keyboard.press("s")
    expect(page.locator("#counts")).to_have_text("3 of 4 reviewed · 1 skipped")

    page.keyboard.press("r")
    find_and_replace(page, "size", "number")
    expect(page.get_by_role("dialog").locator("ins")).to_have_text(["number"])
    assert on_disk(folder) == saved
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert on_disk(folder)["c.png"] == "Red shape, number 42."
    press(page, "u", then_at="c.png")
    assert on_disk(folder) == saved

    page.reload()
    expect(tiles(page).locator(".badge")).to_have_text([*["Reviewed"] * 3, "Skipped"])
    page.keyboard.type("/SIZE")
    expect(tiles(page)).to_have_text([re.compile("size 42")])
    page.get_by_label("Search", exact=True).clear()
    page.get_by_label("Show").select_option("Reviewed")
    page.get_by_label("Sort by").dispatch_event("pointerdown")
    page.get_by_label("Sort by").select_option("Lowest match")
    expect(page.get_by_role("listbox")).to_be_focused()
    worst_first = sorted(saved, key=lambda name: cards[name]["candidates"][0]["match"])
    assert worst_first != list(saved)
    expect(tiles(page)).to_have_count(3)
    for place, name in enumerate(worst_first):
        expect(tiles(page).nth(place)).to_have_attribute("title", name)


@in_firefox_too
def test_typed_text_outlasts_another_tab_and_a_failed_save(page, reviewing, folder):
    write(page, "mine")
    assert reviewing.edit(reviewing.cards()["a.png"], "theirs").ok
    page.keyboard.press("Enter")
    expect(page.locator("#conflict blockquote")).to_have_text("theirs")
    expect(page.locator("#review-error")).to_contain_text("Not saved")
    assert on_disk(folder) == {"a.png": "theirs"}

    page.route("**/review/edits", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Save mine over it").click()
    expect(page.locator("#review-error")).to_contain_text("does not answer")
    expect(caption_field(page)).to_have_value("mine")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#review-status")).to_have_text("Saved a.png")
    assert on_disk(folder) == {"a.png": "mine"}


@in_firefox_too
def test_the_menus_work_from_the_keyboard_and_let_it_go(page):
    page.keyboard.press("/")
    for label, second in [("Show", "unreviewed"), ("Sort by", "worst")]:
        page.keyboard.press("Tab")
        page.keyboard.press("ArrowDown")
        expect(page.get_by_label(label)).to_have_value(second)
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Replace", exact=True)).to_be_focused()


# Firefox's driver sends a double click as two first clicks, even to an empty page.
def test_a_double_click_reviews_one_image(page, folder):
    for button, then_at in [("#offers button >> nth=1", "b.png"), ("#accept", "c.png")]:
        page.locator(button).dblclick(delay=50)
        settle(page)
        expect(page.locator("#name")).to_have_text(then_at)
    assert list(on_disk(folder)) == ["a.png", "b.png"]


@in_firefox_too
def test_corrections_that_are_typed_during_a_save_reach_their_own_images(page, folder):
    with slow():
        for text in ("first", "second", "third"):
            write(page, text)
            page.keyboard.press("Enter")
        page.keyboard.press("ArrowLeft")
        page.keyboard.type("e, as amended\n")
        write(page, "half of the")
    settle(page)
    page.keyboard.type(" fourth\n")
    settle(page)
    texts = ["first", "second", "third, as amended", "half of the fourth"]
    assert on_disk(folder) == dict(
        zip(["a.png", "b.png", "c.png", "deep/d.png"], texts, strict=True)
    )


@in_firefox_too
def test_a_late_refusal_keeps_its_text_and_does_not_disturb_the_next(page, reviewing, folder):
    write(page, "mine")
    with slow():
        page.keyboard.press("Enter")
        write(page, "the")
        (folder / "a.txt").write_text("theirs")
    expect(page.locator("#review-error")).to_contain_text("Not saved: a.png")
    page.keyboard.type(" second\n")
    page.get_by_role("button", name="Go to the unsaved image").click()
    expect(caption_field(page)).to_have_value("mine")
    page.get_by_role("button", name="Save mine over it").click()
    settle(page)
    assert on_disk(folder) == {"b.png": "the second", "a.png": "mine"}


@in_firefox_too
def test_a_late_list_or_undo_does_not_move_the_text_that_is_being_typed(page, folder):
    press(page, "a", then_at="b.png")
    with slow("rescan"):
        page.keyboard.press("u")
        page.get_by_role("button", name="Refresh").click()
        press(page, "End", then_at="deep/d.png")
        write(page, "begun")
    page.keyboard.type(" and ended\n", delay=20)
    settle(page)
    assert on_disk(folder) == {"deep/d.png": "begun and ended"}


@in_firefox_too
def test_half_a_caption_is_a_draft_beside_the_reviewed_one(page, folder):
    write(page, "a good caption")
    press(page, "Enter", then_at="b.png")
    press(page, "ArrowLeft", then_at="a.png")
    write(page, "half a")
    tiles(page).nth(2).click()
    settle(page)
    assert on_disk(folder) == {"a.png": "a good caption"}
    page.reload()
    expect(caption_field(page)).to_have_value("half a")
    expect(page.locator("#offers")).to_contain_text("a good caption")


@in_firefox_too
def test_a_caption_is_not_accepted_for_an_image_that_was_replaced(page, folder):
    with slow():
        page.keyboard.press("a")
        draw_pictures(folder, "other.png")[0].replace(folder / "a.png")
    expect(page.locator("#review-error")).to_contain_text("Not saved: a.png")
    expect(page.locator("#name")).to_have_text("a.png")
    assert not (folder / "reviewed.jsonl").exists()


@in_firefox_too
def test_an_undo_brings_back_the_text_that_was_typed_before_another_choice(page):
    for button in ("#offers button >> nth=-1", "#skip"):
        write(page, f"typed before {button}")
        page.locator(button).click()
        press(page, "u", then_at="a.png")
        expect(caption_field(page)).to_have_value(f"typed before {button}")


@in_firefox_too
def test_an_undo_restores_what_it_can_even_after_sidecars_are_written(page, reviewing, folder):
    for then_at in ("b.png", "c.png"):
        write(page, "a dog")
        press(page, "Enter", then_at)
    page.keyboard.press("r")
    find_and_replace(page, "dog", "cat")
    page.get_by_role("button", name="Replace all").dblclick()
    page.get_by_role("button", name="Use captions").click()
    page.get_by_role("button", name="Write the files").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert reviewing.edit(reviewing.cards()["b.png"], "theirs").ok
    page.keyboard.press("u")
    expect(page.locator("#review-error")).to_contain_text("Not undone: 1 image. b.png")
    assert on_disk(folder) == {"a.png": "a dog", "b.png": "theirs"}


@in_firefox_too
def test_typing_goes_on_after_a_refusal_whose_error_ends_with_its_cause(page, reviewing, folder):
    write(page, "mine")
    assert reviewing.edit(reviewing.cards()["a.png"], "theirs").ok
    page.keyboard.press("Enter")
    expect(page.locator("#conflict")).to_be_visible()
    page.keyboard.type(" as\n usual")
    settle(page)
    expect(caption_field(page)).to_have_value("mine as usual")
    assert on_disk(folder) == {"a.png": "theirs"}
    page.get_by_role("button", name="Discard mine").click()
    expect(page.locator("#review-error")).to_be_hidden()

    (folder / "reviewed.jsonl").write_text("{")
    page.reload()
    expect(page.locator("#review-error")).to_contain_text("not valid JSON")
    (folder / "reviewed.jsonl").write_text('{"image": "gone.png", "caption": "a dog"}')
    expect(tiles(page)).to_have_count(4)
    expect(page.locator(".error:visible")).to_have_count(0)
    expect(page.locator("#missing")).to_contain_text("gone.png")


def test_a_tried_image_shows_at_once_and_only_its_last_request_waits(page, reviewing, folder):
    page.get_by_role("link", name="Try an image").click()
    unfold_settings(page)
    batcher = reviewing.service.batcher
    with held(reviewing.service):
        page.get_by_label("Choose an image").set_input_files(folder / "a.png")
        expect(page.get_by_alt_text("Your image")).to_be_visible()
        wait_until(lambda: batcher.waiting == 1)
        os.utime(folder / "a.png", (1, 1))
        page.locator("#try-settings").get_by_label("Beam width").fill("0")
        page.keyboard.press("Tab")
        wait_until(lambda: batcher.waiting == 0)
    page.locator("#try-settings").get_by_label("Beam width").fill("3")
    page.keyboard.press("Tab")
    expect(page.locator("#caption")).to_be_visible()


def test_a_bad_setting_is_refused_in_view_and_in_the_words_of_the_page(page, photos):
    page.set_viewport_size(tabs.PHONE)
    page.get_by_role("link", name="Try an image").click()
    choose(page, photos[0])
    unfold_settings(page)
    for label, value, message in [
        ("Captions offered", "5", "“Captions offered” is 5"),
        ("Fewest words", "30", "“Fewest words” is 30"),
        ("Never say", "red,bleu", "'bleu'. Take it out of “Never say”"),
        ("Begin with", "zebra", "(“Template”)"),
    ]:
        field = page.locator("#try-settings").get_by_label(label)
        before = field.input_value()
        field.fill(value)
        field.blur()
        expect(page.locator("#try-error")).to_contain_text(message)
        expect(page.locator("#try-error")).to_be_in_viewport()
        field.fill(before)


def test_names_and_sidecars_stay_text_and_are_replaced_only_when_asked(page, folder):
    (folder / "a.png").rename(folder / f"{MARKUP}.png")
    (sidecar := folder / f"{MARKUP}.txt").write_text(MARKUP)
    page.reload()
    expect(page.locator("#name")).to_have_text(f"{MARKUP}.png")
    expect(tiles(page).first).to_contain_text(MARKUP)
    write(page, f"{MARKUP} mended")
    press(page, "Enter", then_at="b.png")
    page.get_by_role("button", name="Use captions").click()
    expect(page.get_by_role("dialog")).to_contain_text("Kept, though the caption differs: 1 file")
    expect(page.get_by_role("dialog")).to_contain_text(f"--init-from tiny --data {folder}")
    expect(page.get_by_role("button", name="Write the files")).to_be_disabled()
    page.get_by_label("Replace existing captions").check()
    expect(page.get_by_role("dialog").locator("del")).to_have_text(MARKUP)
    assert sidecar.read_text() == MARKUP and page.locator("img[src=x]").count() == 0
    page.get_by_role("button", name="Write the files").click()
    expect(page.locator("#review-status")).to_have_text("Wrote 1 file")
    assert sidecar.read_text() == f"{MARKUP} mended\n"


def test_a_large_folder_shows_its_progress_and_loads_only_what_is_in_view(
    browser, captioner, folder
):
    with serving(captioner, folder) as client:
        client.captioned()
        for number in range(2000):
            os.link(folder / "a.png", folder / f"more-{number:04}.png")
        with held(client.service), tab(browser, client.address) as page:
            expect(page.locator("#captioning")).to_have_text("Captioned 4 of 2,004")
            press(page, "End", then_at="more-1999.png")
            expect(tiles(page).last).to_be_in_viewport()
            expect(tiles(page).last.locator("img")).not_to_have_js_property("naturalWidth", 0)
            loaded = page.evaluate("performance.getEntriesByType('resource').map(e => e.name)")
            assert tiles(page).count() < 30 and sum("thumbnail" in url for url in loaded) < 60


def test_on_a_phone_with_a_token(browser, captioner, folder, photos):
    token, phone = "a-token-for-the-tests", {"viewport": tabs.PHONE, "has_touch": True}
    with (
        serving(captioner, folder, token=token) as client,
        tab(browser, f"{client.address}?token={token}", is_mobile=True, **phone) as page,
    ):
        tiles(page).nth(1).tap()
        expect(page.locator("#name")).to_have_text("b.png")
        caption_field(page).fill("a draft")
        assert_usable(page)
        page.get_by_role("button", name="Next image").tap()
        expect(page.locator("#name")).to_have_text("c.png")
        caption_field(page).fill("by touch")
        page.get_by_role("button", name="Save", exact=True).tap()
        page.get_by_role("button", name="Back").tap()
        expect(tiles(page).nth(1)).to_have_text("a draftDraft")
        settle(page)
        assert on_disk(folder) == {"c.png": "by touch"}
        assert_usable(page)
        page.get_by_role("link", name="Try an image").tap()
        choose(page, photos[0])
        expect(page.locator("#caption")).to_be_in_viewport()
        assert_usable(page)


def test_every_view_has_labels_contrast_and_a_visible_focus(page, folder, photos):
    (folder / "c.png").write_text("no image")
    press(page, "a", then_at="b.png")
    press(page, "s", then_at="c.png")
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator("#counts")).to_contain_text("1 unreadable")

    def check():
        assert_usable(page)
        page.emulate_media(color_scheme="dark")
        assert violations(page, ["color-contrast"]) == {}
        page.emulate_media(color_scheme="light")
        rings = []
        while (ring := page.keyboard.press("Tab") or page.evaluate(FOCUS_RING)) not in rings:
            rings.append(ring)
        assert any(rings)
        assert [ring for ring in rings if ring and ring[1:] != ["solid", "3px"]] == []

    check()
    for name in ("Replace", "Settings", "Use captions", "Keys"):
        page.get_by_role("button", name=name, exact=True).click()
        if name == "Replace":
            find_and_replace(page, "of", "to")
            expect(page.get_by_role("dialog").locator("ins").first).to_be_visible()
        check()
        page.get_by_role("button", name="Close").click()
    page.get_by_role("link", name="Try an image").click()
    choose(page, photos[0])
    page.locator("#words button").first.click()
    unfold_settings(page)
    check()


def find_and_replace(page, find, replacement):
    page.keyboard.type(find)
    page.keyboard.press("Tab")
    page.keyboard.type(replacement)


def violations(page, only=None):
    """By axe-core's rules, which cover labels, contrast and the size of targets."""
    options = {"runOnly": only} if only else {"runOnly": ["wcag2a", "wcag2aa", "wcag22aa"]}
    script = "" if page.evaluate("'axe' in window") else Axe().axe_script
    found = Axe(script).run(page, options=options | {"resultTypes": ["violations"]}).response
    assert "color-contrast" in [rule["id"] for rule in found["passes"]]
    return {rule["id"]: [node["html"] for node in rule["nodes"]] for rule in found["violations"]}


def assert_usable(page):
    assert violations(page) == {}
    widths = page.evaluate(
        "[document.body, document.querySelector('main')].map(e => e.scrollWidth)"
    )
    assert max(widths) <= page.viewport_size["width"]
