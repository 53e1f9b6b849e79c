"""Measure our tokenizer and scores against pycocoevalcap, on your own files. Needs Java.

python benchmarks/check_metrics.py tokenizer Flickr8k.token.txt captions_val2014.json
python benchmarks/check_metrics.py scores results.json Flickr8k.token.txt
python benchmarks/check_metrics.py spice results.json Flickr8k.token.txt --images 100
"""

import argparse
import importlib
import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from keras_caption.metrics import score
from keras_caption.metrics.java import find_jar, find_java, run_java
from keras_caption.metrics.spice import find_corenlp, find_suitable_java
from keras_caption.text import tokenize

CAPTION_FILES = "a Flickr token file, COCO JSON, or a zip or jar that holds COCO's captions_*.json"


def read_captions(path: Path) -> list[tuple[str, str]]:
    """Pairs of an image id and a caption, in the file's order and with none left out."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if Path(name).match("captions_*.json")]
            return [pair for name in names for pair in coco_pairs(archive.read(name))]
    if path.suffix == ".json":
        return coco_pairs(path.read_bytes())
    rows = (line.split("\t", 1) for line in path.read_text("utf-8").split("\n") if line)
    return [(key.rpartition("#")[0], caption) for key, caption in rows]


def coco_pairs(document: bytes) -> list[tuple[str, str]]:
    content = json.loads(document)
    rows = content["annotations"] if isinstance(content, dict) else content
    return [(str(row["image_id"]), row["caption"]) for row in rows]


def java_tokenize(captions: list[str]) -> list[str]:
    """What pycocoevalcap's tokenizer gives, once line breaks inside captions are out of the way."""
    jar = find_jar("tokenizer/stanford-corenlp-3.4.1.jar")
    with tempfile.TemporaryDirectory() as folder:
        source, result, jobs = (Path(folder, name) for name in ("source", "result", "jobs"))
        source.write_text("".join(" ".join(text.split()) + "\n" for text in captions), "utf-8")
        jobs.write_text(f"{source}\t{result}\n", "utf-8")
        program = ["-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer"]
        run_java(find_java(), [*program, "-preserveLines", "-lowerCase", "-ioFileList", jobs], 600)
        lines = result.read_text("utf-8").removesuffix("\n").split("\n")
    return [
        " ".join(w for w in line.rstrip().split(" ") if w not in PUNCTUATIONS) for line in lines
    ]


def check_tokenizer(paths: list[Path], show: int) -> None:
    for path in paths:
        captions = [caption for _, caption in read_captions(path)]
        ours = (" ".join(tokenize(caption)) for caption in captions)
        pairs = zip(ours, java_tokenize(captions), strict=True)
        different = [(mine, java) for mine, java in pairs if mine != java]
        equal = 1 - len(different) / len(captions)
        print(
            f"{path.name}: {len(captions):,} captions, {len(different)} differ, {equal:.3%} equal"
        )
        for mine, java in different[:show]:
            print(f"  ours: {mine}\n  Java: {java}")


def read_both_ways(predictions_path: Path, references_path: Path) -> tuple[dict, dict, dict, dict]:
    """By image: the prediction and the references, and then both as Java tokenizes them."""
    predictions = dict(read_captions(predictions_path))
    references = defaultdict(list)
    for key, caption in read_captions(references_path):
        if key in predictions:
            references[key].append(caption)

    lines = iter(java_tokenize([text for key in predictions for text in references[key]]))
    truth = {key: [next(lines) for _ in references[key]] for key in predictions}
    lines = iter(java_tokenize(list(predictions.values())))
    guess = {key: [next(lines)] for key in predictions}
    return predictions, references, guess, truth


def check_scores(predictions_path: Path, references_path: Path) -> None:
    predictions, references, guess, truth = read_both_ways(predictions_path, references_path)
    bleu, _ = Bleu(4).compute_score(truth, guess, verbose=0)
    theirs = {f"BLEU-{order}": value for order, value in enumerate(bleu, 1)}
    for name, scorer in (("METEOR", Meteor), ("ROUGE-L", Rouge), ("CIDEr", Cider)):
        theirs[name], _ = scorer().compute_score(truth, guess)

    print(f"{'':8}{'ours':>10}{'pycocoevalcap':>15}")
    for name, value in score(predictions, references, metrics=theirs).items():
        print(f"{name:8}{value:10.4f}{100 * theirs[name]:15.4f}")


def their_spice(truth: dict, guess: dict) -> dict[str, dict[str, float]]:
    """By category and image, the F-scores of pycocoevalcap's own `Spice`, where they are defined.

    It writes into its package, so a copy runs. With the jars in place it downloads nothing.
    """
    java = Path(shutil.which(find_suitable_java()))
    os.environ["PATH"] = f"{java.parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        skipped = shutil.ignore_patterns("cache", "tmp", "stanford-corenlp-*")
        original = find_jar("spice/spice-1.0.jar").parent
        copy = shutil.copytree(original, Path(folder, "their_spice"), ignore=skipped)
        for jar in find_corenlp():
            (copy / "lib" / jar.name).symlink_to(jar.absolute())
        sys.path.insert(0, folder)
        _, images = importlib.import_module("their_spice.spice").Spice().compute_score(truth, guess)
    by_category = defaultdict(dict)
    for key, image in zip(sorted(truth), images, strict=True):
        for category, values in image.items():
            if not np.isnan(values["f"]):
                by_category[category][key] = 100 * values["f"]
    return by_category


def check_spice(predictions_path: Path, references_path: Path, first: int | None) -> None:
    """An image's SPICE depends on no other image, so a sample shows whether the two agree."""
    predictions, references, guess, truth = read_both_ways(predictions_path, references_path)
    other_tokens = {
        key
        for key, caption in predictions.items()
        if [" ".join(tokenize(text)) for text in (caption, *references[key])]
        != guess[key] + truth[key]
    }
    chosen = sorted({*list(predictions)[:first], *other_tokens})
    theirs = their_spice({key: truth[key] for key in chosen}, {key: guess[key] for key in chosen})
    ours = score({key: predictions[key] for key in chosen}, references, metrics=["SPICE"])
    if ours.unavailable:
        sys.exit(f"SPICE {ours.unavailable['SPICE']}")

    print(f"{len(chosen)} of {len(predictions)} images, {len(other_tokens)} tokenized differently")
    print(f"{'':12}{'ours':>10}{'pycocoevalcap':>15}{'images':>8}{'unequal':>9}")
    faults = set()
    for category, expected in sorted(theirs.items()):
        found = ours.per_image[f"SPICE {category}".removesuffix(" All")]
        total = ours.spice_categories.get(category, ours["SPICE"])
        unequal = {key for key in chosen if found.get(key) != expected.get(key)}
        faults |= unequal - other_tokens
        mean = np.mean(list(expected.values()))
        print(f"{category:12}{total:10.4f}{mean:15.4f}{len(expected):8}{len(unequal):9}")
    if faults:
        sys.exit(f"The same tokens got different scores for {', '.join(sorted(faults))}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    checks = parser.add_subparsers(dest="check", required=True)
    tokenizer = checks.add_parser("tokenizer", help="count the captions that tokenize differently")
    tokenizer.add_argument("captions", nargs="+", type=Path, help=CAPTION_FILES)
    tokenizer.add_argument("--show", type=int, default=0, help="print this many differences")
    scores = checks.add_parser("scores", help="score one results file both ways")
    spice = checks.add_parser("spice", help="the same for SPICE and its categories, image by image")
    spice.add_argument(
        "--images", type=int, metavar="N", help="the first N, and all that tokenize differently"
    )
    for check in (scores, spice):
        check.add_argument("predictions", type=Path, help="results in COCO's format")
        check.add_argument("references", type=Path, help=CAPTION_FILES)
    args = parser.parse_args()
    if args.check == "tokenizer":
        check_tokenizer(args.captions, args.show)
    elif args.check == "spice":
        check_spice(args.predictions, args.references, args.images)
    else:
        check_scores(args.predictions, args.references)


if __name__ == "__main__":
    main()
