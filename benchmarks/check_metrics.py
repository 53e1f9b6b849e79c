"""Measure our tokenizer and scores against pycocoevalcap, on your own files. Needs Java.

python benchmarks/check_metrics.py tokenizer Flickr8k.token.txt captions_val2014.json
python benchmarks/check_metrics.py scores results.json Flickr8k.token.txt
"""

import argparse
import json
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from keras_caption.metrics import score
from keras_caption.metrics.java import find_jar, find_java, run_java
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


def check_scores(predictions_path: Path, references_path: Path) -> None:
    predictions = dict(read_captions(predictions_path))
    references = defaultdict(list)
    for key, caption in read_captions(references_path):
        if key in predictions:
            references[key].append(caption)

    lines = iter(java_tokenize([text for key in predictions for text in references[key]]))
    truth = {key: [next(lines) for _ in references[key]] for key in predictions}
    lines = iter(java_tokenize(list(predictions.values())))
    guess = {key: [next(lines)] for key in predictions}
    bleu, _ = Bleu(4).compute_score(truth, guess, verbose=0)
    theirs = {f"BLEU-{order}": value for order, value in enumerate(bleu, 1)}
    for name, scorer in (("METEOR", Meteor), ("ROUGE-L", Rouge), ("CIDEr", Cider)):
        theirs[name], _ = scorer().compute_score(truth, guess)

    print(f"{'':8}{'ours':>10}{'pycocoevalcap':>15}")
    for name, value in score(predictions, references, metrics=theirs).items():
        print(f"{name:8}{value:10.4f}{100 * theirs[name]:15.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    checks = parser.add_subparsers(dest="check", required=True)
    tokenizer = checks.add_parser("tokenizer", help="count the captions that tokenize differently")
    tokenizer.add_argument("captions", nargs="+", type=Path, help=CAPTION_FILES)
    tokenizer.add_argument("--show", type=int, default=0, help="print this many differences")
    scores = checks.add_parser("scores", help="score one results file both ways")
    scores.add_argument("predictions", type=Path, help="results in COCO's format")
    scores.add_argument("references", type=Path, help=CAPTION_FILES)
    args = parser.parse_args()
    if args.check == "tokenizer":
        check_tokenizer(args.captions, args.show)
    else:
        check_scores(args.predictions, args.references)


if __name__ == "__main__":
    main()
