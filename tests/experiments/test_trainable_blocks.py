"""`features.trainable_blocks`, from a recipe to a saved model and its uses."""

import json
import shutil
from unittest import mock

import keras
import numpy as np
import pytest

import keras_caption as kc
from keras_caption.backbones import load_backbone, resolve_backbone
from keras_caption.errors import ConfigError, StorageError
from keras_caption.export.exporting import export
from keras_caption.inference.model_file import load_model
from keras_caption.training.stage import StageRunner
from tests import own_backbone, own_model, tiny  # noqa: F401 - two register themselves
from tests.backbones.checkpoints import TinyDinov2, TinyResNet, TinySiglipPair
from tests.export.tiny import tiny_member

slow = pytest.mark.slow
BLOCKS = {"features.trainable_blocks": 1}
SMALL = {"features.grid": 3, "data.limit": 8, "decoding.method": "greedy"}
AUGMENTED = {"augmentation": {"mirror": True, "crop": 0.7, "rotation": 20, "channel_dropout": 0.3}}


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    towers = {"resnet": TinyResNet(), "resnext": TinyResNet(groups=4)}
    towers |= {"siglip": TinySiglipPair(), "dinov2": TinyDinov2()}
    saved = {name: tower.save(tmp_path_factory.mktemp(name)) for name, tower in towers.items()}
    return saved | {"own": "own-backbone"}


@pytest.fixture(scope="module")
def experiment(backbones):
    def make(out, settings=None, backbone="resnet", **arguments):
        named = backbones.get(backbone, backbone)
        return tiny.experiment(out, SMALL | (settings or {}), backbone=named, **arguments)

    return make


@pytest.fixture(scope="module")
def run(experiment, tmp_path_factory):
    return experiment(tmp_path_factory.mktemp("run"), BLOCKS | AUGMENTED).run()


def assert_trained_and_captions_as_in_training(run):
    model = load_model(run.model_path)
    model_spec = model.model_spec
    trained, published = model.blocks, model_spec.build().blocks
    assert not any(map(np.array_equal, trained.trainable_weights, published.trainable_weights))
    assert all(map(np.array_equal, trained.non_trainable_weights, published.non_trainable_weights))

    val, captioner = run.details["val"], kc.Captioner.load(run.model_path)
    assert captioner.caption([one["path"] for one in val]) == [one["caption"] for one in val]
    if run.recipe.runtime.precision == "float32":
        found = run.metrics["val"]["scores"]["CIDEr"]
        assert found == pytest.approx(run.metrics["best"]["val_cider"], abs=1e-3)
    return captioner, val


def test_the_saved_model_holds_the_trained_blocks(run):
    assert [row["stage"] for row in run.history][-1] == "scst"
    assert_trained_and_captions_as_in_training(run)


@slow
@pytest.mark.parametrize(
    ("model", "backbone", "settings"),
    [
        ("lstnet", "siglip", tiny.SHALLOW_LSTNET | {"features.pooled": True}),
        ("merge-attn-after", "dinov2", {"runtime.precision": "mixed_bfloat16"}),
        ("own", "own", {"runtime.precision": "mixed_float16", "runtime.accumulation": 2}),
        ("own", "resnext", {"runtime.xla": True, "features.trainable_blocks": 3}),
    ],
)
def test_each_kind_of_model_trains_each_kind_of_backbone(
    model, backbone, settings, experiment, tmp_path
):
    run = experiment(tmp_path, BLOCKS | AUGMENTED | settings, backbone, model=model).run()
    captioner, [first, *_] = assert_trained_and_captions_as_in_training(run)
    if model == "lstnet":
        seen = captioner.attention(first["path"])
        assert seen.caption == first["caption"] and seen.image.shape[1:] == (3, 3)


@pytest.mark.parametrize("backbone", [pytest.param("resnet", marks=slow), "dinov2"])
def test_untrained_blocks_give_the_frozen_models_logits_under_augmentation(backbone, experiment):
    frozen, whole = (experiment(None, AUGMENTED | more, backbone) for more in ({}, BLOCKS))
    logits = [each.create_model()(each.batches()[0][0]) for each in (frozen, whole)]
    unchanged = frozen.create_model()(experiment(None, {}, backbone).batches()[0][0])
    assert np.abs(logits[1] - logits[0]).max() < 0.01 * np.abs(unchanged - logits[0]).max()


def first_step(before, after):
    """How far Adam's first step moved a usual tensor. That is its learning rate."""
    pairs = zip(before.trainable_weights, after.trainable_weights, strict=True)
    return np.median([np.abs(new - old).max() for old, new in pairs])


@pytest.mark.parametrize("how", ["recipe", *(pytest.param(h, marks=slow) for h in ("own", "fit"))])
def test_the_blocks_learn_at_their_own_rate(how, experiment, tmp_path):
    settings = BLOCKS | tiny.QUICK | {"features.learning_rate_scale": 0.25, "scoring.test": False}
    if how == "recipe":
        changes = {"warmup_epochs": 0, "averaging": 0, "weight_decay": 0}
        planned = experiment(tmp_path, settings | {"cross_entropy": changes})
        after = load_model(planned.run().model_path)
    else:
        planned = experiment(None, settings)
        after, optimizer = planned.create_model(), keras.optimizers.Adam(0.03)
        if how == "fit":
            after.compile(optimizer)
            after.fit(planned.batches(), validation_data=planned.batches("val"), verbose=0)
        else:
            settings |= {"data.limit": 8, "scoring.metrics": ["CIDEr"]}
            kc.Experiment(after, settings=settings, optimizer=optimizer, out=tmp_path).run()
    before = planned.create_model()
    assert first_step(before.blocks, after.blocks) == pytest.approx(0.0075, rel=0.01)
    assert first_step(before.model, after.model) == pytest.approx(0.03, rel=0.01)


@slow
def test_a_resumed_run_ends_as_an_unbroken_one(run, experiment, tmp_path):
    step = StageRunner.step

    def fail_later(runner, batch, epoch, number):
        return 1 / 0 if epoch else step(runner, batch, epoch, number)

    with mock.patch.object(StageRunner, "step", fail_later), pytest.raises(ZeroDivisionError):
        experiment(tmp_path, BLOCKS | AUGMENTED).run()
    assert kc.Run(tmp_path).checkpoint_path.exists()
    with pytest.raises(ConfigError, match="trainable_blocks was 1 and is now 2"):
        experiment(tmp_path, {"features.trainable_blocks": 2}, resume=True).run()
    assert tiny.outcome(kc.Experiment(out=tmp_path, resume=True).run()) == tiny.outcome(run)


def test_fine_tuning_keeps_trained_blocks_and_their_number(run, experiment):
    child = experiment(None, init_from=run.model_path).create_model()
    parent = load_model(run.model_path)
    np.testing.assert_equal(child.blocks.get_weights(), parent.blocks.get_weights())
    for count in (0, 2):
        more = {"features.trainable_blocks": count}
        with pytest.raises(ConfigError, match=f"trainable_blocks: 1, not {count}"):
            experiment(None, more, init_from=run.model_path).create_model()


@slow
def test_a_frozen_run_can_go_on_with_blocks_and_be_compared(experiment, tmp_path):
    frozen = experiment(tmp_path / "frozen", tiny.NO_SCST).run()
    settings = BLOCKS | tiny.NO_SCST | {"text.as_written": False}
    tuned = experiment(tmp_path / "tuned", settings, init_from=frozen.model_path).run()
    assert tuned.metrics["before"]["scores"] == frozen.metrics["test"]["scores"]
    start = frozen.metrics["best"]["val_loss"]
    assert tuned.history[0]["val_loss"] == pytest.approx(start, rel=1e-3)
    assert (
        len(kc.compare([frozen.path, tuned.path], out=tmp_path / "both").summary["variants"]) == 2
    )


@slow
def test_a_study_compares_frozen_with_trained_blocks(backbones, tmp_path):
    variants = {"frozen": {"model": "own"}, "tuned": {"model": "own", **BLOCKS}}
    (study := tmp_path / "study.yaml").write_text(json.dumps({"variants": variants}))
    settings = tiny.SETTINGS | SMALL | tiny.QUICK
    shared = {"backbone": backbones["resnet"], "settings": settings, "seeds": 1}
    runs = kc.compare([study], out=tmp_path / "out", **shared).runs
    assert [load_model(runs[n][0].model_path).model_spec.trainable_blocks for n in variants] == [
        0,
        1,
    ]


def test_a_saved_model_takes_its_frozen_part_from_a_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))  # It knows no other copy.
    spec = resolve_backbone(TinyResNet().save(tmp_path / "old"), 2, trainable_blocks=2)
    model = tiny_member("merge-lstm", spec)
    model.save(tmp_path / "model.keras")
    shutil.move(tmp_path / "old", tmp_path / "new")
    with pytest.raises(StorageError, match="is missing"):
        kc.Captioner.load(tmp_path / "model.keras")
    captioner = kc.Captioner.load(tmp_path / "model.keras", backbone_weights=tmp_path / "new")
    np.testing.assert_equal(
        captioner.backend.model.members[0].blocks.get_weights(), model.blocks.get_weights()
    )
    assert load_backbone(spec, weights=tmp_path / "new").spec.shape == (18, 18, 4)


@slow
@pytest.mark.parametrize("form", ["onnx", "litert", "savedmodel"])
def test_an_export_gives_the_validation_captions(form, run, tmp_path):
    val = run.details["val"]
    exported = export(run.captioner(), form, tmp_path / "out", check=[one["path"] for one in val])
    assert [one.exported.caption for one in exported.checked] == [one["caption"] for one in val]
    assert all(one.scores_within(1e-3) for one in exported.checked)


@pytest.mark.parametrize(
    ("settings", "backbone", "message"),
    [
        (BLOCKS, "patches", "'patches' has no blocks"),
        ({"features.trainable_blocks": 4}, "resnet", "is 4, but .* has 3 blocks"),
        ({"features.trainable_blocks": -1}, "resnet", "trainable_blocks"),
        ({"features.learning_rate_scale": 0.5}, "resnet", "no effect without trainable_blocks"),
        (BLOCKS | {"sources": [{"source": "demo", "text_only": True}]}, "resnet", "text alone"),
        (BLOCKS | {"features.grid": 7, "features.file": "a.h5"}, None, "a feature file is fixed"),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, backbone, message, experiment, tmp_path):
    with pytest.raises(ConfigError, match=message):
        experiment(tmp_path, settings, backbone).run()


def test_a_feature_file_cannot_stand_in_for_the_blocks_inputs(run):
    with pytest.raises(ConfigError, match="Leave out --features"):
        run.captioner().evaluate("demo", features="grids.h5")
