"""Take the README's picture of `serve`, with a model of the demo's shapes. It needs Chromium.

keras-caption train --model transformer --out runs/shapes
python tools/screenshot.py runs/shapes
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from keras_caption.data import demo

OUT = Path(__file__).parent.parent / "docs" / "pictures" / "serve.png"
COUNT = 16
# Text files that are wrong, for the match score to find.
SIDECARS = {3: "a dog runs on the beach", 7: "IMG 0412 final", 12: "three orange stars"}


def draw_folder(folder: Path) -> None:
    for number in range(COUNT):
        path = folder / f"shapes-{number:02}.png"
        demo.draw(demo.scene(path.name)).save(path)
        if number in SIDECARS:
            path.with_suffix(".txt").write_text(SIDECARS[number])


def screenshot(address: str) -> bytes:
    """A review by lowest match, after the two worst captions were mended."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 860})
        page.goto(address)
        expect(page.locator("#counts")).to_contain_text("reviewed")
        expect(page.locator("#captioning")).to_be_hidden(timeout=600_000)
        with page.expect_response("**/review/list*"):
            page.get_by_label("Sort by").select_option("Lowest match")
        page.get_by_role("listbox").focus()
        page.keyboard.type("11")
        expect(page.locator("#place")).to_have_text(f"3 of {COUNT}")
        expect(page.locator("#review-status")).to_contain_text("Saved")
        page.wait_for_function("() => [...document.images].every(image => image.complete)")
        return page.screenshot()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="a run folder or a model file")
    model = parser.parse_args().model.absolute()
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "photos")).mkdir()
        draw_folder(folder)
        Path(home, "shapes").symlink_to(model)  # The page shows the name that it was given.
        flags = [folder.name, "--model=shapes", "--match", "--port=0"]
        command = [sys.executable, "-m", "keras_caption", "serve", *flags]
        with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as server:
            try:
                taken = screenshot(server.stdout.readline().split()[-1])
            finally:
                server.terminate()
    picture = Image.open(io.BytesIO(taken)).convert("RGB")
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(OUT, optimize=True)
    print(f"{OUT}: {OUT.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
