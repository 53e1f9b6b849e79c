import json
import os
import shutil
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_caption as kc
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError, ImageError, StorageError
from keras_caption.inference.model_file import MEMBER, WEIGHTS_MEMBER, load_model
from keras_caption.progress import CaptionWarning
from keras_caption.text import Vocabulary
from tests import tiny


@pytest.fixture(scope="module")
def captioner(finished_run):
    return finished_run.captioner()


@pytest.fixture(scope="module")
def tested(finished_run):
    return finished_run.details["test"]


def test_pictures_get_the_captions_that_the_run_scored(captioner, tested):
    assert captioner.caption([one["path"] for one in tested]) == [one["caption"] for one in tested]


def test_every_form_of_one_picture_scores_the_same(captioner, tested, tmp_path):
    picture, orientation = Image.open(tested[0]["path"]), Image.Exif()
    orientation[0x0112] = 6
    picture.rotate(90).save(tmp_path / "phone.png", exif=orientation)
    forms = [tested[0]["path"], picture, np.array(picture), np.array(picture) / 255]
    found = captioner.candidates([*forms, tmp_path / "phone.png", picture.rotate(90)])
    *same, turned = (best.score for (best,) in found)
    assert same == pytest.approx([same[0]] * 5, abs=1e-5)
    assert turned != pytest.approx(same[0], abs=1e-5)
    assert captioner.caption(picture) == tested[0]["caption"]


def test_attention_shows_all_of_a_large_picture_with_the_same_caption(captioner, tested, tmp_path):
    Image.open(tested[0]["path"]).resize((2000, 1500)).save(path := tmp_path / "large.jpg")
    attention = captioner.attention(path)
    assert attention.picture.size == (2000, 1500)
    assert [attention.candidates] == captioner.candidates(path)


def test_a_bad_image_is_named(captioner, tested):
    with pytest.raises(ImageError, match=r"absent\.jpg"):
        captioner.caption([tested[0]["path"], "absent.jpg"])


def test_samples_follow_the_seed_and_not_the_order(captioner, tested):
    paths = [one["path"] for one in tested[:5]]
    first = captioner.caption(paths, method="sample")
    assert captioner.caption(paths[::-1], method="sample") == first[::-1]
    assert captioner.caption(paths, method="sample", seed=1) != first


def test_a_wrong_decoding_keyword_gets_a_suggestion(captioner):
    with pytest.raises(ConfigError, match="Did you mean 'beam_size'"):
        captioner.caption([], beamsize=2)


def test_new_numbers_trace_no_new_graph(captioner, tested, monkeypatch):
    path = tested[0]["path"]
    captions = {captioner.caption(path, method="sample")}
    monkeypatch.setattr(captioner.backend.model, "encode", lambda *_: pytest.fail("traced again"))
    for seed in range(4):
        numbers = {"temperature": 2.0 + seed, "top_p": 1 - seed / 10, "top_k": 5 * seed}
        captions.add(captioner.caption(path, seed=seed, min_length=seed + 1, **numbers))
    assert len(captions) == 5


def test_a_model_saved_as_greedy_obeys_the_settings_of_other_methods(finished_run):
    model = load_model(finished_run.model_path)
    model.model_spec = model.model_spec.model_copy(update={"decoding": Decoding(method="greedy")})
    greedy = kc.Captioner(model)
    assert greedy.decoding(n_best=1).describe() == "greedy"
    assert greedy.decoding(beam_size=5).describe() == "beam 5"
    assert greedy.decoding(n_best=4).describe() == "beam 4"
    assert greedy.decoding(top_k=4, n_best=2).describe() == "sample, top_k 4"
    with pytest.raises(ConfigError, match="needs method beam or sample"):
        greedy.decoding(method="greedy", n_best=2)
    with pytest.raises(ConfigError, match="at most"):
        greedy.decoding(min_length=90)
    with pytest.warns(CaptionWarning, match="seed has no effect"):
        greedy.decoding(seed=3)


def test_an_empty_list_is_not_the_starter():
    with pytest.raises(ConfigError, match="empty"):
        kc.Captioner.load([])


def test_xla_follows_the_setting_on_a_gpu(finished_run, monkeypatch):
    members = [load_model(finished_run.model_path)]
    monkeypatch.setattr("keras_caption.hardware.gpus", lambda: [{"compute_capability": (7, 5)}])
    assert [kc.Captioner(members, xla=xla).backend.xla for xla in ("auto", False)] == [True, False]
    with pytest.raises(ConfigError, match="xla must be"):
        kc.Captioner(members, xla="no")


@pytest.mark.parametrize("command", ["caption", "evaluate"])
@pytest.mark.parametrize("has_units", [True, False])
def test_bfloat16_reaches_the_backbone_with_a_warning_where_it_is_slow(
    command, has_units, finished_run, tested, monkeypatch, capsys, tmp_path
):
    def stop(backbone, spec, precision, weights_file):
        raise ConfigError(f"loading in {precision}")

    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path))
    monkeypatch.setattr("keras_caption.backbones.backbone.Backbone.__init__", stop)
    monkeypatch.setattr("keras_caption.hardware.gpus", list)
    monkeypatch.setattr("keras_caption.hardware.cpu_is_fast_in_bfloat16", lambda: has_units)
    subject = [tested[0]["path"]] if command == "caption" else ["--data", "demo"]
    flags = ["--model", finished_run.model_path, "--precision", "bfloat16"]
    _, _, errors = tiny.command(capsys, command, *subject, *flags)
    assert "loading in bfloat16" in errors
    assert ("slower than float32" in errors) is not has_units


def test_an_unknown_precision_is_refused(finished_run):
    with pytest.raises(ConfigError, match=r"Unknown precision 'int8'.*float32"):
        kc.Captioner.load(finished_run.model_path, precision="int8")


def test_another_backend_is_refused_from_python():
    script = "import keras_caption as kc; kc.Captioner.load()"
    process = tiny.start_process("-c", script, env=os.environ | {"KERAS_BACKEND": "jax"})
    last_line = process.communicate(timeout=300)[1].splitlines()[-1]
    assert "ConfigError" in last_line and "Set KERAS_BACKEND=tensorflow" in last_line


def test_an_ensemble_needs_one_vocabulary(finished_run, tested):
    twins = kc.Captioner.load([finished_run.model_path] * 2)
    assert twins.caption(tested[0]["path"]) == tested[0]["caption"]
    model = load_model(finished_run.model_path)
    reversed_words = Vocabulary(model.model_spec.vocabulary.words[::-1])
    other = model.model_spec.model_copy(update={"vocabulary": reversed_words}).build()
    with pytest.raises(ConfigError, match="same vocabulary"):
        kc.Captioner([model, other])


def rewritten(source, path, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = change(old.read(name)) if name == member else old.read(name)
            if content is not None:
                new.writestr(name, content)
    return path


def described(**changes):
    return lambda content: json.dumps(json.loads(content) | changes)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        (MEMBER, described(format_version=5), "format 5.*Upgrade"),
        (MEMBER, described(name="os.system"), "Unknown model 'os.system'.*--plugin"),
        (MEMBER, described(architecture={"width": 3}), "weights do not fit"),
        (MEMBER, described(vocabulary=None), "vocabulary is damaged"),
        (MEMBER, lambda _: "[" * 100_000, "damaged"),
        (MEMBER, lambda _: None, "not saved by keras_caption"),
        ("model.weights.h5", lambda content: content[:2000], "damaged"),
        ("model.weights.h5", lambda _: None, "damaged"),
        (MEMBER, described(max_length=float("inf")), "max_length"),
        (MEMBER, described(max_length=-1), "max_length"),
        (MEMBER, described(max_length=10**8), "max_length"),
        (MEMBER, described(feature_shape=[7, 7, -1]), "feature_shape"),
        (MEMBER, described(feature_shape=[7, 7, 10**7]), "The backbone gives"),
        (MEMBER, described(feature_shape=[7, 7, 10**7], backbone=None), "too large"),
        (MEMBER, described(feature_shape=[300, 300, 1], backbone=None), "too large"),
        (MEMBER, described(architecture={"width": -1}), "weights do not fit"),
        (MEMBER, described(architecture={"width": float("inf")}), "width is over"),
        (MEMBER, described(architecture={"width": "1000000000"}), "width is over"),
        (MEMBER, described(architecture={"encoder_layers": 10**6}), "encoder_layers is over"),
        (MEMBER, described(decoding={"min_length": 10**30}), "min_length"),
    ],
)
def test_a_bad_model_file_is_refused(finished_run, tmp_path, member, change, message):
    with pytest.raises(StorageError, match=message):
        kc.Captioner.load(rewritten(finished_run.model_path, tmp_path / "m.keras", member, change))


def test_no_more_weights_are_made_than_the_file_holds(finished_run, tmp_path):
    change, made = described(architecture={"width": 16_000}), []
    path = rewritten(finished_run.model_path, tmp_path / "m.keras", MEMBER, change)

    def count(create, **options):
        made.append(create(**options))
        return made[-1]

    with tf.variable_creator_scope(count), pytest.raises(StorageError, match="do not fit"):
        load_model(path)
    assert sum(variable.shape.num_elements() for variable in made) < path.stat().st_size


def test_an_archive_that_unpacks_to_far_more_than_its_size_is_refused(finished_run, tmp_path):
    path = shutil.copy(finished_run.model_path, tmp_path / "m.keras")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2**25))
    with pytest.raises(StorageError, match="claims to hold"):
        load_model(path)


def test_the_weights_are_unpacked_once(finished_run, monkeypatch):
    read, sizes = zipfile.ZipExtFile.read, []

    def counted(member, *size):
        content = read(member, *size)
        sizes.append(len(content) * (member.name == WEIGHTS_MEMBER))
        return content

    monkeypatch.setattr(zipfile.ZipExtFile, "read", counted)
    load_model(finished_run.model_path)
    with zipfile.ZipFile(finished_run.model_path) as archive:
        assert sum(sizes) == archive.getinfo(WEIGHTS_MEMBER).file_size


def test_a_cut_or_altered_file_is_refused(finished_run, tmp_path):
    whole = finished_run.model_path.read_bytes()
    half = len(whole) // 2
    for damaged in (b"", whole[:half], whole[:half] + b"spoilt" + whole[half + 6 :]):
        (tmp_path / "m.keras").write_bytes(damaged)
        with pytest.raises(StorageError, match="damaged"):
            kc.Captioner.load(tmp_path / "m.keras")


def test_nothing_that_the_keras_config_names_is_run(finished_run, tmp_path, tested):
    call = {"module": "shutil", "class_name": "rmtree", "config": {"path": str(tmp_path)}}
    source = shutil.copy(finished_run.model_path, tmp_path / "source.keras")
    path = rewritten(source, tmp_path / "m.keras", "config.json", lambda _: json.dumps(call))
    assert kc.Captioner.load(path).caption(tested[0]["path"]) == tested[0]["caption"]
    assert path.exists()
