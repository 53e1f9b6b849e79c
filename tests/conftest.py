import os

import pytest
from hypothesis import settings

from keras_caption.cli.tensorflow_start import choose_kernels

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Runs in this process must equal those of the command line to the last bit.
choose_kernels()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_CAPTION_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, private_cache):
    """A user's own model after both stages. Copy it before changing it."""
    from tests import tiny

    return tiny.experiment(tmp_path_factory.mktemp("finished")).run()
