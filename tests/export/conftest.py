import pytest

from keras_caption.data import demo
from keras_caption.inference.captioner import Captioner
from tests.export.tiny import tiny_member


@pytest.fixture(scope="session")
def captioner():
    """The quickest model to convert."""
    return Captioner([tiny_member("merge-lstm")])


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "model.keras"
    tiny_member("merge-lstm").save(path)
    return path


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("a.png", "b.png", "c.png"):
        demo.draw(demo.scene(name)).save(folder / name)
    return sorted(folder.iterdir())
