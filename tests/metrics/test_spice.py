import os
from pathlib import Path

import pytest

from keras_caption.metrics import score, spice
from keras_caption.metrics.metric import MetricUnavailable

# Read now, because a fixture hides CoreNLP from all tests.
USERS_CORENLP = os.environ.get(spice.CORENLP_VARIABLE, "")
PREDICTIONS = {
    "dog": "Two small brown dogs run\non the grass.",
    "sign": "a red sign ||| outside a café",
    "nothing": "",
    "cat": "a cat sleeps",
}
REFERENCES = {
    "dog": ["Two brown dogs run on\rthe grass.", "A small puppy and a big white dog.", "Grass."],
    "sign": ["A red sign outside a café."],
    "nothing": ["A bird.", "..."],
    "cat": ["A kitten on a bed.", "A cat sleeps."],
}
FAKE_SPICE = """
    import json, pathlib
    if "-version" in sys.argv:
        print('openjdk version "{version}"', file=sys.stderr)
        sys.exit()
    after = dict(zip(sys.argv, sys.argv[1:]))
    assert "stanford-corenlp-3.6.0-models.jar" in after["-cp"]
    if "-cache" in after:
        with pathlib.Path(after["-cache"], "data.mdb").open("a+") as cache:
            cache.seek(0)
            assert "damaged" not in cache.read()
            cache.write("parse ")
    assert not {fails}
    items = json.load(open(after["edu.anu.spice.SpiceScorer"]))
    answer = [
        dict(image_id=item["image_id"], scores=dict(
            All=dict(f=len(item["test"].split()) / 10),
            Color=dict(f=0.5 if "grass" in item["refs"] else None),
            Size=dict(f=None),
        ))
        for item in reversed(items)
    ]
    json.dump(answer[{skipped}:], open(after["-out"], "w"))
"""


def fake_spice(version="11.0.21", skipped=0, fails=False):
    return FAKE_SPICE.format(version=version, skipped=skipped, fails=fails)


def spice_scores():
    return score(PREDICTIONS, REFERENCES, metrics=["SPICE"])


def put_jars(folder):
    folder.mkdir(parents=True)
    for name in spice.CORENLP_JARS:
        (folder / name).touch()
    return folder


@pytest.fixture
def corenlp(tmp_path, monkeypatch):
    monkeypatch.setenv(spice.CORENLP_VARIABLE, str(put_jars(tmp_path / "corenlp")))
    return tmp_path / "corenlp"


@pytest.fixture(autouse=True)
def parses(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / spice.CACHE_FOLDER / "parses" / "data.mdb"


@pytest.mark.slow
def test_real_spice_equals_pycocoevalcap_whatever_the_cache_holds(parses, monkeypatch, tmp_path):
    monkeypatch.setenv(spice.CORENLP_VARIABLE, USERS_CORENLP)
    try:
        spice.find_corenlp(), spice.find_suitable_java()
    except MetricUnavailable as reason:
        pytest.skip(f"SPICE {reason}")
    monkeypatch.chdir(tmp_path)
    cold = spice_scores()
    # From pycocoevalcap 1.2's Spice on the same tokens.
    images = {"dog": 66.6666667, "sign": 60, "nothing": 0, "cat": 57.1428571}
    categories = {"Attribute": 72.2222222, "Cardinality": 100, "Color": 83.3333333}
    categories |= {"Object": 52.5, "Relation": 33.3333333, "Size": 0}
    assert cold.per_image["SPICE"] == pytest.approx(images, abs=1e-6)
    assert cold.spice_categories == pytest.approx(categories, abs=1e-6)
    assert spice_scores().per_image == cold.per_image
    if parses.exists():  # Not on Windows or Arm.
        parses.write_bytes(parses.read_bytes()[:8192])
        assert spice_scores().per_image == cold.per_image
        assert not parses.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_other_tests_never_find_corenlp(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    put_jars(tmp_path / spice.MAVEN_FOLDER)
    assert "needs Java 8 or 11 and Stanford CoreNLP" in spice_scores().unavailable["SPICE"]


def test_mavens_jars_are_found_with_no_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv(spice.CORENLP_VARIABLE, raising=False)
    monkeypatch.setattr(spice, "find_jar", lambda name: tmp_path / "pycocoevalcap" / name)
    assert "commands that install them" in spice_scores().unavailable["SPICE"]
    for name in (
        "pycocoevalcap/spice/lib",
        ".m2/repository/edu/stanford/nlp/stanford-corenlp/3.6.0",
    ):
        folder = put_jars(tmp_path / name)
        assert {jar.parent for jar in spice.find_corenlp()} == {folder}


@pytest.mark.parametrize("version", ["1.8.0_392", "11.0.21"])
def test_scores_stay_with_their_images(install_java, corenlp, version):
    install_java(fake_spice(version))
    scores = spice_scores()
    assert scores.per_image["SPICE"] == pytest.approx(
        {"dog": 80, "sign": 90, "nothing": 0, "cat": 30}
    )
    assert scores["SPICE"] == pytest.approx(50)
    assert scores.spice_categories == {"Color": 50, "Size": None}
    assert scores.per_image["SPICE Color"] == {"dog": 50}


def test_the_cache_is_kept_unless_it_is_what_fails(install_java, corenlp, parses):
    install_java(fake_spice())
    assert spice_scores() == spice_scores()
    install_java(fake_spice(fails=True))
    assert "status 1" in spice_scores().unavailable["SPICE"]
    assert parses.read_text() == "parse " * 3
    install_java(fake_spice())
    parses.write_text("damaged")
    assert spice_scores()["SPICE"] == pytest.approx(50)
    assert not parses.exists()


def test_a_cache_that_cannot_be_written_costs_no_score(install_java, corenlp):
    install_java(fake_spice())
    Path(os.environ["KERAS_CAPTION_CACHE"]).write_text("a file")
    assert spice_scores()["SPICE"] == pytest.approx(50)


def test_a_named_folder_must_hold_both_jars(corenlp):
    (corenlp / spice.CORENLP_JARS[1]).unlink()
    assert "CoreNLP 3.6.0: set KERAS_CAPTION_CORENLP" in spice_scores().unavailable["SPICE"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"version": "17.0.9"}, "is Java 17"), ({"skipped": 1}, "without a score for every image")],
)
def test_the_wrong_java(install_java, corenlp, fault, reason):
    install_java(fake_spice(**fault))
    scores = spice_scores()
    assert scores["SPICE"] is None and reason in scores.unavailable["SPICE"]


def test_it_takes_a_java_of_its_own(corenlp, monkeypatch):
    monkeypatch.setenv(spice.JAVA_VARIABLE, str(corenlp / "missing-java"))
    assert "could not start" in spice_scores().unavailable["SPICE"]
