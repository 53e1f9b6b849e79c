"""The page in a browser."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
needs_firefox = pytest.mark.skipif(not FIREFOX, reason="needs firefox on PATH")
in_firefox_too = pytest.mark.parametrize(
    "browser",
    ["chromium", pytest.param("firefox", marks=[pytest.mark.slow, needs_firefox])],
    indirect=True,
)
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def tab(browser, address, **options):
    """A page that must raise no error, break no policy of its own, and ask no other server."""
    faults, server = [], address.rpartition("/")[0]
    ours = server, f"blob:{server}"
    with browser.new_context(**{"viewport": DESKTOP} | options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(ours) or faults.append(sent.url))
        page.goto(address)
        yield page
    assert not faults, faults


def caption_field(page):
    return page.get_by_label("Caption", exact=True)


def tiles(page):
    return page.get_by_role("listbox").get_by_role("option")


def press(page, key, then_at):
    """Press a key, and wait until the image named `then_at` is selected and all is saved."""
    page.keyboard.press(key)
    expect(page.locator("#name")).to_have_text(then_at)
    settle(page)


def settle(page):
    """Wait until no save is under way."""
    expect(page.locator("#review-status")).not_to_have_text("Saving…")


def write(page, text):
    """Type `text` in place of the selected image's caption."""
    page.keyboard.press("e")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def choose(page, picture):
    page.get_by_label("Choose an image").set_input_files(picture)
    expect(page.get_by_alt_text("Your image")).to_be_visible()
    expect(page.locator("#caption")).to_be_visible()
