"""Trying an image and reviewing a folder, as a person does. One file, so one Chromium."""

import io
import os
import re

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.serving import tabs
from tests.serving.servers import held, on_disk, serving
from tests.serving.tabs import caption_field, choose, press, tab, tiles, write

pytestmark = tabs.needs_chromium
MARKUP = '<img src=x onerror="throw 1">'
HAND_OVER = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([Uint8Array.from(bytes)], "given.png"));
  const event = kind === "drop" ? new DragEvent(kind, { dataTransfer: data })
                                : new ClipboardEvent(kind, { clipboardData: data });
  dispatchEvent(event);
}"""
# The grid keeps the focus, and marks it on its selected tile. A file input marks its label.
FOCUS_RING = """() => {
  const focused = document.activeElement;
  const marked = focused.querySelector("[aria-selected=true]") ?? focused.closest(".button") ?? focused;
  const { outlineStyle, outlineWidth } = getComputedStyle(marked);
  return focused === document.body ? null : [focused.outerHTML.slice(0, 80), outlineStyle, outlineWidth];
}"""  # noqa: E501


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=tabs.CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def page(browser, reviewing):
    with tab(browser, reviewing.address) as page:
        expect(page.locator("#name")).to_have_text("a.png")
        yield page


def test_trying_a_picture(page, captioner, photos):
    page.get_by_role("link", name="Try an image").click()
    choose(page, photos[0])
    [[best, *others]] = captioner.candidates(photos[:1], n_best=3, match=True)
    expect(page.locator("#caption")).to_have_text(best.caption)
    expect(page.locator("#match")).to_contain_text(f"Match {best.match:.2f}")
    expect(page.locator("#alternatives [dir]")).to_have_text([each.caption for each in others])

    # This model's third word looks at cell (2, 2) of 8 x 8 alone.
    page.locator("#words button").nth(2).click()
    lit = Image.open(io.BytesIO(page.locator("#shown").screenshot())).convert("L")
    light = np.asarray(lit.resize((8, 8), Image.Resampling.BOX), float)
    light /= np.asarray(Image.open(photos[0]).convert("L").resize((8, 8), Image.Resampling.BOX))
    assert np.unravel_index(light.argmax(), light.shape) == (2, 2)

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
    page.get_by_label("Replace existing files").check()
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
