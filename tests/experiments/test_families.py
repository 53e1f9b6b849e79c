"""Both papers' models, trained for real through both stages."""

import numpy as np
import pytest

import keras_caption as kc
from keras_caption.inference.model_file import load_model
from tests import tiny

# lstnet keeps its three encoder layers, which LSF needs.
SIZES = {"lstnet": tiny.SMALL_TRANSFORMER, "merge-attn-after": tiny.SMALL_MERGE}


@pytest.mark.parametrize("name", SIZES)
def test_a_model_learns_in_both_stages_and_captions_as_it_was_scored(name, tmp_path):
    settings = SIZES[name] | {"cross_entropy.epochs": 8, "cross_entropy.warmup_epochs": 0}
    run = tiny.experiment(tmp_path, settings, name).run()
    first, *_, last, scst = run.history
    assert (last["stage"], scst["stage"]) == ("cross_entropy", "scst")
    assert last["val_loss"] < 0.9 * first["val_loss"]
    assert scst["reward"] > 0 and scst["val_loss"] != last["val_loss"]

    started = tiny.experiment(None, settings, name).create_model()
    pairs = zip(
        started.trainable_weights, load_model(run.model_path).trainable_weights, strict=True
    )
    assert [old.path for old, new in pairs if np.array_equal(old, new)] == []
    tested = run.details["test"]
    found = kc.Captioner.load(run.path).caption([image["path"] for image in tested])
    assert found == [image["caption"] for image in tested]
