"""Names through training, saving, fine-tuning, the commands and exports, on a tiny SigLIP."""

import json

import keras
import numpy as np
import pytest

import keras_caption as kc
from keras_caption.decoding import naming
from keras_caption.errors import ConfigError
from keras_caption.export.exporting import export
from keras_caption.inference import matching
from keras_caption.names import recognizer
from keras_caption.names.name_list import CUES, built_in_names
from tests import tiny
from tests.serving.servers import draw_pictures, serving
from tests.tiny_match import ORACLE, use_tiny_siglip

PLACES = {name.name: place for place, name in enumerate(built_in_names())}
SEEN = ["otter", "rice", "bar chart"]
SETTINGS = tiny.NO_SCST | {"cross_entropy.epochs": 30, "select_by": "loss", "features.pooled": True}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Three images, which are recognized as `SEEN`. No other image is recognized as anything."""
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_siglip(patch, tmp_path_factory.mktemp("siglip"))
        paths = draw_pictures(tmp_path_factory.mktemp("photos"), "a.png", "b.png", "c.png")
        others = [example.path for example in kc.load_dataset("demo").split("train")[:12]]
        vectors = keras.utils.normalize(
            matching._vectors_of([*paths, *others], matching.Matcher()) * np.float32(1)
        )
        names = np.zeros((len(PLACES), ORACLE.width), "f4")
        names[[PLACES[name] for name in SEEN]] = vectors[:3]
        stored = {"names": names, "people": vectors[3:], "blank": names[:1] * 0}
        patch.setattr(recognizer, "stored_vectors", lambda: stored)
        # The tiny backbone's vectors lie close together.
        patch.setattr(recognizer, "SCALE", 1e6)
        patch.setattr(recognizer, "PERSON_MARGIN", 0)
        patch.setattr(naming, "MIN_MARGIN", 0)
        yield paths


def data_of(folder, captions):
    return tiny.copy_of_demo(
        folder, lambda example: [captions[len(example.captions[0]) % len(captions)]]
    )


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    data = data_of(folder / "data", ["a dog on the grass", "a plate of soup"])
    with data.open("a") as table:  # Room for longer captions, or they would be cut before the name.
        table.write("train-0000.png,the the the the the the the the,train\n")
    settings, backbone = SETTINGS | {"text.names": True}, matching.MATCH_BACKBONE.name
    return tiny.experiment(folder / "run", settings, data=data, backbone=backbone).run()


@pytest.fixture(scope="module")
def captioner(run):
    return run.captioner()


def test_a_plugin_model_writes_names_that_it_never_learned(captioner, photos):
    assert not {"otter", "rice"} & set(captioner.vocabulary.words)
    otter, rice, chart = (best for best, *_ in captioner.candidates(photos))
    assert otter.caption.startswith("an otter") and "rice" in rice.caption
    assert chart.caption == "a bar chart"
    assert [each.names for each in (otter, rice, chart)] == [(name,) for name in SEEN]
    assert captioner.attention(photos[0]).tokens == otter.caption.split()


def test_names_can_be_turned_off_or_banned(captioner, photos):
    for [plain] in captioner.candidates(photos, no_names=True):
        assert not plain.names and set(plain.caption.split()) <= set(captioner.vocabulary.words)
    assert "otter" not in captioner.caption(photos[0], ban="Otter,")


def test_n_best_gives_distinct_captions_in_one_shape(run, photos, capsys):
    arguments = "caption", *photos, "--model", run.path, "--format=jsonl", "--n-best=4"
    for record in map(json.loads, tiny.command(capsys, *arguments)[1].splitlines()):
        captions = [each["caption"] for each in record["candidates"]]
        assert len(set(captions)) == len(captions)


def test_the_command_takes_own_names(run, photos, tmp_path, capsys, monkeypatch):
    [vector] = matching._vectors_of(photos[:1], matching.Matcher()).astype("f4")
    monkeypatch.setattr(
        matching.Matcher,
        "encode_texts",
        lambda _, texts: np.array([vector if "Ottilie" in text else -vector for text in texts]),
    )
    monkeypatch.setattr(recognizer, "OWN_BONUS", 1e-5)
    (tmp_path / "names.txt").write_text("my friend Ottilie\ntoaster oven\n")
    arguments = "caption", *photos, "--model", run.path, "--format=jsonl"
    status, out, _ = tiny.command(capsys, *arguments, "--names", tmp_path / "names.txt")
    first, second, _ = map(json.loads, out.splitlines())
    assert status == 0 and first["caption"].startswith("my friend Ottilie")
    assert (first["names"][0], second["names"]) == ("my friend Ottilie", ["rice"])


def test_the_server_lists_and_filters_by_names(captioner, photos):
    with serving(captioner, photos[0].parent) as client:
        assert client.caption(photos[0]).json()[0]["names"] == ["otter"]
        assert client.caption(photos[0], no_names="true").json()[0]["names"] == []
        assert client.caption(photos[0], names="/etc/hostname").status_code == 422
        client.captioned()
        assert ["animal", 1] in client.ask("review/things")
        assert list(client.cards(thing="animal")) == ["a.png"]


@pytest.mark.parametrize(
    "format",
    ["onnx", *(pytest.param(each, marks=pytest.mark.slow) for each in ("litert", "savedmodel"))],
)
def test_an_export_has_the_names(format, captioner, photos, tmp_path, monkeypatch):
    exported = export(captioner, format, tmp_path / f"model.{format}", check=photos, n_best=2)
    assert all(one.same for one in exported.checked)
    if format == "onnx":
        found = kc.Captioner.load(exported.path).candidates(photos)
        assert [best.caption for best, *_ in found] == captioner.caption(photos)
        assert [best.names for best, *_ in found] == [(name,) for name in SEEN]


@pytest.mark.parametrize(
    ("captions", "uses_names"),
    [(["a dog on a plate", "the soup on grass"], True), (["ein Hund", "eine Suppe"], False)],
)
def test_fine_tuning_keeps_names_in_english_only(captions, uses_names, run, tmp_path):
    for vocabulary in (None, "extend"):
        settings, data = {"text.vocabulary": vocabulary}, data_of(tmp_path, captions)
        experiment = kc.Experiment(data=data, init_from=run.path, settings=settings)
        assert (experiment.create_model().model_spec.familiar_names is not None) == uses_names
    (_, tokens), _ = experiment.batches()[0]
    assert np.isin(tokens, experiment.vocabulary.encode(CUES.values())).any() == uses_names


def test_a_name_that_training_images_show_is_left_to_their_captions(run, photos, tmp_path):
    data = data_of(tmp_path, ["a dog on a plate", "the soup on grass"])
    with data.open("a") as table:
        for number in range(3):
            (tmp_path / f"{number}.png").write_bytes(photos[0].read_bytes() + bytes(number))
            table.write(f"{number}.png,a dog,train\n")
    tuned = kc.Captioner(kc.Experiment(data=data, init_from=run.path).create_model())
    [[otter], [rice]] = tuned.candidates(photos[:2])
    assert "otter" not in otter.caption and otter.names == ("otter",) and "rice" in rice.caption


@pytest.mark.slow
def test_weights_that_never_learned_names_are_not_kept_as_the_best(photos, tmp_path):
    data = data_of(tmp_path / "data", ["a dog on the grass", "a plate of soup"])
    settings = SETTINGS | {"cross_entropy.epochs": 1}
    backbone = matching.MATCH_BACKBONE.name
    parent = tiny.experiment(tmp_path / "parent", settings, data=data, backbone=backbone).run()
    settings |= {"text.names": True}
    common = {"data": data, "init_from": parent.path, "out": tmp_path / "child"}
    only_scst = settings | {"cross_entropy.epochs": 0, "scst.epochs": 1, "select_by": "cider"}
    with pytest.raises(ConfigError, match="learned in cross-entropy"):
        kc.Experiment(settings=only_scst, **common).run()
    child = kc.Experiment(settings=settings, **common).run()
    assert [row["epoch"] for row in child.history] == [1]


def test_names_need_a_model_and_a_backbone_that_have_them(finished_run):
    with pytest.raises(ConfigError, match="not trained to use names"):
        finished_run.captioner().decoding(names=["otter"])
    with pytest.raises(ConfigError, match=r"features\.pooled"):
        tiny.experiment(None, {"text.names": True}).create_model()
