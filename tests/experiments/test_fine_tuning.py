import shutil
import zipfile
from unittest import mock

import numpy as np
import pytest

import keras_caption as kc
from keras_caption.comparison.study import study_of_models
from keras_caption.comparison.sweep import resolve_variants
from keras_caption.errors import ConfigError
from keras_caption.experiments import fine_tuning
from keras_caption.experiments.embedding_init import EmbeddingInit, with_capitals, with_translations
from keras_caption.features.extraction import extract_features
from keras_caption.inference.model_file import load_model
from keras_caption.recipes.yaml_files import dump_yaml, read_yaml
from keras_caption.text import END, SPECIAL_COUNT, UNKNOWN, Vocabulary
from keras_caption.training.batches import Corpus
from keras_caption.training.history import kept_epochs
from keras_caption.training.validation import Validator
from tests import tiny
from tests.experiments.test_resuming import interrupted

pytestmark = pytest.mark.filterwarnings("ignore::keras_caption.progress.CaptionWarning")

# What makes the tiny model quick. The schedule's length, the form and the choice stay open.
FAST = {
    key: tiny.SETTINGS[key]
    for key in ("cross_entropy.learning_rate", "scoring.metrics", "runtime.xla")
} | {"runtime.precision": "float32"}
WORDINGS = {
    "plain": lambda example: [example.captions[0].lower().rstrip(" .")],
    "house": lambda example: ["Photo: Circle, outdoors."],
    "arabic": lambda example: ["كلب يجري على العشب"],
    "french": lambda example: ["un cercle rouge à côté du carré"],
    "chinese": lambda example: ["一只狗在跑"],
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("wordings")
    return {name: tiny.copy_of_demo(root / name, WORDINGS[name]).parent for name in WORDINGS}


@pytest.fixture(scope="module")
def tuning(finished_run, folders):
    def experiment(wording="house", settings=None, **arguments):
        arguments = {"data": folders[wording], "init_from": finished_run.path} | arguments
        return kc.Experiment(settings=FAST | (settings or {}), **arguments)

    return experiment


@pytest.fixture(scope="module")
def house_run(tuning, tmp_path_factory):
    return tuning(out=tmp_path_factory.mktemp("house"), settings={"cross_entropy.epochs": 12}).run()


@pytest.mark.parametrize(
    ("wording", "as_written", "vocabulary"),
    [
        ("plain", False, None),
        ("house", True, None),
        ("arabic", False, "fresh"),
        ("french", False, "fresh"),
        ("chinese", False, "fresh"),
    ],
)
def test_the_captions_choose_the_form_and_the_vocabulary(tuning, wording, as_written, vocabulary):
    recipe = tuning(wording).recipe
    assert (recipe.text.as_written, recipe.text.vocabulary) == (as_written, vocabulary)
    assert (recipe.select_by, recipe.scst.epochs) == ("loss", 0)


def test_more_pictures_get_fewer_epochs_and_at_last_the_default_recipe(tuning, monkeypatch):
    def recipe(pictures):
        return tuning(
            data="demo", settings={"data.limit": pictures, "text.as_written": False}
        ).recipe

    few, more = recipe(50), recipe(400)
    assert 8 > few.cross_entropy.epochs / more.cross_entropy.epochs > 1
    assert (few.select_by, more.select_by) == ("loss", "cider")
    monkeypatch.setattr(fine_tuning, "SMALL_DATA", 399)
    default = kc.Experiment("own", settings=FAST).recipe
    assert (recipe(400).cross_entropy, recipe(400).scst) == (default.cross_entropy, default.scst)


def test_what_the_user_sets_is_obeyed(tuning, tmp_path):
    (tmp_path / "mine.yaml").write_text("cross_entropy: {epochs: 2}\ntext: {as_written: false}")
    settings = {"select_by": "cider", "text.vocabulary": "extend", "runtime.accumulation": 5}
    recipe = tuning("arabic", settings, config=tmp_path / "mine.yaml").recipe
    assert (recipe.cross_entropy.epochs, recipe.cross_entropy.learning_rate) == (2, 0.03)
    assert (recipe.select_by, recipe.text.vocabulary) == ("cider", "extend")
    assert recipe.cross_entropy.batch_size % 5 == 0
    assert not tuning(config=tmp_path / "mine.yaml").recipe.text.as_written
    with_scst = tuning(settings={"scst.count": 2}).recipe
    assert (with_scst.scst.epochs > 0, with_scst.select_by) == (True, "cider")
    assert kc.Experiment(recipe).recipe == recipe


def test_scst_alone_keeps_its_recipe_and_the_saved_models_form(tuning, house_run):
    recipe = tuning(settings={"cross_entropy.epochs": 0}).recipe
    assert (recipe.scst.epochs, recipe.select_by, recipe.text.as_written) == (4, "cider", False)
    assert tuning(
        "plain", {"cross_entropy.epochs": 0}, init_from=house_run.path
    ).recipe.text.as_written


def test_a_vocabulary_that_cannot_be_had_is_refused(tuning, tmp_path):
    with pytest.raises(ConfigError, match="tokenizes captions differently"):
        tuning("chinese", {"text.vocabulary": "extend"}, out=tmp_path).run()
    with pytest.raises(ConfigError, match="needs a saved model"):
        kc.Experiment(settings={"text.vocabulary": "extend"})
    with pytest.raises(ConfigError, match="cannot learn a fresh vocabulary"):
        tuning(settings={"text.vocabulary": "fresh", "cross_entropy.epochs": 0})


def test_a_study_fine_tunes_as_train_does(tuning):
    recipe = tuning().recipe
    changes = FAST | {"data": recipe.data.source, "init_from": recipe.init_from}
    study = study_of_models(["own", "lstnet"])
    study = study.model_copy(update={"variants": {"own": {}, "other": {"seed": 1}}})
    assert resolve_variants(study, changes)["own"] == recipe


def inherited(experiment, parent_path):
    parent = load_model(parent_path)
    return parent.model_spec.vocabulary, parent, experiment.vocabulary, experiment.create_model()


def test_capitals_and_styles_start_from_what_the_model_knows(tuning, finished_run):
    settings = {"data.style": "shop", "sources": [{"source": "demo", "style": "other", "limit": 2}]}
    old, parent, new, child = inherited(tuning(settings=settings), finished_run.model_path)
    before, after = parent.embedding.get_weights()[0], child.embedding.get_weights()[0]
    np.testing.assert_equal(after[: len(old)], before)
    marks = after[new.encode(["Circle", "A"])] - before[old.encode(["circle", "a"])]
    np.testing.assert_allclose(*marks, atol=1e-6)
    assert 0 < np.linalg.norm(marks[0]) < np.linalg.norm(before[old.encode(["circle"])])
    np.testing.assert_equal(after[new.start_of("other")], before[old.start_of(None)])
    assert len(np.unique(after[new.encode(new.tokenize("Photo: Circle, outdoors."))], axis=0)) == 6


def test_many_capitals_give_every_common_word_one():
    parent = Vocabulary([*"abcdefghijkl", "giraffe", "42"])
    few, many = (parent.written().extended([letters]) for letters in ("AB", "ABCDEFGHIJ"))
    assert with_capitals(few, parent) == few
    assert with_capitals(many, parent).words == (*many.words, "Giraffe", "K", "L")


def test_a_fresh_word_starts_as_what_the_saved_model_says_of_its_pictures():
    said = ["a dog", "a cat", "a dog runs", "a cat runs"]
    written = [["собака"], ["кошка"], ["бежит", "собака"], ["бежит", "кошка"]]
    old, new = Vocabulary.build(map(str.split, said)), Vocabulary.build(written)
    parent = mock.Mock(vocabulary=old, model_specs=[mock.Mock()])
    parent.search.return_value = [[mock.Mock(caption=caption)] for caption in said]
    corpus = Corpus([None] * 4, [[words] for words in written], new, 5)
    embedding_init = with_translations(
        EmbeddingInit.plain(len(old), len(new), 4), parent, corpus, mock.Mock()
    )
    rows = embedding_init.rows(np.eye(len(old)), np.zeros((len(new), len(old))))
    assert old.tokens(rows[new.encode(["собака", "кошка", "бежит"])].argmax(1)) == [
        "dog",
        "cat",
        "runs",
    ]
    np.testing.assert_equal(rows[:4], np.eye(len(old))[:4])


@pytest.mark.parametrize("wording", ["arabic", "chinese"])
def test_another_script_keeps_the_encoder_and_none_of_the_words(tuning, finished_run, wording):
    _, parent, new, child = inherited(tuning(wording), finished_run.model_path)
    assert set(new.words) == set(new.tokenize(WORDINGS[wording](None)[0]))
    np.testing.assert_equal(child.image.get_weights(), parent.image.get_weights())
    before, after = parent.classifier.bias.numpy(), child.classifier.bias.numpy()
    assert after[END] == before[END] != 0
    assert not after[SPECIAL_COUNT:].any()


def test_a_house_style_is_learned_and_shown_beside_the_start(house_run, finished_run, capsys):
    details, metrics = house_run.details, house_run.metrics
    assert {image["caption"] for image in details["test"]} == {"Photo: Circle, outdoors."}
    started = finished_run.captioner().caption([image["path"] for image in details["test"]])
    assert [image["caption"] for image in details["before"]] == started
    assert metrics["before"]["scores"]["BLEU-4"] < 1
    assert [row["epoch"] for row in house_run.history] == list(range(13))
    page = house_run.report_path.read_text("utf-8")
    assert all(text in page for text in ("test, before", "test, after", "Validation loss chose"))
    assert f'<p class="earlier" dir="auto">{started[0]}</p>' in page
    _, shown, _ = tiny.command(capsys, "train", "--out", house_run.path, "--resume")
    assert "Before fine-tuning" in shown and f"before:    {started[0]}" in shown


@pytest.mark.parametrize(
    ("select_by", "losses", "kept"),
    [
        ("loss", [3, 2, 2.05, 2.2], 2),
        pytest.param("loss", [1, 2, 3, 4], 0, marks=pytest.mark.slow),
        pytest.param("cider", [4, 3, 2, 1], 0, marks=pytest.mark.slow),
    ],
)
def test_the_epoch_that_is_kept(tuning, tmp_path, monkeypatch, select_by, losses, kept):
    ciders = [90, 50, 40, 30]
    rows = iter({"val_loss": x, "val_cider": y} for x, y in zip(losses, ciders, strict=True))
    monkeypatch.setattr(Validator, "__call__", lambda _: next(rows))
    run = tuning("plain", {"select_by": select_by, "cross_entropy.epochs": 3}, out=tmp_path).run()
    assert run.metrics["best"]["epoch"] == kept


def test_an_arabic_fine_tuning_speaks_arabic(tuning, tmp_path):
    run = tuning("arabic", {"cross_entropy.epochs": 12}, out=tmp_path).run()
    assert {image["caption"] for image in run.details["test"]} == {"كلب يجري على العشب"}


def test_the_loss_that_selects_leaves_out_unknown_words(tuning, finished_run, tmp_path):
    def reword(example):
        return ["a zebra circle" if example.split == "val" else "a red circle"]

    data = tiny.copy_of_demo(tmp_path / "data", reword, per_split=2)
    run = tuning(data=data, settings={"cross_entropy.epochs": 1}, out=tmp_path / "run").run()
    captioner, val = finished_run.captioner(), kc.load_dataset(data).split("val")
    store, _ = extract_features(val, *captioner.backend.backbone_specs())
    targets = [*captioner.vocabulary.encode(["a", "zebra", "circle"]), END]
    model = load_model(finished_run.model_path)
    inputs = np.tile([1, *targets[:-1]], (2, 1, 1))
    logits = np.asarray(model((store.read(val).astype("float32"), inputs)))[:, 0]
    losses = np.log(np.exp(logits).sum(-1)) - logits[:, range(4), targets]
    assert targets[1] == UNKNOWN
    assert run.history[0]["val_loss"] == pytest.approx(losses[:, [0, 2, 3]].mean(), rel=1e-4)


def test_a_refit_learns_the_held_out_pictures_and_changes_nothing_else(tuning, tmp_path, capsys):
    def reword(example):
        return ["a circle" if example.split == "train" else "a held circle"]

    data = tiny.copy_of_demo(tmp_path / "data", reword)
    settings = {"cross_entropy.epochs": 10, "select_by": "cider"}
    run = tuning(data=data, settings=settings, out=tmp_path / "run").run()
    metrics, model = run.metrics, run.model_path.read_bytes()
    _, shown, notes = tiny.command(capsys, "train", "--out", run.path, "--resume", "--refit")
    assert "on all 36 images" in notes and str(run.refit_path) in shown
    assert notes.count(", on all\n") == metrics["best"]["epoch"]
    assert "held" in load_model(run.refit_path).model_spec.vocabulary.words
    assert "held" not in run.captioner().vocabulary.words
    assert (run.metrics, run.model_path.read_bytes(), run.recipe.refit) == (metrics, model, True)


@pytest.mark.slow
@pytest.mark.parametrize("step", [3, 7])
def test_a_stopped_fine_tuning_or_refit_ends_as_an_unbroken_one(
    tuning, tmp_path, monkeypatch, step
):
    settings = {"cross_entropy.epochs": 2, "refit": True}
    whole = tuning(settings=settings, out=tmp_path / "whole").run()
    interrupted(monkeypatch, tuning(settings=settings, out=tmp_path / "stopped"), step)
    resumed = kc.Experiment(out=tmp_path / "stopped", resume=True).run()
    assert tiny.outcome(resumed) == tiny.outcome(whole)
    np.testing.assert_equal(*(load_model(r.refit_path).get_weights() for r in (whole, resumed)))


@pytest.mark.parametrize("is_retired_starter", [False, True])
def test_a_stopped_fine_tuning_needs_no_parent(
    tuning, house_run, finished_run, tmp_path, monkeypatch, is_retired_starter
):
    parent = shutil.copy(finished_run.model_path, tmp_path / "parent.keras")
    run, settings = kc.Run(tmp_path / "run"), {"cross_entropy.epochs": 12}
    interrupted(monkeypatch, tuning(settings=settings, init_from=parent, out=run.path), 3)
    if is_retired_starter:  # Such a run has no copy of its parent, and the package only a spec.
        with zipfile.ZipFile(run.parent_path) as archive:
            (tmp_path / "starter-flickr8k.json").write_bytes(archive.read("keras_caption.json"))
        run.parent_path.unlink()
        run.write_recipe(run.recipe.model_copy(update={"init_from": "starter-flickr8k"}))
        monkeypatch.setattr(fine_tuning, "STARTER_MODEL", tmp_path / "model.keras")
    parent.unlink()
    resumed = kc.Experiment(out=run.path, resume=True).run()
    assert tiny.outcome(resumed) == tiny.outcome(house_run)
    assert resumed.metrics["before"] == (
        None if is_retired_starter else house_run.metrics["before"]
    )


def test_a_refit_repeats_the_epochs_that_led_to_the_best():
    scores = {"cross_entropy": [25, 10, 30, 20], "scst": [None, 35, 40, 38]}
    history = [
        {"stage": stage, "epoch": epoch, "val_cider": cider, "val_loss": 1}
        for stage in scores
        for epoch, cider in enumerate(scores[stage])
        if cider
    ]
    assert kept_epochs(history, history[-2], False) == {"cross_entropy": 2, "scst": 2}
    assert kept_epochs(history, history[2], False) == {"cross_entropy": 2, "scst": 0}


def test_a_run_of_the_first_release_is_not_tailored(tuning, house_run, tmp_path):
    run = kc.Run(shutil.copytree(house_run.path, tmp_path / "run"))
    values = read_yaml(run.path / "config.yaml")
    del (
        values["select_by"],
        values["refit"],
        values["text"]["as_written"],
        values["text"]["vocabulary"],
    )
    (run.path / "config.yaml").write_text(dump_yaml(values))
    recipe = tuning("arabic", out=run.path, resume=True).recipe
    assert (recipe.select_by, recipe.text.as_written, recipe.text.vocabulary) == (
        "cider",
        False,
        None,
    )
