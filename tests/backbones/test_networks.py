import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import load_file, save_file

from keras_caption import hardware
from keras_caption.backbones import load_backbone, patches, resolve_backbone
from keras_caption.errors import ConfigError
from tests.backbones.checkpoints import TinyDinov2, TinyResNet, TinySiglip, TinyViT, adaptive_pool

NETWORKS = {
    "basic": TinyResNet(bottleneck=False),
    "bottleneck": TinyResNet(),
    "resnext": TinyResNet(groups=4),
    "siglip": TinySiglip(),
    "vit": TinyViT(),
    "dinov2": TinyDinov2(),
}


def random_pixels(size, count=2):
    return np.random.default_rng(1).integers(0, 256, (count, size, size, 3), np.uint8)


def expected_features(oracle, pixels, grid):
    return np.stack([adaptive_pool(oracle(picture), grid) for picture in pixels])


@pytest.mark.parametrize(
    ("kind", "grid"),
    [("basic", 9), ("bottleneck", 7), ("resnext", 3), ("siglip", 4), ("vit", 6), ("dinov2", 4)],
)
def test_features_equal_the_numpy_network(kind, grid, tmp_path):
    oracle = NETWORKS[kind]
    backbone = load_backbone(resolve_backbone(oracle.save(tmp_path), grid))
    pixels = random_pixels(oracle.size, count=3)
    expected = expected_features(oracle, pixels, grid)

    assert expected.shape[1:] == backbone.spec.shape
    np.testing.assert_allclose(backbone.network(pixels), expected, atol=1e-4)
    for count in (1, 3):
        features = backbone.features(pixels[:count])
        assert features.dtype == np.float16
        np.testing.assert_allclose(features, expected[:count], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("gpus", [[], [{"compute_capability": (7, 5)}]], ids=["cpu", "gpu"])
def test_only_a_cpu_gets_the_workarounds(gpus, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda: gpus)
    resnet = load_backbone(resolve_backbone(NETWORKS["basic"].save(tmp_path / "resnet")))
    batch_sizes = []
    resnet._compiled = lambda batch: batch_sizes.append(len(batch)) or tf.zeros(len(batch))
    assert len(resnet.features(random_pixels(72, count=1))) == 1
    assert batch_sizes == [1 if gpus else 2]

    oracle = NETWORKS["siglip"]
    siglip = load_backbone(resolve_backbone(oracle.save(tmp_path / "siglip"), 6))
    pixels = random_pixels(oracle.size)
    traced = tf.function(siglip.network, autograph=False).get_concrete_function(pixels)
    assert ("Sigmoid" in {op.type for op in traced.graph.get_operations()}) == (not gpus)
    found = traced(tf.constant(pixels))
    np.testing.assert_allclose(found, expected_features(oracle, pixels, 6), atol=1e-4)


def test_a_backbone_sets_tensorflow_up():
    hardware.prepare.cache_clear()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    load_backbone(resolve_backbone("patches"))
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_the_transformers_format_gives_the_same_resnet(tmp_path):
    oracle = NETWORKS["bottleneck"]
    backbone = load_backbone(resolve_backbone(oracle.save_for_transformers(tmp_path)))
    pixels = random_pixels(oracle.size)
    expected = expected_features(oracle, pixels, 7)
    np.testing.assert_allclose(backbone.network(pixels), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["resnext", "siglip", "dinov2"])
def test_the_network_compiles_under_xla(kind, tmp_path):
    oracle = NETWORKS[kind]
    network = load_backbone(resolve_backbone(oracle.save(tmp_path), 4)).network
    pixels = random_pixels(oracle.size)
    found = tf.function(network, jit_compile=True, autograph=False)(pixels.astype(np.float32))
    np.testing.assert_allclose(found, expected_features(oracle, pixels, 4), atol=1e-4)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("kind", ["resnext", "siglip", "dinov2"])
def test_low_precision_is_close_and_leaves_the_global_policy(kind, precision, tmp_path):
    oracle = NETWORKS[kind]
    backbone = load_backbone(resolve_backbone(oracle.save(tmp_path), 3), precision)
    pixels = random_pixels(oracle.size)
    expected = expected_features(oracle, pixels, 3)

    assert np.linalg.norm(backbone.features(pixels) - expected) < 0.03 * np.linalg.norm(expected)
    assert precision in {weight.dtype for weight in backbone.tower.weights}
    assert keras.config.dtype_policy().name == "float32"


def test_a_global_mixed_policy_does_not_reach_the_backbone(tmp_path):
    oracle = NETWORKS["siglip"]
    pixels = random_pixels(oracle.size)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        found = load_backbone(resolve_backbone(oracle.save(tmp_path), 6)).network(pixels)
    finally:
        keras.config.set_dtype_policy("float32")
    np.testing.assert_allclose(found, expected_features(oracle, pixels, 6), atol=1e-4)


def test_weights_stored_in_bfloat16_load(tmp_path):
    oracle = NETWORKS["basic"]
    oracle.save(tmp_path)
    file = tmp_path / "model.safetensors"
    save_file({k: v.astype(ml_dtypes.bfloat16) for k, v in load_file(file).items()}, file)
    pixels = random_pixels(oracle.size)
    found = load_backbone(resolve_backbone(str(tmp_path))).network(pixels)
    np.testing.assert_allclose(found, expected_features(oracle, pixels, 7), rtol=0.03, atol=0.05)


def test_features_beyond_float16_are_refused(tmp_path):
    oracle = TinyResNet()
    oracle.stem.kernel *= 1e7
    backbone = load_backbone(resolve_backbone(oracle.save(tmp_path)))
    with pytest.raises(ConfigError, match="float16 cannot hold"):
        backbone.features(random_pixels(oracle.size))


def test_prepare_squashes_with_the_backbones_filter(tmp_path):
    backbone = load_backbone(resolve_backbone(NETWORKS["siglip"].save(tmp_path), 3))
    wide = Image.fromarray(random_pixels(90)[0, :30])
    expected = wide.resize((26, 26), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(backbone.prepare(wide), expected)


def test_patches_sees_pixels_from_0_to_1():
    backbone = load_backbone(resolve_backbone("patches"))
    pixels = random_pixels(patches.IMAGE_SIZE)
    assert backbone.spec.shape == (7, 7, patches.CHANNELS)
    expected = patches.Tower(None, backbone.spec, "float32")(pixels.astype(np.float32) / 255)
    np.testing.assert_allclose(backbone.features(pixels), expected, rtol=2e-3, atol=2e-3)
