import shutil
import sys

import pytest

from keras_caption.metrics import meteor, score

PREDICTIONS = {
    "dog": "A dog is running\non the lawn.",
    "sign": "a sign ||| with\u2028words at a café",
    "nothing": "",
    "cat": "a cat sleeps",
}
REFERENCES = {
    "dog": ["A puppy sits.", "A dog runs on\rthe grass.", "Grass."],
    "sign": ["A café ||| sign\fwith letters."],
    "nothing": ["A bird.", "..."],
    "cat": ["A kitten on a bed.", "A cat sleeps."],
}


def reason_for(metric):
    scores = score(PREDICTIONS, REFERENCES, metrics=[metric, "BLEU-1"])
    assert scores[metric] is None
    assert metric not in scores.per_image
    assert scores["BLEU-1"] > 0
    return scores.unavailable[metric]


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("java") is None, reason="needs Java")
def test_meteor_equals_pycocoevalcap_despite_separators_and_uneven_references():
    scores = score(PREDICTIONS, REFERENCES, metrics=["METEOR"])
    # From pycocoevalcap 1.2's Meteor on the same tokens. A second Java would double the wait.
    assert scores["METEOR"] == pytest.approx(37.1409214, abs=1e-6)
    assert scores.per_image["METEOR"] == pytest.approx(
        {"dog": 32.1288147, "sign": 38.8179695, "nothing": 0.0, "cat": 100.0}, abs=1e-6
    )


def test_no_java(install_java):
    assert "Java was not found" in reason_for("METEOR")


def test_no_pycocoevalcap(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    assert "pip install pycocoevalcap" in reason_for("METEOR")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (r"sys.exit('OutOfMemoryError\n\tat Meteor.main')", "status 1: OutOfMemoryError"),
        ("import os; os.kill(os.getpid(), 9)", "status -9"),
        ("print('Segment 1 score: 0.5'); print('Final score: 0.5')", "without a score for every"),
        (r"sys.stdout.buffer.write(b'\xff')", "without a score for every"),
    ],
)
def test_java_that_fails(install_java, script, reason):
    install_java(script)
    assert reason in reason_for("METEOR")


def test_java_that_hangs(install_java, monkeypatch):
    install_java("import time; time.sleep(60)")
    monkeypatch.setattr(meteor, "STARTUP_SECONDS", 0)
    assert "no answer" in reason_for("METEOR")


def test_java_home_serves_when_path_has_no_java(install_java, monkeypatch):
    java = install_java("sys.exit(7)")
    monkeypatch.setenv("PATH", str(java.parent / "elsewhere"))
    monkeypatch.setenv("JAVA_HOME", str(java.parent.parent))
    assert "status 7" in reason_for("METEOR")
