"""Both reports in Chromium, with hostile text wherever a user can put some."""

import shutil
from types import SimpleNamespace

import pytest

from keras_caption.comparison.folder import report_of
from keras_caption.experiments.runner import write_run_report
from keras_caption.files import write_text
from tests.reports import made_up
from tests.reports.made_up import HOSTILE

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture(scope="module", params=["run", "comparison"])
def opened(request, browser, tmp_path_factory):
    run = made_up.finished_run(tmp_path_factory.mktemp("run"), HOSTILE)
    if request.param == "run":
        write_run_report(run, made_up.captioner([HOSTILE, *["word"] * 20]))
    else:
        runs = {"plain": [run, run], HOSTILE: [run, run]}
        write_text(run.report_path, report_of(made_up.comparison("plain", HOSTILE), runs))
    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda sent: requests.append(sent.url))
    # What the page's own policy blocks is never requested, but is logged.
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(run.report_path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    return SimpleNamespace(page=page, requests=requests, complaints=complaints)


@pytest.mark.parametrize("width", [320, 390, 1280])
def test_nothing_sticks_out_sideways(opened, width):
    opened.page.set_viewport_size({"width": width, "height": 800})
    assert opened.page.evaluate("document.documentElement.scrollWidth") <= width


def test_nothing_else_is_fetched(opened):
    assert [url for url in opened.requests if not url.startswith("data:")] == [opened.page.url]
    assert opened.complaints == []


def test_every_picture_and_chart_decodes(opened):
    widths = opened.page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 13
    assert min(widths) > 0


def test_every_link_has_its_section(opened):
    targets = opened.page.evaluate("[...document.links].map(link => link.hash)")
    assert {opened.page.locator(target).count() for target in targets} == {1}


def test_hostile_text_stays_text(opened):
    assert opened.page.locator("script, img:not([src^='data:'])").count() == 0
    assert HOSTILE in opened.page.locator(".caption").first.inner_text()
    assert HOSTILE in opened.page.locator("article img").first.get_attribute("alt")
