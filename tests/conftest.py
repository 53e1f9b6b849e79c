import gc
import os

import pytest
from hypothesis import settings

from keras_caption.cli.tensorflow_start import choose_kernels
from keras_caption.reports.figure_files import write_figures

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Runs in this process must equal those of the command line to the last bit.
choose_kernels()
# Tracing makes so many objects that the default threshold spends a twentieth of the time on them.
gc.set_threshold(20_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_CAPTION_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


FIGURE_WRITERS = ("keras_caption.experiments.runner", "keras_caption.comparison.folder")


@pytest.fixture(scope="session", autouse=True)
def no_figure_files():
    """Hundreds of tests finish a run, and its PDF and PNG files take a second to draw."""
    with pytest.MonkeyPatch.context() as patch:
        for module in FIGURE_WRITERS:
            patch.setattr(f"{module}.write_figures", lambda *_: None)
        yield


@pytest.fixture
def with_figure_files(monkeypatch):
    """Runs and comparisons write their `figures/`, as they do outside the tests."""
    for module in FIGURE_WRITERS:
        monkeypatch.setattr(f"{module}.write_figures", write_figures)


@pytest.fixture(scope="session", autouse=True)
def no_spice(tmp_path_factory):
    """SPICE is a default metric, and where it is set up it would add minutes to each score."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_CAPTION_CORENLP", str(tmp_path_factory.mktemp("no-corenlp")))
        yield


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, private_cache, no_figure_files):
    """A user's own model after both stages. Copy it before changing it."""
    from tests import tiny

    return tiny.experiment(tmp_path_factory.mktemp("finished")).run()
