"""What every backbone must do, and what one from `register_backbone` is held to."""

import functools
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_caption as kc
from keras_caption.backbones import BackboneSpec, load_backbone, registry, resolve_backbone
from keras_caption.backbones.backbone import adaptive_average_pool
from keras_caption.backbones.spec import FAMILIES, load_family
from keras_caption.data import demo
from keras_caption.errors import ConfigError, StorageError
from keras_caption.features.extraction import extract_features
from tests import own_backbone, tiny
from tests.backbones.checkpoints import TinyDinov2, TinyResNet, TinySiglipPair, TinyViT
from tests.export.tiny import tiny_member

TINY = {"resnet": TinyResNet, "siglip": TinySiglipPair, "vit": TinyViT, "dinov2": TinyDinov2}


def is_downloaded(name):
    return not registry.custom_backbone(name) and bool(resolve_backbone(name).source)


EVERY_BACKBONE = [
    *(
        pytest.param(name, marks=[pytest.mark.slow] * is_downloaded(name))
        for name in kc.list_backbones()
    ),
    *(f"tiny {family}" for family, (_, kinds) in FAMILIES.items() if kinds),
]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_backbones", dict(registry._backbones))


@pytest.fixture(scope="module", params=EVERY_BACKBONE)
def case(request, tmp_path_factory):
    """The arguments of `resolve_backbone`, the backbone, three images and their features."""
    kind, _, family = request.param.partition(" ")
    name = TINY[family]().save(tmp_path_factory.mktemp("weights")) if family else kind
    arguments = name, 2, family == "siglip"
    backbone = load_backbone(resolve_backbone(*arguments))
    pixels = np.stack([backbone.prepare(demo.draw(demo.scene(scene))) for scene in "abc"])
    return arguments, backbone, pixels, backbone.features(pixels)


def error(found, expected):
    expected = np.asarray(expected, "float64")
    return np.linalg.norm(np.asarray(found, "float64") - expected) / np.linalg.norm(expected)


def register(build, name="mine", **options):
    kc.register_backbone(name, **{"image_size": 28} | options)(lambda: build())
    return name


def test_features_have_the_stated_shape_and_depend_on_their_picture_alone(case):
    _, backbone, pixels, features = case
    assert features.shape == (3, *backbone.spec.shape) and features.dtype == np.float16
    assert error(features[0], features[1]) > 1e-2
    assert error(backbone.features(pixels[2:]), features[2:]) < 1e-3


def test_a_stored_spec_gives_the_same_features_in_bfloat16(case):
    arguments, backbone, pixels, features = case
    stored = BackboneSpec.model_validate_json(backbone.spec.model_dump_json())
    assert stored.model_dump_json() == resolve_backbone(*arguments).model_dump_json()
    assert stored.fingerprint == backbone.spec.fingerprint
    rounded = load_backbone(stored, "bfloat16").features(pixels)
    assert error(rounded, features) < 0.06
    assert stored.family == "patches" or error(rounded, features) > 1e-4


@pytest.mark.parametrize("blocks", [1, 2])
def test_untrained_blocks_give_the_frozen_features_and_every_weight_a_gradient(case, blocks):
    arguments, backbone, pixels, features = case
    family = load_family(backbone.spec.family)
    if family.count_blocks(backbone.spec.open_weights()) < blocks:
        with pytest.raises(ConfigError, match="blocks that can be trained"):
            resolve_backbone(*arguments, blocks)
        return
    spec = resolve_backbone(*arguments, blocks)
    assert BackboneSpec.model_validate_json(spec.model_dump_json()).fingerprint == spec.fingerprint
    assert spec.fingerprint != backbone.spec.fingerprint
    inputs = np.asarray(load_backbone(spec).network(pixels), "float16")
    assert inputs.shape[1:] == spec.shape
    top = family.Top(spec.open_weights(), spec, "float32")
    statistics = [weight.numpy() for weight in top.non_trainable_weights]
    with tf.GradientTape() as tape:
        found = adaptive_average_pool(top(tf.cast(inputs, "float32"), training=True), 2)
        loss = tf.reduce_sum(found**3)
    assert error(found, features) < 3e-3
    gradients = tape.gradient(loss, top.trainable_weights)
    assert gradients and all(gradient is not None for gradient in gradients)
    assert all(map(np.array_equal, statistics, top.non_trainable_weights))


def test_a_registered_backbone_gives_its_models_output_for_pixels_up_to_255():
    model = own_backbone.network()
    pixels = np.random.default_rng(0).integers(0, 256, (2, 28, 28, 3), np.uint8)
    expected = model(pixels.astype("float32"))
    backbone = load_backbone(resolve_backbone(register(lambda: model)))
    np.testing.assert_allclose(backbone.network(pixels), expected, atol=1e-6)


@pytest.mark.slow
def test_one_of_keras_applications_is_a_backbone_that_can_be_cut():
    def build():
        return keras.applications.ResNet50(include_top=False, weights=None)

    name = register(build, image_size=64, block_inputs=["conv5_block1_out", "conv5_block2_out"])
    whole, cut = resolve_backbone(name, 2), resolve_backbone(name, 2, trainable_blocks=1)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    top = load_family("custom").Top(cut.open_weights(), cut, "float32")
    assert sum(np.prod(weight.shape) for weight in top.trainable_weights) == 4_465_664
    found = top(load_backbone(cut).network(pixels))
    assert error(found, load_backbone(whole).network(pixels)) < 1e-5


def test_random_weights_are_the_same_every_time_and_use_up_no_seeds():
    keras.utils.set_random_seed(1)
    state = random.getstate()
    first = resolve_backbone("own-backbone")
    assert random.getstate() == state
    keras.utils.set_random_seed(2)
    assert resolve_backbone("own-backbone") == first


def with_other_weights():
    model = own_backbone.network()
    model.weights[-1].assign_add(np.full(6, 1e-6))
    return model


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (with_other_weights, "has other weights"),
        (lambda: own_backbone.network(scale=1 / 240), "gives other features"),
        (lambda: own_backbone.network(activation="relu"), "gives other features"),
    ],
)
def test_a_changed_builder_gets_its_own_cache_and_no_saved_model(changed, message):
    examples = kc.load_dataset("demo").examples[:1]
    before = resolve_backbone(register(own_backbone.network))
    store, _ = extract_features(examples, before)
    after = resolve_backbone(register(changed))
    assert extract_features(examples, after)[0].identity != store.identity
    with pytest.raises(StorageError, match=message):
        load_backbone(before)


def test_weights_that_differ_from_build_to_build_are_refused():
    def build():
        model = own_backbone.network()
        model.weights[0].assign(np.random.default_rng().normal(size=model.weights[0].shape))
        return model

    with pytest.raises(StorageError, match="same ones every time"):
        load_backbone(resolve_backbone(register(build)))


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda: None, {}, "must give a Keras model, not None"),
        (lambda: 1 / 0, {}, "cannot be built: ZeroDivisionError"),
        (own_backbone.network, {"image_size": 32}, "fails on images of 32 pixels"),
        (keras.layers.GlobalAveragePooling2D, {}, r"one square grid .* not \(3,\)"),
        (lambda: keras.layers.AveragePooling2D((2, 4)), {}, r"not \(14, 7, 3\)"),
        (lambda: keras.layers.Rescaling(np.inf), {}, "not finite"),
        (own_backbone.network, {}, "has no blocks .* block_inputs"),
        (own_backbone.network, {"block_inputs": ["third"]}, "No such layer: third"),
        (own_backbone.network, {"block_inputs": ["inside"]}, "cannot be cut after 'inside'"),
        (keras.layers.Identity, {"block_inputs": ["a"]}, "must be a Functional"),
        (functools.cache(own_backbone.network), {"block_inputs": ["first"]}, "same layers twice"),
        (own_backbone.network, {"name": "siglip"}, "already taken"),
        (own_backbone.network, {"name": "me/mine"}, "cannot name a backbone"),
        (own_backbone.network, {"image_size": (28, 28)}, "valid integer"),
        (own_backbone.network, {"resampling": "bicubik"}, "resampling.*bicubic"),
        (own_backbone.network, {"block_inputs": "first"}, "block_inputs"),
    ],
)
def test_a_wrong_builder_is_refused_with_the_cause(build, options, message):
    with pytest.raises(ConfigError, match=message):
        resolve_backbone(register(build, **options), trainable_blocks=1)


def test_commands_take_it_from_a_plugin_and_ask_for_one_without(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    plugin, model, picture = (tmp_path / name for name in ("more.py", "model.keras", "a.png"))
    plugin.write_text(
        "import keras, keras_caption as kc\n"
        "kc.register_backbone('means', summary='Colors', image_size=14)"
        "(lambda: keras.layers.AveragePooling2D(2))"
    )
    extract = ["extract", "--data", tiny.copy_of_demo(tmp_path / "d", per_split=1)]
    status, _, errors = tiny.command(capsys, *extract, "--backbone", "means")
    assert status == 2 and "--plugin" in errors
    assert tiny.command(capsys, *extract, "--backbone", "means", "--plugin", plugin)[0] == 0
    assert "Colors" in tiny.command(capsys, "models", "--plugin", plugin)[1]

    tiny_member("merge-lstm", resolve_backbone("means")).save(model)
    demo.draw(demo.scene("a")).save(picture)
    caption = ["caption", picture, "--model", model, "--method", "greedy"]
    assert tiny.command(capsys, *caption, "--plugin", plugin)[0] == 0
    with pytest.raises(ConfigError, match="Leave out --backbone-weights"):
        load_backbone(resolve_backbone("means"), weights=tmp_path)
    del registry._backbones["means"]
    status, _, errors = tiny.command(capsys, *caption)
    assert status == 2 and "'means', which is not registered" in errors and "--plugin" in errors
