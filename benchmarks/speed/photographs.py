"""The files that the races on photographs need. Nothing here starts TensorFlow in this process."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from keras_caption.data import demo
from keras_caption.folders import find_images
from keras_caption.images import load_image

COUNT, LARGE_COUNT, LARGE_SIZE = 200, 48, (4000, 3000)


def folders(source: Path | None, parent: Path) -> tuple[str, str]:
    """JPEG files of the images in `source`, repeated as needed: as they are, and at 12 MP."""
    usual, large = parent / "photos", parent / "large"
    if not usual.exists():
        usual.mkdir(parents=True)
        large.mkdir()
        drawn = (demo.draw(demo.scene(str(n))).resize((640, 480)) for n in range(COUNT))
        pictures = map(load_image, itertools.cycle(find_images([source]))) if source else drawn
        # Without a camera's grain, an enlarged picture would be a small file and quick to decode.
        grain = np.random.default_rng(0).integers(-8, 9, (*LARGE_SIZE[::-1], 1), "int16")
        for number, picture in enumerate(itertools.islice(pictures, COUNT)):
            picture.save(usual / f"{number:03}.jpg", quality=90)
            if number < LARGE_COUNT:
                pixels = (picture.resize(LARGE_SIZE) + grain).clip(0, 255).astype("uint8")
                Image.fromarray(pixels).save(large / f"{number:03}.jpg", quality=90)
    return str(usual), str(large)


def exports(parent: Path) -> tuple[str, str]:
    """The starter model as ONNX, in float32 and in int8."""
    plain, int8 = parent / "starter.onnx", parent / "starter-int8.onnx"
    for path, flags in ((plain, []), (int8, ["--int8"])):
        if not path.exists():
            _python("-m", "keras_caption", "export", "--format", "onnx", "--out", path, *flags)
    return str(plain), str(int8)


def steps(photos: str) -> int:
    """The mean tokens of the starter's captions of the first 16 photographs, with the end token."""
    lines = _python("-m", "keras_caption", "caption", *sorted(Path(photos).iterdir())[:16])
    return 1 + round(np.mean([len(line.split("\t")[-1].split()) for line in lines.splitlines()]))


def has_bfloat16() -> bool:
    script = "from keras_caption import hardware; print(hardware.cpu_is_fast_in_bfloat16())"
    return "True" in _python("-c", script)


def _python(*arguments: str | Path) -> str:
    return subprocess.check_output([sys.executable, *arguments], text=True)
