"""How quick `keras-caption serve` is. docs/serving.md has the method.

    python benchmarks/serve.py folder [--pictures 10000]    # needs Chromium
    python benchmarks/serve.py api [--requests 2000] [--clients 16] [--photos FOLDER]

Both take `--model`. The exit status is 1 if a target is missed.
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import requests
from playwright.sync_api import sync_playwright

from keras_caption.data import demo
from keras_caption.folders import find_images
from keras_caption.inference.image_batches import IMAGE_BATCH_SIZE

PROGRAM = [sys.executable, "-m", "keras_caption"]
MOST_SECONDS, LEAST_SHARE, MOST_GROWTH = 2, 0.8, 0.05
DRAWN, SCREENS = 200, 20
# The command times its records from the end of its second batch, by when it has compiled.
WARM_UP = 2 * IMAGE_BATCH_SIZE
# The command's pace is steady, so it gets only this many pictures of each round.
COMMAND_PICTURES = 10 * IMAGE_BATCH_SIZE
IS_FILLED = """() => {
  const tiles = [...document.querySelectorAll(".tile")], box = grid.getBoundingClientRect();
  const shown = tiles.filter((tile) => {
    const { top, bottom } = tile.getBoundingClientRect();
    return bottom > box.top && top < box.bottom;
  });
  return shown.length > 0 && shown.every((tile) => tile.querySelector("img").naturalWidth);
}"""


def fill(folder: Path, count: int, source: Path | None) -> list[Path]:
    """`count` files: the images in `source` or drawn ones, repeated as needed."""
    originals = list(find_images([source]))[:count] if source else []
    paths: list[Path] = []
    for number in range(count):
        like = originals[number % len(originals)] if source else Path("drawn.jpg")
        paths.append(folder / f"{number:05}{like.suffix}")
        if number >= (distinct := len(originals) or DRAWN):
            os.link(paths[number % distinct], paths[-1])
        elif source:
            shutil.copy(like, paths[-1])
        else:
            demo.draw(demo.scene(str(number))).resize((640, 480)).save(paths[-1], quality=90)
    return paths


@contextlib.contextmanager
def serving(*arguments: str | Path) -> Iterator[tuple[psutil.Process, str]]:
    """The server and its address, as soon as it has printed that."""
    command = [*PROGRAM, "serve", *arguments, "--port=0", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (printed := server.stdout.readline()):
                sys.exit("The server did not start.")
            yield psutil.Process(server.pid), printed.split()[-1]
        finally:
            server.terminate()


def measure_folder(args: argparse.Namespace, folder: Path) -> bool:
    fill(folder, args.pictures, args.photos)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, asked = browser.new_page(viewport={"width": 1440, "height": 900}), set()
        page.on("request", lambda sent: "/thumbnail" in sent.url and asked.add(sent.url))

        def seconds_until_filled(start: float) -> float:
            page.wait_for_function(IS_FILLED)
            return time.perf_counter() - start

        with serving(folder, "--model", args.model) as (_, address):
            ready = time.perf_counter()
            page.goto(address, wait_until="commit")
            page.wait_for_selector("#grid", state="attached")
            first, at_first, jumps = seconds_until_filled(ready), len(asked), []
            for screen in range(1, SCREENS + 1):
                start = time.perf_counter()
                page.evaluate(f"grid.scrollTop = grid.scrollHeight * {screen / SCREENS}")
                jumps.append(seconds_until_filled(start))
            tiles = page.locator(".tile")
            count, last = tiles.count(), int(tiles.last.get_attribute("aria-posinset"))
    print(f"First page of {args.pictures:,} pictures: {first:.2f} s, with {at_first} thumbnails")
    print(f"{SCREENS} jumps to picture {last:,}: {max(jumps):.2f} s for the slowest")
    print(f"Thumbnails fetched in all: {len(asked):,}. Tiles in the page at the end: {count}")
    return first <= MOST_SECONDS and last == args.pictures > len(asked)


def time_command(paths: list[Path], model: str) -> tuple[float, dict[str, str]]:
    """Its seconds for all but the first `WARM_UP` images, and its captions by file name."""
    command = [*PROGRAM, "caption", *paths, "--model", model, "--format=jsonl", "--quiet"]
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=unbuffered) as process:
        times, lines = zip(*((time.perf_counter(), line) for line in process.stdout), strict=True)
    if process.returncode:
        sys.exit("The caption command failed.")
    records = map(json.loads, lines)
    return times[-1] - times[WARM_UP - 1], {Path(r["image"]).name: r["caption"] for r in records}


def local_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # No proxy.
    return session


def captions_of(paths: list[Path], session: requests.Session, address: str) -> list[str]:
    files = [("image", (path.name, path.read_bytes())) for path in paths]
    answer = session.post(f"{address}caption", files=files, timeout=600)
    answer.raise_for_status()
    return [record["caption"] for record in answer.json()]


def time_clients(paths: list[Path], address: str, clients: int) -> tuple[float, dict[str, object]]:
    """Their seconds, and by file name the caption or else the error."""
    waiting, answers = iter(paths), {}

    def ask_in_turn(_: int) -> None:
        with local_session() as session:
            for path in waiting:
                try:
                    [answers[path.name]] = captions_of([path], session, address)
                except requests.RequestException as error:
                    answers[path.name] = error

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(ask_in_turn, range(clients)))
    return time.perf_counter() - start, answers


def meet_every_batch_size(paths: list[Path], address: str) -> None:
    """TensorFlow keeps kernels for each, which would pass for a leak."""
    with local_session() as session:
        for size in range(1, IMAGE_BATCH_SIZE + 1):
            captions_of(paths[:size], session, address)


def megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def measure_api(args: argparse.Namespace, folder: Path) -> bool:
    """The two take turns, so that a slow minute of the machine is slow for both."""
    paths = fill(folder, WARM_UP + args.requests, args.photos)
    warm_up, timed = paths[:WARM_UP], paths[WARM_UP:]
    ends = [len(timed) * turn // args.rounds for turn in range(args.rounds + 1)]
    totals: collections.Counter[str] = collections.Counter()
    with serving("--model", args.model) as (server, address):
        ready = megabytes(server)
        meet_every_batch_size(warm_up, address)
        memory = [megabytes(server)]
        print(f"The server starts in {ready:,.0f} MB, and is warm in {memory[0]:,.0f} MB")
        for start, end in itertools.pairwise(ends):
            sample = timed[start:end][:COMMAND_PICTURES]
            command, expected = time_command(warm_up + sample, args.model)
            command *= (end - start) / len(sample)
            clients, answers = time_clients(timed[start:end], address, args.clients)
            errors = [answer for answer in answers.values() if not isinstance(answer, str)]
            same = sum(answers[path.name] == expected[path.name] for path in sample)
            totals.update(command=command, clients=clients, errors=len(errors))
            totals.update(same=same, compared=len(sample))
            memory.append(megabytes(server))
            print(
                f"{end:>6,} requests: the command {(end - start) / command:.2f} pictures a second, "
                f"the server {(end - start) / clients:.2f}, in {memory[-1]:,.0f} MB",
                *errors[:1],
                flush=True,
            )
    share, growth = totals["command"] / totals["clients"], max(memory) / memory[0] - 1
    print(f"{args.clients} clients get {share:.0%} of the command's pictures a second")
    print(f"Errors: {totals['errors']}")
    print(f"Captions equal to the command's: {totals['same']:,} of {totals['compared']:,}")
    print(f"The warm server's memory grew by at most {growth:.1%}")
    return share >= LEAST_SHARE and not totals["errors"] and growth <= MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    folder, api = parts.add_parser("folder"), parts.add_parser("api")
    folder.add_argument("--pictures", type=int, default=10_000)
    api.add_argument("--requests", type=int, default=2000)
    api.add_argument("--clients", type=int, default=16)
    api.add_argument("--rounds", type=int, default=4)
    for part, measure in ((folder, measure_folder), (api, measure_api)):
        part.add_argument("--model", default="starter")
        part.add_argument("--photos", type=Path, help="a folder, in place of drawn pictures")
        part.set_defaults(measure=measure)
    args = parser.parse_args()
    if args.measure is measure_api and not 0 < args.rounds <= args.requests:
        parser.error("--rounds must be from 1 to --requests.")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if args.measure(args, Path(scratch)) else "A target was missed.")


if __name__ == "__main__":
    main()
