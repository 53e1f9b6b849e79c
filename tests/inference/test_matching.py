"""Match scores, against a tiny SigLIP in plain NumPy."""

import csv
import io
import json
import shutil
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.spatial.distance import cosine
from scipy.special import expit
from scipy.stats import hmean

import keras_caption as kc
from keras_caption.backbones import backbone, resolve_backbone
from keras_caption.backbones.pretrained import Weights
from keras_caption.backbones.siglip_text import TextEncoder
from keras_caption.cli import caption, evaluate
from keras_caption.errors import ConfigError, DataError, ImageError, StorageError
from keras_caption.inference import matching
from keras_caption.inference.model_file import load_model
from keras_caption.inference.options import Candidate
from keras_caption.metrics import match as formula
from keras_caption.metrics.match import MEANS
from keras_caption.progress import CaptionWarning
from tests import tiny
from tests.tiny_match import ORACLE, use_tiny_siglip

# Features are kept in float16.
CLOSE = {"abs": 1e-3}


def vector(text):
    return ORACLE.text(f"{text.lower().rstrip('.')} ." if text else "")


def expected(path, text, references=()):
    pixels = np.asarray(Image.open(path).resize((ORACLE.size,) * 2, Image.Resampling.BILINEAR))

    def fit(text):
        sides = zip((ORACLE.vector(pixels), vector(text)), ORACLE.means, strict=True)
        return np.dot(*(side / np.linalg.norm(side) - mean / 2 for side, mean in sides))

    margin = fit(text) - max(formula.EMPTY_FLOOR, *map(fit, formula.EMPTY_TEXTS))
    score = expit(formula.SLOPE * (margin - formula.MIDDLE))
    nearest = [max(0, 1 - cosine(vector(text), vector(other))) for other in references]
    return hmean([score, max(nearest)]) if references else score


@pytest.fixture(scope="module", autouse=True)
def checkpoint(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_siglip(patch, folder := tmp_path_factory.mktemp("siglip"))
        yield folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tiny.copy_of_demo(tmp_path_factory.mktemp("data"), per_split=3)


@pytest.fixture(scope="module")
def examples(data):
    return kc.load_dataset(data).split("test")


@pytest.fixture(scope="module")
def photos(examples):
    return [example.path for example in examples]


@pytest.fixture(scope="module")
def captioner(finished_run):
    return finished_run.captioner()


@pytest.fixture
def command(captioner, monkeypatch, capsys):
    for module in (caption, evaluate):
        monkeypatch.setattr(module, "captioner_from", lambda _: captioner)
    return lambda *arguments: tiny.command(capsys, *arguments)


def test_text_vectors_equal_the_numpy_network(captioner):
    texts = ["a red circle", "", "a dog above a square", "a red circle", *ORACLE.text.words[6:-1]]
    found = captioner.backend.matcher.text_vectors(texts)
    np.testing.assert_allclose(found, list(map(vector, texts)), atol=1e-4)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (" A  RED\nCafe\u0301 ", "a red café"),
        ("a <eos> red", "a < eos > red"),
        ("a \udcff b", "a <unk> b"),
    ]
    + [(f"a circle{end}", "a circle") for end in (".", " .", ". \r\n", "...")],
)
def test_text_is_tokenized_as_plain_lower_case(typed, clean, captioner):
    found = captioner.backend.matcher.text_vectors([typed])[0]
    np.testing.assert_allclose(found, vector(clean), atol=1e-4)


def test_a_long_text_is_cut_with_a_warning(captioner):
    with pytest.warns(CaptionWarning, match="first 11 tokens"):
        found = captioner.backend.matcher.text_vectors(["a red " * 100_000])[0]
    np.testing.assert_allclose(found, ORACLE.text("a red " * 10), atol=1e-4)


def test_the_packaged_means_are_those_of_unit_vectors_of_siglip2():
    means = np.load(MEANS)
    assert means.shape == (2, 768)
    assert all(0.5 < length < 1 for length in np.linalg.norm(means, axis=1))


def test_only_a_picture_that_looks_empty_loses_by_it(tmp_path, monkeypatch):
    np.save(tmp_path / "means.npy", np.zeros((2, 3)))
    monkeypatch.setattr(formula, "MEANS", tmp_path / "means.npy")
    text, empty, other = np.eye(3)
    pictures = [0.2 * text + x * empty + (0.96 - x * x) ** 0.5 * other for x in (-0.1, 0.04, 0.15)]
    margins = np.array([0.2 - formula.EMPTY_FLOOR] * 2 + [0.2 - 0.15])
    found = formula.match_scores(
        np.array(pictures), np.array([text] * 3), np.array([-other, empty])
    )
    np.testing.assert_allclose(found, expit(formula.SLOPE * (margins - formula.MIDDLE)))


def test_rows_are_read_without_the_rest_of_their_table(tmp_path):
    table = np.arange(2**20, dtype=np.float32).reshape(-1, 16)
    save_file({"table": table}, tmp_path / "weights")
    weights = Weights(tmp_path / "weights", str)
    tracemalloc.start()
    rows = weights.rows("table", [7, 0, len(table) - 1])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (rows == table[[7, 0, -1]]).all() and peak < table.nbytes / 10


def test_match_pairs_images_with_captions(photos):
    texts = ["a red circle", "a blue square", "green"]
    pairs = list(map(expected, photos, texts))
    assert np.ptp(pairs) > 0.05
    assert kc.match(photos, texts) == pytest.approx(pairs, **CLOSE)
    assert kc.match(photos[0], texts[0]) == pytest.approx(pairs[0], **CLOSE)
    of_one = [expected(photos[0], text) for text in texts]
    assert kc.match(Image.open(photos[0]), texts) == pytest.approx(of_one, **CLOSE)
    of_all = [expected(photo, "green") for photo in photos]
    assert kc.match(iter(photos), "green") == pytest.approx(of_all, **CLOSE)
    assert kc.match([], []) == []

    references = [["a red square", "blue"], ["a blue square"], ["a", "left", "yellow"]]
    referenced = list(map(expected, photos, texts, references))
    assert kc.match(photos, texts, references=references) == pytest.approx(referenced, **CLOSE)
    found = kc.match(photos[0], texts[:1] * 17, references=references[0])
    assert found == pytest.approx(referenced[:1] * 17, **CLOSE)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda photos: kc.match(photos, ["a"]), DataError, "3 images, but 1 captions"),
        (lambda photos: kc.match(photos[0], None), DataError, "list of strings"),
        (lambda photos: kc.match(photos, "a", references=["a"] * 3), DataError, "each image"),
        (lambda photos: kc.match(photos[0], "a", references=[]), DataError, "one or more"),
        (lambda photos: kc.match(photos, "a", precision="int8"), ConfigError, "precision"),
        (lambda _: kc.match("absent.png", "a"), ImageError, "absent.png"),
        (lambda _: kc.score({}, {}, metrics=["SigLIP-match"]), ConfigError, "needs the images"),
    ],
)
def test_bad_arguments_are_named(call, error, message, photos):
    with pytest.raises(error, match=message):
        call(photos)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", None, "tokenizer.json is missing"),
        ("tokenizer.json", "<html>", "Cannot read .*tokenizer.json"),
        ("model.safetensors", "other", "not the expected copy"),
    ],
)
def test_a_faulty_offline_copy_is_named(name, content, message, checkpoint, tmp_path, monkeypatch):
    file = shutil.copytree(checkpoint, tmp_path / "copy") / name
    file.write_text(content) if content else file.unlink()
    monkeypatch.setenv(matching.WEIGHTS_VARIABLE, str(file.parent))
    with pytest.raises(StorageError, match=f"{message}.*{matching.WEIGHTS_VARIABLE}"):
        matching.Matcher()


def test_a_match_is_of_the_bare_caption_and_changes_nothing_else(captioner, photos):
    plain = captioner.candidates(photos, n_best=5)
    options = {"n_best": 5, "match": True, "template": "a red {caption}"}
    error, *found = captioner.stream(["absent.png", *photos], **options)
    assert isinstance(error, ImageError)
    for photo, before, after in zip(photos, plain, found, strict=True):
        assert [(f"a red {c.caption}", c.score) for c in before] == [
            (c.caption, c.score) for c in after
        ]
        matches = [expected(photo, each.caption) for each in before]
        assert [each.match for each in after] == pytest.approx(matches, **CLOSE)
    with pytest.raises(ConfigError, match="use `candidates`"):
        captioner.caption(photos, match=True)
    with pytest.raises(ConfigError, match="one caption"):
        captioner.match(photos[0], ["a"])


def test_a_match_that_was_not_asked_for_is_none(captioner, photos):
    best = captioner.candidates(photos, rerank=True)[0][0]
    assert best.match is None and best == Candidate(best.caption, best.score)


def test_reranking_picks_the_best_match_of_five(captioner, photos, monkeypatch):
    pools = captioner.candidates(photos, n_best=5)
    ranked = [
        sorted((each.caption for each in pool), key=lambda text: -expected(photo, text))
        for photo, pool in zip(photos, pools, strict=True)
    ]
    assert captioner.caption(photos, rerank=True) == [texts[0] for texts in ranked]
    two = captioner.candidates(photos, rerank=True, n_best=2)
    assert [[each.caption for each in found] for found in two] == [texts[:2] for texts in ranked]

    changed = next(n for n, pool in enumerate(pools) if pool[0].caption != ranked[n][0])
    mapped = []
    monkeypatch.setattr(
        captioner.backend, "_attention_maps", lambda _, ids: mapped.extend(ids) or {}
    )
    attention = captioner.attention(photos[changed], rerank=True, match=True)
    assert attention.caption == " ".join(attention.tokens) == ranked[changed][0]
    assert captioner.vocabulary.decode(mapped[1:]) == attention.caption
    match = expected(photos[changed], attention.caption)
    assert [each.match for each in attention.candidates] == pytest.approx([match], **CLOSE)


def test_a_model_on_the_same_backbone_loads_and_runs_it_once(
    finished_run, checkpoint, photos, monkeypatch
):
    spec = resolve_backbone(str(checkpoint), grid=2, pooled=True)
    saved = load_model(finished_run.model_path).model_spec
    model = saved.model_copy(update={"backbone": spec, "feature_shape": spec.shape}).build()
    calls = []

    class Counted(backbone.Backbone):
        def __init__(self, *arguments):
            calls.append("load")
            super().__init__(*arguments)

        def features(self, batch):
            calls.append(len(batch))
            return super().features(batch)

    monkeypatch.setattr(backbone, "Backbone", Counted)
    found = kc.Captioner(model).candidates(photos, match=True, max_length=3)
    assert calls == ["load", len(photos)]
    matches = [expected(photo, best.caption) for photo, (best,) in zip(photos, found, strict=True)]
    assert [best.match for (best,) in found] == pytest.approx(matches, **CLOSE)


@pytest.mark.parametrize(
    ("form", "read"),
    [
        ("text", lambda text: text.rstrip().split("\t")[1:]),
        ("jsonl", lambda text: [json.loads(text)[key] for key in ("caption", "match")]),
        ("coco", lambda text: [json.loads(text)[0][key] for key in ("caption", "match")]),
        (
            "csv",
            lambda text: map(next(csv.DictReader(io.StringIO(text))).get, ("caption", "match")),
        ),
    ],
)
def test_each_format_holds_the_match(form, read, command, photos):
    text, match = read(command("caption", photos[0], "--match", "--rerank", "--format", form)[1])
    assert float(match) == pytest.approx(expected(photos[0], text), **CLOSE)
    assert "match" not in command("caption", photos[0], "--rerank", "--format", form)[1].replace(
        str(photos[0]), ""
    )


def test_evaluate_scores_a_model_and_its_predictions_alike(command, data, examples, tmp_path):
    out = tmp_path / "said.json"
    flags = "evaluate", "--data", data, "--json", "--metrics", *formula.MATCH_METRICS, "ROUGE-L"
    scores = json.loads(command(*flags, "--model", "own", "--out", out)[1])["scores"]
    said = list(zip(examples, (row["caption"] for row in json.loads(out.read_text())), strict=True))
    plain = np.mean([expected(example.path, text) for example, text in said])
    referenced = np.mean([expected(e.path, text, e.captions) for e, text in said])
    assert list(scores) == ["ROUGE-L", "SigLIP-match", "RefSigLIP-match"]
    assert [scores[name] / 100 for name in list(scores)[1:]] == pytest.approx(
        [plain, referenced], **CLOSE
    )
    assert json.loads(command(*flags, "--predictions", out)[1])["scores"] == pytest.approx(scores)


def test_evaluate_needs_no_references_and_names_unreadable_pictures(command, photos, tmp_path):
    shutil.copy(photos[0], tmp_path / "1.png")
    (tmp_path / "2.png").write_text("no image")
    images = [{"id": number, "file_name": f"{number}.png"} for number in (1, 2)]
    (tmp_path / "info.json").write_text(json.dumps({"images": images}))
    (tmp_path / "said.json").write_text(json.dumps({1: "<start> a circle <end>", 2: "a square"}))
    files = "--data", tmp_path / "info.json", "--predictions", tmp_path / "said.json"
    status, output, errors = command(
        "evaluate", *files, "--json", "--metrics", *formula.MATCH_METRICS
    )
    summary, score = json.loads(output), 100 * expected(photos[0], "a circle")
    assert summary["scores"] == {
        "SigLIP-match": pytest.approx(score, abs=0.5),
        "RefSigLIP-match": None,
    }
    assert status == 1 and "2.png" in errors and "leave out 1" in summary["warnings"][-1]


def test_a_reranked_model_is_scored_but_never_by_its_match(
    command, captioner, data, photos, tmp_path
):
    flags = "evaluate", "--data", data, "--model", "own", "--rerank", "--metrics"
    _, output, _ = command(*flags, "CIDEr", "--out", tmp_path / "said.json")
    said = [row["caption"] for row in json.loads((tmp_path / "said.json").read_text())]
    assert said == captioner.caption(photos, rerank=True) and "best match of 5" in output
    for name in formula.MATCH_METRICS:
        status, _, errors = command(*flags, name)
        assert status == 2 and f"{name} cannot judge" in errors


def test_repeated_images_and_texts_are_encoded_once(photos):
    pixels, texts = np.asarray(Image.open(photos[2])), ["a red circle", "a dog"]
    images, captions = [photos[0], str(photos[1]), pixels] * 12, texts * 18
    kc.match(photos[0], "a square")  # The model encodes texts of its own as it loads.

    def spy(owner, name):
        return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))

    with spy(backbone.Backbone, "features") as seen, spy(TextEncoder, "vectors") as read:
        scores = kc.match(images, captions, references=[["a dog", "a square"]] * 36)
    assert [sum(len(c.args[1]) for c in each.call_args_list) for each in (seen, read)] == [3, 3]
    pairs = zip(photos * 2, texts * 3, strict=True)
    right = [expected(photo, text, ["a dog", "a square"]) for photo, text in pairs]
    assert scores == pytest.approx(right * 6, **CLOSE)
