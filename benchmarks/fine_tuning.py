"""What `train --init-from MODEL --data FOLDER`, with no other flag, learns from a few pictures.

    python benchmarks/fine_tuning.py coco6k --split val --model starter

The data set needs several English captions for each picture, and MODEL must not have been trained
on the split. Each style is derived from those captions by rule. The first 200 pictures go into a
folder with one caption each. The others are unseen, and are scored against all of theirs.

    tags      Photo: Dog, outdoors.
    sentence  Photo: Brown dog running on the grass, outdoors.
    plain     a brown dog running on the grass: no new style, as a control.
    arabic    The words without articles, letter for letter in Arabic script. The word order stays
              English and no word is inflected, so a real language is harder.
"""

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import keras_caption as kc
from keras_caption.data import Example
from keras_caption.features.extraction import extract_features

ARTICLES = {"a", "an", "the"}
NOT_SUBJECTS = """and are at by down for from front her his in is it its near next of on one out
    over side some that their there this three through to top two under up while with black blue
    brown green red white yellow big large little old small young group couple several"""
OUTDOORS = """air airplane beach bench bus city court field fence forest grass grassy hill hydrant
    kite lake mountain ocean outdoor outside park river road runway sidewalk skateboard sky slope
    snow snowy street tracks train tree trees water wave zoo"""
ARABIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "ابثدعفغهيجكلمنوحقرستصظشخىز")


def words_of(caption: str) -> list[str]:
    return re.findall("[a-z]+", caption.lower())


def place(captions: Sequence[str]) -> str:
    return "outdoors" if {*words_of(" ".join(captions))} & {*OUTDOORS.split()} else "indoors"


def as_tags(captions: Sequence[str]) -> list[str]:
    """The subject is the word that the captions use most."""
    skipped = {*ARTICLES, *NOT_SUBJECTS.split()}
    words = [word for word in words_of(" ".join(captions)) if not word.endswith("ing")]
    [(subject, _)] = Counter(w for w in words if w not in skipped and len(w) > 1).most_common(1)
    return [f"Photo: {subject.capitalize()}, {place(captions)}."]


def as_sentences(captions: Sequence[str]) -> list[str]:
    bodies = (" ".join(words[words[0] in ARTICLES :]) for words in map(words_of, captions))
    return [f"Photo: {body.capitalize()}, {place(captions)}." for body in bodies]


def in_arabic_letters(captions: Sequence[str]) -> list[str]:
    kept = ([word for word in words_of(caption) if word not in ARTICLES] for caption in captions)
    return [" ".join(words).translate(ARABIC) for words in kept]


class Style(NamedTuple):
    reword: Callable[[Sequence[str]], list[str]]
    form: str


STYLES = {
    "tags": Style(as_tags, r"Photo: [A-Z][a-z]+, (in|out)doors\."),
    "sentence": Style(as_sentences, r"Photo: [A-Z][a-z]*( [a-z]+)+, (in|out)doors\."),
    "plain": Style(lambda captions: [" ".join(words_of(c)) for c in captions], r"[a-z ]+"),
    "arabic": Style(in_arabic_letters, r"[\u0621-\u064a]+( [\u0621-\u064a]+)+"),
}


def captions_of(captioner: kc.Captioner, examples: Sequence[Example]) -> list[str]:
    """From cached features, which this extracts if need be."""
    store, _ = extract_features(examples, *captioner.backend.backbone_specs())
    decoding = captioner.decoding()
    batches = (examples[first : first + 50] for first in range(0, len(examples), 50))
    found = (captioner.search([store.read(batch)], decoding) for batch in batches)
    return [best.caption for batch in found for best, *_ in batch]


def fine_tune(
    model: str, examples: Sequence[Example], style: Style, folder: Path, flags: Sequence[str]
) -> tuple[float, float]:
    """Run the command on a folder of sidecars. Gives its seconds of CPU and on the clock."""
    (folder / "photos").mkdir(parents=True)
    for example in examples:
        copy = Path(shutil.copy(str(example.path), folder / "photos"))
        copy.with_suffix(".txt").write_text(style.reword(example.captions)[0], "utf-8")
    command = [sys.executable, "-m", "keras_caption", "train", "--init-from", model, *flags]
    command += ["--data", str(folder / "photos"), "--out", str(folder / "run")]
    cpu, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    subprocess.run(command, check=True, stdout=sys.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.monotonic() - started


def cider(captions: Sequence[str], references: Sequence[list[str]]) -> float:
    scores = kc.score(dict(enumerate(captions)), dict(enumerate(references)), metrics=["CIDEr"])
    return scores["CIDEr"] or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--split", default="val")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--pictures", type=int, default=200, help="how many go into the folder")
    parser.add_argument("--styles", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument("--set", action="append", default=[], help="passed on to `train`")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    args = parser.parse_args()
    examples = kc.load_dataset(args.data).split(args.split)
    taught, unseen = examples[: args.pictures], examples[args.pictures :]
    if len(unseen) < 2:
        raise SystemExit(f"The {args.split} split has only {len(examples)} pictures.")
    start = kc.Captioner.load(args.model)
    extract_features(taught, *start.backend.backbone_specs())
    before = captions_of(start, unseen)

    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for name in args.styles:
            style, folder = STYLES[name], (args.out or Path(temporary)) / name
            flags = [f"--set={assignment}" for assignment in args.set]
            cpu, clock = fine_tune(args.model, taught, style, folder, flags)
            after = captions_of(kc.Captioner.load(folder / "run"), unseen)
            references = [style.reword(example.captions) for example in unseen]
            in_form = sum(bool(re.fullmatch(style.form, text)) for text in after) / len(after)
            rows.append(
                f"| `{name}` | {in_form:.0%} | {cider(before, references):.1f} | "
                f"{cider(after, references):.1f} | {cpu:.0f} | {clock:.0f} |"
            )
    print(f"{len(taught)} pictures in the folder, {len(unseen)} unseen\n")
    print("| Style | In form | CIDEr before | CIDEr after | CPU seconds | Seconds on the clock |")
    print("|---|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
