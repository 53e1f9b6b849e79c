import pytest

from tests import tiny

SCRIPT = """
import gc
from keras_caption.cli.tensorflow_start import start_tensorflow
start_tensorflow()
assert gc.isenabled()
import keras, numpy
keras.visualization.plot_image_gallery(numpy.zeros((1, 4, 4, 3)), show=False, path=PATH)
"""


@pytest.mark.slow
def test_a_plugin_can_use_the_parts_of_keras_that_need_other_packages(tmp_path):
    process = tiny.start_process("-c", SCRIPT.replace("PATH", repr(str(tmp_path / "a.png"))))
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    assert (tmp_path / "a.png").is_file()
