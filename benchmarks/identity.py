"""What knowing images by their content gets wrong, and what it costs.

    python benchmarks/identity.py matches flickr8k    # or demo, or any data
    python benchmarks/identity.py scale               # from 5,000 to 50,000 drawn images
    python benchmarks/identity.py extraction flickr8k --backbone resnet50

Times are CPU seconds, over all threads.
"""

import argparse
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from keras_caption.checksums import SETTLED_SECONDS
from keras_caption.data import identity, load_dataset
from keras_caption.images import load_image

# A share of the side, a format and a quality.
COPIES = [(1, "JPEG", 90), (1, "JPEG", 40), (1, "PNG", 0), (1, "WEBP", 75)]
COPIES += [(0.5, "JPEG", 75), (0.25, "JPEG", 75), (2, "JPEG", 75)]


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def process_seconds(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def copy_of(image: Image.Image, scale: float, kind: str, quality: int) -> bytes:
    file = io.BytesIO()
    size = round(image.width * scale), round(image.height * scale)
    image.resize(size).save(file, kind, quality=quality, compress_level=1)
    return file.getvalue()


def matches(args: argparse.Namespace) -> None:
    """List the pairs that match, to be judged by eye, and count the copies that are missed."""
    paths = [example.path for example in load_dataset(args.data).examples]
    fingerprints = identity.fingerprints_of(paths)
    near, seen = identity.similar(fingerprints), {}
    print(f"Matches among {len(paths):,} images:")
    for path, each in zip(paths, fingerprints, strict=True):
        for other in {each, *near.get(each, ())} & seen.keys():
            print(f"  {seen[other].name} {path.name} ({'equal' if other == each else 'near'})")
        seen[each] = path
    sample = list(zip(paths, fingerprints, strict=True))[: args.images]
    for how in COPIES:
        pairs = [(own, identity.fingerprint(copy_of(load_image(p), *how))) for p, own in sample]
        found = sum(identity.are_among([copy], [own])[0] for own, copy in pairs)
        same = sum(identity.coarse_part(own) == identity.coarse_part(copy) for own, copy in pairs)
        print(f"{how}: of {len(pairs)} copies, {found} are found and {same} get the same draw")


def write_images(folder: Path, count: int) -> None:
    folder.mkdir()
    chance, rows = np.random.default_rng(count), ["image,caption"]
    for number in range(count):
        cells = Image.fromarray(chance.integers(0, 256, (8, 8, 3), np.uint8))
        cells.resize((48, 48), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
        for words in chance.integers(0, 2000, (5, 10)):
            rows.append(f"{number}.jpg,a {' '.join(f'word{word}' for word in words)}")
    (folder / "captions.csv").write_text("\n".join(rows))
    time.sleep(SETTLED_SECONDS)


def scale(args: argparse.Namespace) -> None:
    """Time whole processes: `inspect` with an empty cache and a full one, and a cached start."""
    for count in args.sizes:
        with tempfile.TemporaryDirectory() as temporary:
            os.environ["KERAS_CAPTION_CACHE"] = str(Path(temporary, "cache"))
            write_images(folder := Path(temporary, "images"), count)
            inspect = [process_seconds("-m", "keras_caption", "inspect", folder) for _ in range(2)]
            print(f"{count:,} images: inspect {inspect[0]:.1f} s, again {inspect[1]:.1f} s")
            subprocess.run([sys.executable, __file__, "start", folder], check=True)


def start(args: argparse.Namespace) -> None:
    """Do all that `train` does before its first step, and time the part that identity adds."""
    from keras_caption.backbones import resolve_backbone
    from keras_caption.data import loading
    from keras_caption.experiments import preparation
    from keras_caption.features.cache import FeatureCache, View
    from keras_caption.files import cache_root
    from keras_caption.recipes.resolving import read_given

    spec, added = resolve_backbone("patches", 2), []

    def fill_cache() -> None:
        identities, _ = identity.identify(Path(args.data).glob("*.jpg"))
        views = [View(each.checksum, False) for each in identities.values()]
        cache = FeatureCache(cache_root() / "features" / f"{spec.fingerprint}-float32", spec.shape)
        with cache.writing():
            cache.append(views, np.zeros((len(views), *spec.shape), np.float16))

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            began, result = time.process_time(), function(*arguments)
            added.append(time.process_time() - began)
            return result

        return call

    filling = seconds(fill_cache)
    for name in ("_fingerprints", "earlier_copies", "hold_out", "report_copies"):
        setattr(loading, name, timed(getattr(loading, name)))
    preparation.fingerprints_of = timed(preparation.fingerprints_of)
    values = {"model": "lstnet", "data.source": args.data, "features.backbone": "patches"}
    run = preparation.Preparation(read_given(None, values | {"features.grid": 2}))
    run.build_model(), run.identity(with_features=True), run.corpus("train"), run.corpus("val")
    whole, ours = time.process_time() - filling, sum(added)
    print(
        f"  a cached start {whole:.1f} s; identity adds {ours:.2f} s, {ours / (whole - ours):.1%}"
    )


def extraction(args: argparse.Namespace) -> None:
    """Set the fingerprints against reading the images and running a loaded backbone on them."""
    from keras_caption.backbones import load_backbone, resolve_backbone

    paths = [example.path for example in load_dataset(args.data).examples[: args.images]]
    backbone = load_backbone(resolve_backbone(args.backbone))

    def extract(some: list[Path]) -> None:
        for at in range(0, len(some), 16):
            backbone.features(np.stack([backbone.prepare(load_image(p)) for p in some[at:][:16]]))

    extract(paths[:16])
    identity.fingerprint(paths[0].read_bytes())
    ours = seconds(lambda: [identity.fingerprint(path.read_bytes()) for path in paths])
    whole = seconds(lambda: extract(paths))
    each = 1000 / len(paths)
    print(f"Fingerprint {ours * each:.1f} ms, features {whole * each:.0f} ms: {ours / whole:+.1%}")


def main() -> None:
    measures = {each.__name__: each for each in (matches, scale, start, extraction)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", nargs="?", default="flickr8k")
    parser.add_argument("--images", type=int, default=200, help="how many to copy or extract")
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--backbone", default="resnet50")
    args = parser.parse_args()
    measures[args.measure](args)


if __name__ == "__main__":
    main()
