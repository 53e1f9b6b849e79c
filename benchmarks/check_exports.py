"""Export a model to each format, run the files without this package, and compare with Python.

    python benchmarks/check_exports.py MODEL PHOTOS [--peer PYTHON] [--variants NAME...]
                                       [--data DATA [--limit N]] [--keep DIR]

The peer is an interpreter with onnxruntime, ai-edge-litert, pillow and numpy. It runs this file
again, and knows only the export and its sidecar. A SavedModel needs TensorFlow, so it runs in this
interpreter, with the package's import blocked. `--data` adds CIDEr and the time for one image on
the validation split. Exit status 1: a float export agrees on under 98% of the photographs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MANUAL = Path(__file__).parents[1] / "docs" / "export.md"
VARIANTS = ("savedmodel", "onnx", "onnx-int8", "litert", "litert-int8")
LEAST_AGREEMENT = 0.98


def helpers_from_manual() -> tuple:
    """`read_pixels` and `spell`, so that what is checked is what readers copy."""
    found: dict = {}
    exec(MANUAL.read_text("utf-8").split("```python")[1].split("```")[0], found)
    return found["read_pixels"], found["spell"]


def open_export(path: str, about: dict, spell):
    """A function from one image's pixels to its caption."""
    if about["format"] == "savedmodel":
        import tensorflow as tf

        model = tf.saved_model.load(path)
        return lambda pixels: model.caption(pixels)["captions"].numpy()[0, 0].decode()
    if about["format"] == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda pixels: spell(session.run(["tokens"], {"pixels": pixels})[0][0, 0], about)
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(path).get_signature_runner()
    return lambda pixels: spell(run(pixels=pixels)["tokens"][0, 0], about)


def serve_as_peer() -> None:
    sys.modules["keras_caption"] = None
    job = json.load(sys.stdin)
    about = json.loads(Path(job["sidecar"]).read_text("utf-8"))
    read_pixels, spell = helpers_from_manual()
    caption = open_export(job["path"], about, spell)
    captions, seconds = [], []
    for photo in job["photos"]:
        pixels = read_pixels(photo, about)
        start = time.perf_counter()
        captions.append(caption(pixels))
        seconds.append(time.perf_counter() - start)
    json.dump({"captions": captions, "seconds": statistics.median(seconds)}, sys.stdout)


def ask_peer(python: str, exported, photos: list[Path]) -> dict:
    job = json.dumps({**vars(exported), "checked": None, "photos": photos}, default=str)
    command = [python, __file__, "--as-peer"]
    return json.loads(subprocess.check_output(command, input=job, text=True))


def cider(examples: list, captions: list[str], mode: str) -> float:
    from keras_caption import score

    references = dict(enumerate(example.captions for example in examples))
    return score(dict(enumerate(captions)), references, mode=mode, metrics=["CIDEr"])["CIDEr"]


def compare(args: argparse.Namespace, folder: Path) -> bool:
    from keras_caption import Captioner, load_dataset
    from keras_caption.export.exporting import export
    from keras_caption.folders import find_images

    captioner, photos = Captioner.load(args.model), find_images([args.photos])
    expected, mode = captioner.caption(photos), captioner.vocabulary.mode
    examples = load_dataset(args.data).split("val")[: args.limit] if args.data else []
    validation = [example.path for example in examples]
    if examples:
        value = cider(examples, captioner.caption(validation), mode)
        print(f"{'python':12} CIDEr {value:.1f} on {len(examples):,} validation images")
    passed = True
    for variant in args.variants:
        form, _, int8 = variant.partition("-")
        exported = export(captioner, form, folder / variant, int8=bool(int8), overwrite=True)
        python = sys.executable if form == "savedmodel" else args.peer
        captions = ask_peer(python, exported, photos)["captions"]
        same = sum(one == wanted for one, wanted in zip(captions, expected, strict=True))
        passed &= bool(int8) or same / len(photos) >= LEAST_AGREEMENT
        line = f"{variant:12} {exported.megabytes:6.1f} MB  {same} of {len(photos)} captions equal"
        if examples:
            answer = ask_peer(python, exported, validation)
            value = cider(examples, answer["captions"], mode)
            line += f"  CIDEr {value:.1f}  median {1000 * answer['seconds']:.0f} ms an image"
        print(line, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("photos")
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--data", help="measure CIDEr and speed on its validation split")
    parser.add_argument("--limit", type=int, metavar="N", help="the first N validation images")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the exports here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if compare(args, args.keep or Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(serve_as_peer() if sys.argv[1:] == ["--as-peer"] else main())
