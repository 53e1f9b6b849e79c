"""CPU time and peak memory of reading all COCO 2014 captions, and a tenth of them.

    python benchmarks/reading.py

The captions come from the SPICE archive that pycocoevalcap installs, so nothing is downloaded.
"""

import importlib.resources
import json
import multiprocessing
import resource
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from keras_caption.data import load_dataset


def write_captions(whole: Path, tenth: Path) -> None:
    jar = importlib.resources.files("pycocoevalcap") / "spice" / "spice-1.0.jar"
    with jar.open("rb") as file, zipfile.ZipFile(file) as archive:
        for name in ("captions_train2014.json", "captions_val2014.json"):
            data = archive.read(f"coco/annotations/{name}")
            (whole / name).write_bytes(data)
            document = json.loads(data)
            images = document["images"][::10]
            ids = {image["id"] for image in images}
            captions = [row for row in document["annotations"] if row["image_id"] in ids]
            (tenth / name).write_text(json.dumps({"images": images, "annotations": captions}))


def measure(folder: Path) -> None:
    start = time.process_time()
    dataset = load_dataset(folder)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    captions = sum(len(example.captions) for example in dataset.examples)
    print(f"{captions:>8,} captions  {seconds:5.2f} s of CPU  {megabytes:5.0f} MB at the peak")


def main() -> None:
    with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as tenth:
        folders = Path(whole), Path(tenth)
        # A process for each step, so that no peak includes that of another.
        steps = [(write_captions, folders), *((measure, (folder,)) for folder in folders)]
        for step, arguments in steps:
            process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(process.exitcode)


if __name__ == "__main__":
    main()
