"""Keras's own `compile` and `fit`, on an experiment's model and batches."""

from collections import Counter

import keras
import numpy as np
import pytest
from scipy.special import log_softmax

import keras_caption as kc
from keras_caption.errors import ConfigError, StorageError
from keras_caption.inference.model_file import load_model
from keras_caption.models import registry
from keras_caption.text import PAD, START
from tests import tiny
from tests.own_model import OwnModel

SMALL_MERGE = {"architecture": {"text_units": 8, "merge_units": 8, "image_width": 8}}
FAMILIES = {"lstnet": tiny.SHALLOW_LSTNET, "merge-attn-after": SMALL_MERGE}


def captions_in(batches, vocabulary):
    rows = (row for n in range(len(batches)) for image in batches[n][1] for row in image)
    return Counter(vocabulary.decode(row) for row in rows if row.any())


def token_means(model, batch):
    (features, tokens), targets = batch
    logits = np.array(model.decode(model.encode(features), tokens))[targets != PAD]
    words = targets[targets != PAD]
    losses = -log_softmax(logits, axis=-1)[np.arange(len(words)), words]
    return {"loss": losses.mean(), "accuracy": np.mean(logits.argmax(axis=-1) == words)}


@pytest.mark.parametrize(
    "name", ["own", *(pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES)]
)
def test_a_model_is_fitted_scored_and_saved(name, tmp_path, capsys):
    experiment = tiny.experiment(None, FAMILIES.get(name), name)
    model, val = experiment.create_model(), experiment.batches("val")
    model.compile(keras.optimizers.Adam(0.03), metrics=["accuracy"])
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    history = model.fit(
        experiment.batches(), validation_data=val, epochs=4, callbacks=[checkpoint], verbose=0
    ).history
    assert history["val_loss"][-1] < 0.8 * history["val_loss"][0]
    assert model.test_on_batch(*val[0], return_dict=True) == pytest.approx(
        token_means(model, val[0]), rel=1e-4
    )

    captioner = kc.Captioner(model)
    scores = captioner.evaluate(experiment.dataset, metrics=["CIDEr"])
    test = experiment.dataset.split("test")
    captions = captioner.caption([example.path for example in test])
    predictions = {example.id: text for example, text in zip(test, captions, strict=True)}
    expected = kc.score(predictions, {e.id: e.captions for e in test}, metrics=["CIDEr"])
    assert scores["CIDEr"] == pytest.approx(expected["CIDEr"]) and scores["CIDEr"] > 0

    model.save(tmp_path / "model.keras")
    status, out, _ = tiny.command(capsys, "caption", test[0].path, "--model", tmp_path / "4.keras")
    assert status == 0 and captions[0] in out
    np.testing.assert_equal(load_model(tmp_path / "model.keras").get_weights(), model.get_weights())
    with pytest.raises(StorageError, match="exists already"):
        model.save(tmp_path / "model.keras", overwrite=False)


@pytest.mark.parametrize("name", FAMILIES)
def test_padding_counts_in_no_loss_or_metric(name):
    experiment = tiny.experiment(None, FAMILIES[name] | {"cross_entropy.batch_size": 2}, name)
    model, batch = experiment.create_model(), experiment.batches("val")[0]
    (features, tokens), targets = batch
    tokens, targets = (np.pad(part, [(0, 0), (0, 1), (0, 0)]) for part in (tokens, targets))
    model.compile(metrics=["accuracy"], run_eagerly=True)
    measured = model.test_on_batch((features, tokens), targets, return_dict=True)
    assert measured == pytest.approx(token_means(model, batch), rel=1e-4)


def test_an_epoch_has_every_caption_once_and_the_next_another_order():
    experiment = tiny.experiment(None, {"cross_entropy.batch_size": 5})
    vocabulary = experiment.vocabulary
    for split in ("val", "train"):
        batches = experiment.batches(split)
        texts = [text for e in experiment.dataset.split(split) for text in e.captions]
        spelled = (vocabulary.decode(vocabulary.encode(vocabulary.tokenize(t))) for t in texts)
        assert captions_in(batches, vocabulary) == Counter(spelled)
    (_, tokens), targets = batches[0]
    assert (tokens[..., 0] == START).all() and ((tokens == PAD) == (targets == PAD)).all()
    np.testing.assert_equal(tokens[..., 1:], targets[..., :-1] * (targets[..., 1:] != PAD))
    batches.on_epoch_end()
    batches.on_epoch_end()
    assert batches.epoch == 1 and not np.array_equal(batches[0][1], targets)


def test_the_model_of_a_fine_tuning_experiment_has_the_saved_weights(finished_run):
    model = tiny.experiment(
        None, {"text.as_written": False}, init_from=finished_run.path
    ).create_model()
    np.testing.assert_equal(model.get_weights(), load_model(finished_run.model_path).get_weights())


@pytest.mark.parametrize(
    "loss",
    [
        "sparse_categorical_crossentropy",
        keras.losses.sparse_categorical_crossentropy,
        keras.losses.SparseCategoricalCrossentropy(),
    ],
)
def test_a_loss_of_probabilities_is_refused(loss):
    with pytest.raises(ConfigError, match="from_logits=True"):
        kc.create_model("own", 9, (2, 2, 3)).compile("adam", loss)


def test_what_cannot_be_captioned_or_batched_is_refused():
    with pytest.raises(ConfigError, match=r"no vocabulary.*create_model"):
        kc.Captioner(kc.create_model("own", 9, (2, 2, 3)))
    with pytest.raises(ConfigError, match="not of 'test'"):
        tiny.experiment(None).batches("test")


def test_a_builder_that_asks_for_the_vocabulary_gets_it_in_training_and_loading(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))

    @kc.register_model("reader")
    class Reader(OwnModel):
        def __init__(self, vocabulary, **options):
            super().__init__(**options)
            self.red = vocabulary.encode(["red"])[0]

    experiment = tiny.experiment(None, model="reader")
    model = experiment.create_model()
    model.save(tmp_path / "model.keras")
    assert "vocabulary" not in experiment.recipe.architecture
    assert experiment.vocabulary.decode([model.red]) == "red"
    assert load_model(tmp_path / "model.keras").red == model.red
    assert Reader.from_config(model.get_config()).red == model.red
    with pytest.raises(ConfigError, match="reads the vocabulary"):
        kc.create_model("reader", 9)
