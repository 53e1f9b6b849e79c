"""METEOR 1.5 (Denkowski and Lavie, 2014), through the jar that COCO's evaluation uses."""

import re
import tempfile
from pathlib import Path

from keras_caption.metrics.java import find_jar, find_java, run_java
from keras_caption.metrics.metric import MetricUnavailable, Results, ScoredTokens

# Generous, because the limit only has to end a Java that is stuck.
STARTUP_SECONDS = 180.0
SECONDS_PER_IMAGE = 0.1


def meteor(tokens: ScoredTokens) -> Results:
    """Compute METEOR through files: the jar's interactive protocol splits at `|||`."""
    candidates, references = tokens.candidates, tokens.references
    jar, java = find_jar("meteor/meteor-1.5.jar"), find_java()
    # The files need equally many references for every image. Only an image's best reference
    # counts, so repeating one changes nothing.
    width = max(map(len, references))
    padded = [refs[min(slot, len(refs) - 1)] for refs in references for slot in range(width)]
    with tempfile.TemporaryDirectory(prefix="keras-caption-meteor-") as folder:
        files = [Path(folder, "candidates.txt"), Path(folder, "references.txt")]
        for file, sentences in zip(files, (candidates, padded), strict=True):
            file.write_text("".join(" ".join(words) + "\n" for words in sentences), "utf-8")
        output = run_java(
            java,
            ["-Xmx2G", "-jar", jar, *files, "-l", "en", "-norm", "-r", str(width)],
            timeout=STARTUP_SECONDS + SECONDS_PER_IMAGE * len(candidates),
        )
    number = r"\s+(\d+\.\d+(?:E-\d+)?)$"
    per_image = re.findall(rf"^Segment \d+ score:{number}", output, re.MULTILINE)
    final = re.search(rf"^Final score:{number}", output, re.MULTILINE)
    if final is None or len(per_image) != len(candidates):
        raise MetricUnavailable("Java ended without a score for every image")
    return {"METEOR": (float(final[1]), map(float, per_image))}
