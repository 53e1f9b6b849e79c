"""Downloading one tower, from a stand-in for the hub's file system."""

import hashlib
import io

import numpy as np
import pytest
from safetensors.numpy import load_file, save

from keras_caption.backbones import towers
from keras_caption.backbones.pretrained import PretrainedFiles
from keras_caption.errors import StorageError

FILES = PretrainedFiles("acme/two-towers", "a" * 40)
VISION = {
    "vision_model.a": np.arange(6, dtype="f4").reshape(2, 3),
    "vision_model.b": np.ones(2, "f4"),
}
WHOLE = save(VISION | {"logit_bias": np.zeros(1, "f4"), "text_model.a": np.ones(9999, "f4")})


@pytest.fixture
def read(monkeypatch, tmp_path):
    """The size of each read from the hub."""
    sizes, copy = [], io.BytesIO()

    class Remote(io.BytesIO):
        def read(self, size):
            sizes.append(size)
            return super().read(size)

    towers.copy_tower(io.BytesIO(WHOLE), "vision", copy)
    checksum = hashlib.sha256(copy.getvalue()).hexdigest()
    monkeypatch.setitem(towers.CHECKSUMS, (FILES.source, FILES.revision, "vision"), checksum)
    monkeypatch.setattr("huggingface_hub.HfFileSystem.open", lambda *_, **__: Remote(WHOLE))
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path))
    return sizes


def test_only_the_tower_is_fetched_and_only_once(read):
    tensors = load_file(towers.tower_file(FILES, "vision"))
    assert {k: v.tolist() for k, v in tensors.items()} == {k: v.tolist() for k, v in VISION.items()}
    assert sum(read) < len(WHOLE) / 20
    read.clear()
    assert towers.tower_file(FILES, "vision").is_file() and not read


def test_a_whole_copy_in_the_hubs_cache_is_used(read, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: "/cached")
    assert towers.tower_file(FILES, "vision") is None and not read


def test_a_wrong_download_is_not_kept(read, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "huggingface_hub.HfFileSystem.open", lambda *_, **__: io.BytesIO(WHOLE[:-1])
    )
    with pytest.raises(StorageError, match="wrong checksum"):
        towers.tower_file(FILES, "vision")
    assert not list(tmp_path.rglob("*.safetensors"))
