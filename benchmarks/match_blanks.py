"""Check that blank and noise images rank below photographs, by the match of their own captions.

    python benchmarks/match_blanks.py DATA [--model FILE] [--limit N]

It runs `caption --match` on photographs of DATA's validation split, and on images that it draws.
Exit status 1: one of those is not below 95% of the photographs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from keras_caption.data import load_dataset

SHARE = 0.95
COLORS = ("white", "black", "gray", "red", "green", "blue", "skyblue", "beige")


def empty_images() -> dict[str, Image.Image]:
    rng = np.random.default_rng(0)
    noises = {
        "color-noise": rng.uniform(0, 256, (224, 224, 3)),
        "fine-noise": rng.uniform(0, 256, (480, 640, 3)),
        "coarse-noise": rng.uniform(0, 256, (32, 32, 3)),
        "gray-noise": rng.uniform(0, 256, (256, 256)),
        "gaussian-noise": rng.normal(128, 40, (256, 256, 3)),
        "salt-and-pepper": rng.choice([0, 255], (256, 256)),
        "dark-frame": rng.normal(8, 4, (480, 640, 3)),
    }
    return {color: Image.new("RGB", (640, 480), color) for color in COLORS} | {
        name: Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        for name, pixels in noises.items()
    }


def captioned(paths: list[Path], model: str) -> list[dict]:
    command = [sys.executable, "-m", "keras_caption", "caption", *paths, "--model", model]
    done = subprocess.run(
        [*command, "--match", "--format", "jsonl"], stdout=subprocess.PIPE, check=True
    )
    return list(map(json.loads, done.stdout.splitlines()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", help="photographs, in any layout that --data reads")
    parser.add_argument("--model", default="starter", help="a saved model or a run folder")
    parser.add_argument("--limit", type=int, default=100, help="use at most this many photographs")
    args = parser.parse_args()
    photos = [example.path for example in load_dataset(args.data).split("val")[: args.limit]]
    if not photos:
        parser.error(f"{args.data} has no validation images")
    with tempfile.TemporaryDirectory() as scratch:
        drawn = {Path(scratch, f"{name}.png"): image for name, image in empty_images().items()}
        for path, image in drawn.items():
            image.save(path)
        records = captioned([*photos, *drawn], args.model)
    real, empty = records[: len(photos)], records[len(photos) :]

    def share_above(record: dict, field: str) -> float:
        return float(np.mean([photo[field] > record[field] for photo in real]))

    low, median = np.percentile([photo["match"] for photo in real], [5, 50])
    print(f"{len(real)} photographs: median match {median:.3f}, 5th percentile {low:.3f}")
    print("| Image | Caption | Match | Photographs above it | The same by `score` |")
    print("|---|---|---|---|---|")
    for each in empty:
        shares = " | ".join(f"{share_above(each, field):.0%}" for field in ("match", "score"))
        name = Path(each["image"]).stem
        print(f"| {name} | {each['caption']} | {each['match']:.3f} | {shares} |")
    return 0 if all(share_above(each, "match") >= SHARE for each in empty) else 1


if __name__ == "__main__":
    sys.exit(main())
