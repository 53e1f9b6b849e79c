import h5py
import numpy as np
import pytest

import keras_caption as kc
from keras_caption.inference.model_file import load_model
from keras_caption.models.merge_lstm import MergeLSTM
from keras_caption.progress import CaptionWarning
from tests import tiny
from tests.experiments.test_resuming import interrupted

SETTINGS = tiny.SMALL_MERGE | tiny.NO_SCST | {"data.limit": 9}


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("regions") / "regions.h5", np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number, example in enumerate(kc.load_dataset("demo").examples):
            file[f"{example.path.stem}_features"] = rng.random((3 + number % 60, 4), "float32")
    return path


def experiment(regions, out, **arguments):
    return tiny.experiment(out, SETTINGS, "merge-lstm", features=regions, **arguments)


def test_a_run_its_model_and_its_child_mask_regions(regions, tmp_path):
    run = experiment(regions, tmp_path).run()
    assert load_model(run.model_path).padded_count == 62
    assert experiment(regions, None, init_from=run.path).create_model().padded_count == 62


def test_a_run_that_began_with_no_mask_goes_on_so(regions, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(MergeLSTM, "masks_regions", False)
        interrupted(monkeypatch, experiment(regions, tmp_path), 1)
    with pytest.warns(CaptionWarning, match="cut or repeated to 50"):
        model = load_model(experiment(regions, tmp_path, resume=True).run().model_path)
    assert (model.feature_shape, model.padded_regions) == ((50, 4), False)
