"""SPICE (Anderson et al., 2016), through pycocoevalcap's jar and the user's own CoreNLP."""

import json
import os
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from keras_caption.errors import StorageError
from keras_caption.files import cache_root, locked
from keras_caption.metrics.java import JavaFailed, find_jar, find_java, run_java
from keras_caption.metrics.metric import MetricUnavailable, Results, ScoredTokens
from keras_caption.progress import note

CORENLP_VARIABLE = "KERAS_CAPTION_CORENLP"
JAVA_VARIABLE = "KERAS_CAPTION_SPICE_JAVA"
CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
MAVEN_FOLDER = ".m2/repository/edu/stanford/nlp/stanford-corenlp/3.6.0"
CACHE_FOLDER = "spice-1.0-corenlp-3.6.0"
# Java 15 removed the JavaScript engine that SPICE formats its results with.
JAVA_VERSIONS = range(8, 15)
# Generous, because the limit only has to end a Java that is stuck.
STARTUP_SECONDS = 600.0
SECONDS_PER_CAPTION = 1.0


def spice(tokens: ScoredTokens) -> Results:
    """Compute "SPICE", and each subcategory under a name such as "SPICE Color"."""
    class_path = os.pathsep.join(map(str, [find_jar("spice/spice-1.0.jar"), *find_corenlp()]))
    java = find_suitable_java()
    items = [
        {"image_id": index, "test": " ".join(words), "refs": list(map(" ".join, references))}
        for index, (words, references) in enumerate(
            zip(tokens.candidates, tokens.references, strict=True)
        )
    ]
    captions = len(items) + sum(map(len, tokens.references))
    note(
        f"SPICE is parsing {captions:,} captions, which takes minutes for each thousand new ones. "
        "--metrics, or a recipe's scoring.metrics, can leave it out."
    )
    with tempfile.TemporaryDirectory(prefix="keras-caption-spice-") as folder:
        question, answer = Path(folder, "captions.json"), Path(folder, "scores.json")
        question.write_text(json.dumps(items), "utf-8")
        # The cache's native library is unpacked, and a crash in it leaves a log.
        options = ["-Xmx8G", f"-Djava.io.tmpdir={folder}", f"-XX:ErrorFile={folder}/crash.log"]
        program = [*options, "-cp", class_path, "edu.anu.spice.SpiceScorer", str(question)]
        command = [*program, "-out", str(answer), "-subset", "-silent"]
        timeout = STARTUP_SECONDS + SECONDS_PER_CAPTION * captions
        _run_with_cache(lambda flags: run_java(java, [*command, *flags], timeout))
        try:
            return _read_scores(answer, len(items))
        except (OSError, ValueError, LookupError, TypeError):
            raise MetricUnavailable("Java ended without a score for every image") from None


def find_corenlp() -> list[Path]:
    """Find CoreNLP's jars: where the user says, or where Maven or pycocoevalcap put them."""
    if chosen := os.environ.get(CORENLP_VARIABLE):
        folders = [Path(chosen).expanduser()]
        advice = f"set {CORENLP_VARIABLE} to a folder that holds {' and '.join(CORENLP_JARS)}"
    else:
        # Unlike `Path.home`, this does not raise for a user who has no home folder.
        maven = os.path.expanduser(f"~/{MAVEN_FOLDER}")  # noqa: PTH111
        folders = [Path(maven), find_jar("spice/spice-1.0.jar").with_name("lib")]
        advice = "the manual's evaluation page has the two commands that install them"
    for folder in folders:
        jars = [folder / name for name in CORENLP_JARS]
        if all(jar.is_file() for jar in jars):
            return jars
    raise MetricUnavailable(f"needs Java 8 or 11 and Stanford CoreNLP 3.6.0: {advice}")


def find_suitable_java() -> str:
    """Find a Java whose version can run SPICE."""
    java = os.environ.get(JAVA_VARIABLE) or find_java()
    # Java 8 calls itself 1.8.
    version = re.search(r'version "(?:1\.)?(\d+)', run_java(java, ["-version"], timeout=60))
    if version is None or int(version[1]) not in JAVA_VERSIONS:
        found = f"Java {version[1]}" if version else "of an unknown version"
        raise MetricUnavailable(
            f"needs Java 8 or 11, but {java} is {found}: set {JAVA_VARIABLE} to a suitable `java`"
        )
    return java


def _run_with_cache(run: Callable[[list[str]], object]) -> None:
    """Run SPICE with its LMDB cache of parses, or without it if the cache fails."""
    if sys.platform == "win32":  # There LMDB's file would take its full 100 GB at once.
        run([])
        return
    parses = cache_root() / CACHE_FOLDER / "parses"
    try:
        with locked(parses.parent, wait_seconds=-1):  # LMDB's own lock fails on network drives.
            parses.mkdir(exist_ok=True)
            try:
                run(["-cache", str(parses)])
            except JavaFailed:  # The cache is damaged, or its library is not for this processor.
                run([])
                shutil.rmtree(parses)  # Only now is it known that the cache was at fault.
    except (StorageError, OSError) as error:
        note(f"SPICE runs without its cache. {error}")
        run([])


def _read_scores(answer: Path, count: int) -> Results:
    by_image = {item["image_id"]: item["scores"] for item in json.loads(answer.read_bytes())}
    images = [by_image[index] for index in range(count)]
    overall = [float(scores["All"]["f"]) for scores in images]
    results: Results = {"SPICE": (statistics.fmean(overall), overall)}
    for name in sorted({name for scores in images for name in scores} - {"All"}):
        # An image has no score in a category, such as color, that its references never mention.
        values = [scores[name]["f"] for scores in images]
        defined = [value for value in values if value is not None]
        results[f"SPICE {name}"] = (statistics.fmean(defined) if defined else None, values)
    return results
