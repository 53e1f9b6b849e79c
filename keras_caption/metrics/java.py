"""Run the Java programs that pycocoevalcap ships, so that none can hang or end a run.

We use its jars but not its Python wrappers, which wait for ever on a stuck Java, write into
site-packages and download without asking.
"""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from keras_caption.metrics.metric import MetricUnavailable


class JavaFailed(MetricUnavailable):
    """The program started, and stopped by itself with an error."""


def find_jar(relative_path: str) -> Path:
    """Return a file of pycocoevalcap, found without importing it."""
    spec = importlib.util.find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (jar := Path(folder, relative_path)).is_file():
            return jar
    raise MetricUnavailable("pycocoevalcap is not installed: pip install pycocoevalcap")


def find_java() -> str:
    """Return the `java` on PATH, or else the one under JAVA_HOME."""
    home = os.environ.get("JAVA_HOME")
    if not (java := shutil.which("java") or (home and shutil.which("java", path=f"{home}/bin"))):
        raise MetricUnavailable("Java was not found: install a Java runtime and put it on PATH")
    return java


def run_java(java: str, arguments: Sequence[str | Path], timeout: float) -> str:
    """Run Java, and return what it prints on either stream."""
    # Whatever the locale, files are UTF-8 and numbers have a decimal point.
    portable = ["-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
    try:
        finished = subprocess.run(
            [java, *portable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise MetricUnavailable(f"Java gave no answer in {timeout:.0f} seconds") from None
    except OSError as error:
        raise MetricUnavailable(f"Java could not start: {error.strerror or error}") from None
    if finished.returncode != 0:
        # The frames of a stack trace are indented, and say less than the line above them.
        lines = re.findall(r"^\S.*", finished.stdout, re.MULTILINE)
        cause = f": {lines[-1][:200]}" if lines else ""
        raise JavaFailed(f"Java stopped with status {finished.returncode}{cause}")
    return finished.stdout
