import gzip

import numpy as np
import pytest

import keras_caption as kc
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments.word_vectors import read_word_vectors
from keras_caption.progress import CaptionWarning
from keras_caption.text import Vocabulary
from tests import tiny

WORDS = Vocabulary(["dog", "at", "paris", "été", "unseen"])
CLEAN = """Dog 9 9 9
at name@domain.com 8 8 8
at\u00a0home 8 8 8
. . . 7 7 7
dog 0.5 -1 2e-1
at 1 2 3
Paris 4 5 6
PARIS 9 9 9
été 7 8 9
dog 9 9 9
"""
EXPECTED = {4: [0.5, -1, 0.2], 5: [1, 2, 3], 6: [4, 5, 6], 7: [7, 8, 9]}
SAVED_AS = {
    "glove": CLEAN.encode(),
    "word2vec": ("10 3\n" + CLEAN.replace("\n", " \n")).encode(),
    "windows": ("10 3\n" + CLEAN).replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(" ", "\t").rstrip().encode(),
    "blank lines": CLEAN.replace("\n", "\n\n").encode(),
    "a cut character": CLEAN.encode() + b"\xc3 1 1 1\n",
    "many blocks": b"other 1 1 1\n" * 9999 + CLEAN.encode(),
}


def read(tmp_path, content, width=3):
    (tmp_path / "vectors").write_bytes(content)
    return read_word_vectors(tmp_path / "vectors", WORDS, width)


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_usual_form_gives_the_same_vectors(form, tmp_path):
    expected = {index: np.float32(vector) for index, vector in EXPECTED.items()}
    np.testing.assert_equal(read(tmp_path, SAVED_AS[form]), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no word vectors"),
        (b"2 3\n", "holds no word vectors"),
        (b"1 3\ndog " + np.float32([1, 2, 3]).tobytes(), "line 2 .*binary word2vec"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"cat 1 2 3\ndog 1 2", "line 2: 'dog' is not followed by 3"),
        (b"cat 1 2 3\ndog 0.1 0.2 0.3 0.4", "line 2: 'dog'"),
        (b"cat 1 2 3\ndog 1 nan 3", "line 2: 'dog'"),
        (b"x" * 2**21, "over 1 MiB"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        (b"dog 1 2 3\ncat 1 2", "cut short: its last line, 2,"),
        (b"dog 1 2 3\ncat 1 2 -", "cut short: its last line, 2,"),
        (b"dog 1 2 3\nca", "cut short"),
        (b"3 3\ndog 1 2 3\ncat 1 2 3\n", "cut short: it has 2 of the 3"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


def test_another_width_names_both_and_the_setting(tmp_path):
    with pytest.raises(ConfigError, match=r"3 numbers.*have 2.*architecture.embedding_width"):
        read(tmp_path, CLEAN.encode(), width=2)


@pytest.fixture
def red(tmp_path):
    vector = np.linspace(-1, 1, 16, dtype="float32")
    (tmp_path / "red.txt").write_text(" ".join(["red", *map(str, vector)]))
    return vector, {"text.embeddings": tmp_path / "red.txt"}


@pytest.mark.parametrize(
    ("name", "sizes", "scale"),
    [("merge-lstm", {"architecture.embedding_width": 16}, 1), ("lstnet", tiny.SHALLOW_LSTNET, 4)],
)
def test_a_model_reads_the_files_vector_and_other_words_stay_fresh(name, sizes, scale, red):
    vector, settings = red
    experiment = tiny.experiment(None, sizes | settings, name)
    with pytest.warns(CaptionWarning, match=r"vectors for 1 of the \d+ words"):
        table = experiment.create_model().embedding.get_weights()[0]
    expected = tiny.experiment(None, sizes, name).create_model().embedding.get_weights()[0]
    expected[experiment.vocabulary.encode(["red"])] = vector / scale
    np.testing.assert_allclose(table, expected)


def test_a_run_starts_from_the_vectors_and_its_model_needs_no_file(red, tmp_path):
    vector, settings = red
    still = tiny.QUICK | {"cross_entropy.learning_rate": 1e-9}
    run = tiny.experiment(tmp_path / "run", still | settings).run()
    settings["text.embeddings"].unlink()
    captioner = kc.Captioner.load(run.path)
    [index] = captioner.vocabulary.encode(["red"])
    table = captioner.backend.model.members[0].embedding.get_weights()[0]
    np.testing.assert_allclose(table[index], vector, atol=1e-6)
    assert run.metrics["embeddings"] == {"words": len(captioner.vocabulary.words), "found": 1}


def test_vectors_that_would_do_nothing_are_refused(red, tmp_path, finished_run):
    with pytest.raises(ConfigError, match="init_from brings its own"):
        tiny.experiment(None, red[1], init_from=finished_run.path)
    red[1]["text.embeddings"].write_text("rouge" + " 1" * 16)
    with pytest.raises(DataError, match="none of the captions' words"):
        tiny.experiment(tmp_path / "run", red[1]).run()
    assert not (tmp_path / "run").exists()
