import hashlib
import json
import math
import os
import shutil
import subprocess
import sys

import huggingface_hub.constants
import numpy as np
import pytest

from keras_caption import checksums
from keras_caption.backbones import BackboneSpec, load_backbone, resolve_backbone
from keras_caption.errors import ConfigError, StorageError
from keras_caption.settings import validated
from tests.backbones.checkpoints import (
    MEAN,
    PREPROCESSOR,
    STD,
    TinyDinov2,
    TinyResNet,
    TinySiglip,
    TinyViT,
)

# As the starter model stores it.
SIGLIP = {
    "name": "siglip",
    "family": "siglip",
    "source": "google/siglip-base-patch16-224",
    "revision": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "checksum": "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    "image_size": 224,
    "resampling": "bicubic",
    "mean": [0.5, 0.5, 0.5],
    "std": [0.5, 0.5, 0.5],
    "grid": 7,
    "channels": 768,
    "attention_heads": 12,
}


@pytest.fixture(autouse=True)
def offline_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(autouse=True)
def no_known_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))


def publish(tmp_path, commit, seed):
    """Put a new main branch of acme/tiny into the hub's local cache."""
    repository = tmp_path / "hub" / "models--acme--tiny"
    TinyResNet(seed=seed).save(repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)


def test_a_spec_survives_json_without_its_path(tmp_path):
    spec = resolve_backbone(TinySiglip().save(tmp_path), grid=3)
    stored = BackboneSpec.model_validate_json(spec.model_dump_json())
    assert stored == spec.model_copy(update={"name": tmp_path.name, "source": tmp_path.name})
    assert stored.find_weights() == tmp_path / "model.safetensors"
    weights = (tmp_path / "model.safetensors").read_bytes()
    assert spec.checksum == hashlib.sha256(weights).hexdigest()


@pytest.mark.parametrize(
    "change",
    [
        *({"family": "vgg"}, {"source": "acme/tiny"}, {"revision": 7}, {"extra": 1}),
        *({"std": [0, 0, 0]}, {"std": [1, 1, math.nan]}, {"mean": [math.inf] * 3}, {"mean": None}),
        *({"probe": [0.5]}, {"probe": 1}, {"cut": 1}, {"cut": 0}, {"cut": {"blocks": 1}}),
        {"cut": {"blocks": -1, "shape": [2], "place": "layer1.0"}},
    ],
)
def test_a_damaged_spec_is_refused(change):
    with pytest.raises(ConfigError):
        validated(BackboneSpec, resolve_backbone("patches").model_dump(mode="json") | change)


@pytest.mark.parametrize("size", [10**6, 10**400, 0, -7, math.inf, math.nan, 7.5, "7", True, None])
def test_an_impossible_size_is_refused_by_name(size):
    for field in ("image_size", "grid", "channels", "attention_heads"):
        with pytest.raises(ConfigError, match=field):
            validated(BackboneSpec, SIGLIP | {field: size})


@pytest.mark.parametrize(
    "change", [{"image_size": 1000}, {"grid": 60}, {"channels": 5}, {"attention_heads": 5}]
)
def test_a_size_that_the_weights_do_not_have_is_refused(change, tmp_path):
    for name in ("patches", TinySiglip().save(tmp_path)):
        with pytest.raises(StorageError, match=r"does not fit|is not made for"):
            load_backbone(resolve_backbone(name, grid=3).model_copy(update=change))


@pytest.mark.parametrize("size", [10**9, -1, math.inf])
def test_a_folder_with_an_impossible_image_size_is_refused(size, tmp_path):
    with pytest.raises(StorageError, match=r"image_size|infinity"):
        resolve_backbone(TinyResNet(size=size).save(tmp_path))


def test_the_fingerprint_follows_the_features_not_the_place(tmp_path):
    spec = resolve_backbone(TinyResNet().save(tmp_path / "a"))
    assert resolve_backbone(TinyResNet().save(tmp_path / "b")).fingerprint == spec.fingerprint
    others = [
        resolve_backbone(TinyResNet(seed=1).save(tmp_path / "c")),
        resolve_backbone(spec.name, grid=5),
        spec.model_copy(update={"resampling": "nearest"}),
        spec.model_copy(update={"mean": (0.0, 0.0, 0.0)}),
    ]
    assert len({other.fingerprint for other in [spec, *others]}) == 5


def test_fingerprints_keep_their_released_values():
    assert resolve_backbone("patches", grid=2).fingerprint == "patches-03924f79cbff0f4c"
    assert resolve_backbone("siglip") == BackboneSpec(**SIGLIP)
    assert resolve_backbone("siglip").fingerprint == "siglip-dc0cc3d81cb6b909"


def test_a_hub_id_works_offline_and_stays_pinned(tmp_path):
    publish(tmp_path, "a" * 40, seed=0)
    spec = resolve_backbone("acme/tiny")
    publish(tmp_path, "b" * 40, seed=1)
    assert (spec.source, spec.revision) == ("acme/tiny", "a" * 40)
    assert spec.find_weights().parent.name == "a" * 40
    assert resolve_backbone("acme/tiny").checksum != spec.checksum


def test_a_cached_commit_does_not_start_the_hubs_client(tmp_path, monkeypatch):
    publish(tmp_path, "a" * 40, seed=0)
    spec = resolve_backbone("acme/tiny")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("asked"))
    assert spec.find_weights().is_file()


def test_a_hub_id_stays_at_the_cached_commit_when_online(tmp_path, monkeypatch):
    publish(tmp_path, "a" * 40, seed=0)
    newer = TinyResNet(seed=1).save(tmp_path / ("b" * 40))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name, **__: f"{newer}/{name}")
    assert resolve_backbone("acme/tiny").revision == "a" * 40


@pytest.mark.parametrize("tiny", [TinySiglip, TinyDinov2])
def test_a_processor_saved_by_transformers_5_gives_the_same_backbone(tiny, tmp_path):
    spec, old = resolve_backbone(tiny().save(tmp_path), 2), tmp_path / "preprocessor_config.json"
    nested = {"image_processor": json.loads(old.read_text())}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    old.unlink()
    assert resolve_backbone(str(tmp_path), 2) == spec


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"do_normalize": False}, lambda x: x / 255),
        ({"do_rescale": False}, lambda x: (x - MEAN) / STD),
        ({"rescale_factor": 1 / 127.5}, lambda x: (x / 127.5 - MEAN) / STD),
        ({"image_mean": 0.5, "image_std": 0.25}, lambda x: (x / 255 - 0.5) / 0.25),
    ],
)
def test_the_processors_arithmetic_is_followed(settings, expected, tmp_path):
    TinySiglip().save(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR | settings))
    spec, pixels = resolve_backbone(str(tmp_path), 2), np.array([[0, 90, 255], [255, 30, 0]])
    np.testing.assert_allclose((pixels / 255 - spec.mean) / spec.std, expected(pixels), atol=1e-9)


def test_stating_the_usual_arithmetic_keeps_the_fingerprint(tmp_path):
    spec = resolve_backbone(TinySiglip().save(tmp_path), 2)
    usual = {"do_normalize": True, "do_rescale": True, "rescale_factor": 0.00392156862}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR | usual))
    assert resolve_backbone(str(tmp_path), 2) == spec
    assert (spec.mean, spec.std) == (tuple(MEAN), tuple(STD))


def test_no_network_and_no_cache_says_to_give_a_folder():
    with pytest.raises(StorageError, match=r"timm/resnet50\.a1_in1k into a folder"):
        load_backbone(resolve_backbone("resnet50"))


def test_a_saved_spec_takes_a_copy_of_its_weights_and_no_others(tmp_path):
    spec = resolve_backbone(TinyResNet().save(tmp_path / "old"))
    shutil.move(tmp_path / "old", tmp_path / "new")
    with pytest.raises(StorageError, match="is missing"):
        load_backbone(spec)
    assert spec.find_weights(tmp_path / "new") == tmp_path / "new" / "model.safetensors"
    TinyResNet(seed=1).save(tmp_path / "new")
    with pytest.raises(StorageError, match="not the expected copy"):
        load_backbone(spec, weights=tmp_path / "new")


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("resnet5O", 7, "Did you mean 'resnet50'"),
        ("./nowhere", 7, "not a folder"),
        ("no/such/folder", 7, "neither a folder nor a model"),
        ("patches", 8, "1 to 7"),
        ("patches", 0, "1 to 7"),
    ],
)
def test_a_wrong_name_or_grid_is_refused(name, grid, message):
    with pytest.raises(ConfigError, match=message):
        resolve_backbone(name, grid)


def test_variants_that_would_compute_something_else_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="resnetblur50"):
        resolve_backbone(TinyResNet().save(tmp_path / "a", architecture="resnetblur50"))
    folder = TinyResNet().save_for_transformers(tmp_path / "b", downsample_in_bottleneck=True)
    with pytest.raises(ConfigError, match="downsample_in_bottleneck"):
        resolve_backbone(folder)
    with pytest.raises(ConfigError, match="layer_norm_eps"):
        resolve_backbone(TinyViT().save(tmp_path / "c", layer_norm_eps=1e-5))
    with pytest.raises(ConfigError, match="use_swiglu_ffn"):
        resolve_backbone(TinyDinov2().save(tmp_path / "d", use_swiglu_ffn=True))


@pytest.mark.parametrize("name", ["config.json", "preprocessor_config.json", "model.safetensors"])
@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_a_damaged_folder_names_the_file(name, damage, tmp_path):
    TinySiglip().save(tmp_path)
    if damage == "cut":
        os.truncate(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    else:
        (tmp_path / name).unlink()
    with pytest.raises(StorageError, match=name):
        resolve_backbone(str(tmp_path), grid=3)


def test_a_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    file = tmp_path / "file"
    file.write_bytes(b"one")
    hashed = []

    def compute(path):
        hashed.append(path)
        return path.read_text()

    def look():
        with checksums.memoized("test", compute) as checksum_of:
            return checksum_of(file), len(hashed)

    assert [look(), look()] == [("one", 1), ("one", 2)], "too young to trust its timestamps"
    monkeypatch.setattr(checksums, "SETTLED_SECONDS", -1)
    assert [look(), look()] == [("one", 3), ("one", 3)]
    file.write_bytes(b"three")
    assert look() == ("three", 4)


def test_specs_and_stores_need_no_tensorflow():
    script = (
        "import sys, keras_caption.features.extraction, keras_caption.backbones as backbones;"
        "import keras_caption as kc; kc.register_backbone('mine')(lambda: None);"
        "assert 'mine' in kc.list_backbones();"
        "backbones.resolve_backbone('patches'); sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
