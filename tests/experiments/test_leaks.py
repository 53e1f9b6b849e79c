"""What is scored is not trained on, or else the score says so."""

import hashlib
import json
import os
import shutil
import zipfile

import pytest

import keras_caption as kc
from keras_caption.errors import CaptionError
from keras_caption.experiments.run_folder import Run
from keras_caption.experiments.sources import DataReader
from keras_caption.progress import CaptionWarning
from tests import tiny
from tests.photographs import album, save

QUICK = tiny.QUICK | {"data.limit": None, "features.backbone": "patches"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return album(tmp_path_factory.mktemp("leaks") / "photos", range(30))


@pytest.fixture(scope="module")
def run(photos):
    return tiny.experiment(photos.with_name("run"), QUICK | {"refit": True}, data=photos).run()


def leaks(warnings):
    return [warning for warning in warnings if "was trained on" in warning]


def test_scoring_on_training_images_says_so_in_every_output(run, photos, tmp_path, capsys):
    assert not leaks(run.metrics["test"]["warnings"])
    held_out = len(kc.load_dataset(photos).split("test"))
    arguments = ["evaluate", "--data", photos, "--model", run.refit_path, "--metrics", "CIDEr"]
    message = f"trained on {held_out} of these {held_out} images"
    assert message in tiny.command(capsys, *arguments)[1]
    assert message in str(json.loads(tiny.command(capsys, *arguments, "--json")[1])["warnings"])
    for seed in range(30):
        save(tmp_path / f"{seed}.webp", seed, 0.5)
    trained = len(kc.load_dataset(photos).split("train"))
    with pytest.warns(CaptionWarning, match=f"trained on {trained} of these 30"):
        assert leaks(run.captioner().evaluate(tmp_path, "all", metrics=["CIDEr"]).warnings)


def test_a_model_knows_its_parents_images_but_no_names(run, photos, tmp_path):
    child = tiny.experiment(tmp_path / "child", QUICK, data=photos, init_from=run.refit_path).run()
    assert leaks(child.metrics["test"]["warnings"]) and leaks(child.metrics["before"]["warnings"])
    assert "was trained on" in child.report_path.read_text()
    both = kc.compare([run, child], out=tmp_path / "both").path
    for name in ("md", "csv", "tex", "json"):
        assert "was trained on" in (both / f"comparison.{name}").read_text()
    with zipfile.ZipFile(child.model_path) as archive:
        stored = archive.read("keras_caption.json").decode()
    assert "IMG_" not in stored and str(photos) not in stored


def test_a_source_loses_copies_of_what_is_held_out_even_beyond_the_limit(photos, tmp_path):
    for seed in [*range(30), 77]:
        save(tmp_path / "train" / f"{seed}.png", seed, 0.5, caption=f"copy{seed}")
    album(tmp_path / "val", [78])
    settings = QUICK | {"data.limit": 1, "sources": [{"source": str(tmp_path)}]}
    words = tiny.experiment(tmp_path / "run", settings, data=photos).vocabulary.words
    train = kc.load_dataset(photos).split("train")
    expected = {example.captions[0].replace("a photograph of thing", "copy") for example in train}
    assert {word for word in words if word.startswith("copy")} == expected | {"copy77"}


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "id,text\n1,A cat"), ("a.txt", '["A cat"]'), ("a.txt", "a.jpg#0\tA cat")],
)
def test_a_table_is_not_read_as_lines(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    source = {"source": str(tmp_path / name), "lines": True}
    with pytest.raises(CaptionError, match="text_only"):
        tiny.experiment(tmp_path / "run", {"sources": [source]}).vocabulary  # noqa: B018


def test_a_limit_is_unbiased_nested_and_free_of_the_order(tmp_path):
    rows = [(f"{n:03}.jpg", "a cat" if n < 100 else "a dog", "train") for n in range(200)]

    def chosen(rows, limit):
        table = tiny.write_table(tmp_path, [*rows, ("v.jpg", "a cow", "val")])
        dataset = tiny.experiment(None, {"data.limit": limit}, data=table).dataset
        return {example.id for example in dataset.split("train")}

    assert 15 < sum(name < "100" for name in chosen(rows, 50)) < 35
    assert chosen(rows, 20) < chosen(rows, 50) == chosen(rows[::-1], 50)


def test_a_run_keeps_its_split_when_copies_change_their_age(tmp_path):
    folder = album(tmp_path / "photos", range(100))
    for seed in range(100):
        save(folder / f"copy {seed}.jpg", seed, 0.5, 50)
    run = tiny.experiment(tmp_path / "run", QUICK, data=folder).run()
    before = kc.load_dataset(folder).fingerprint()
    for original in folder.glob("IMG_*.jpg"):
        os.utime(original)
    assert kc.load_dataset(folder).fingerprint() != before
    assert kc.Experiment(out=run.path, resume=True).run().metrics == run.metrics


@pytest.fixture(scope="module")
def released(photos):
    """A run on a limited automatic split, whose folder and model are as the release left them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "selects_by_name", True)
        experiment = tiny.experiment(photos.with_name("old"), LIMITED, data=photos)
        experiment._preparation.reader = DataReader(Run(photos.with_name("old")))
        return experiment.run()


LIMITED = QUICK | {"data.limit": {"train": 8}}


def test_a_released_run_keeps_its_images_and_its_comparison_follows(released, photos, tmp_path):
    names = sorted(path.name for path in photos.glob("*.jpg"))
    draws = {name: hashlib.sha256(name.encode()).digest()[0] / 256 for name in names}
    resumed = kc.Experiment(out=released.path, resume=True).dataset
    first_rows = [name for name in names if draws[name] > 0.2][:8]
    assert [example.id for example in resumed.split("train")] == first_rows

    shutil.copytree(released.path, tmp_path / "own/seed-0")
    (tmp_path / "own/seed-0/metrics.json").unlink()
    settings = tiny.SETTINGS | LIMITED
    result = kc.compare(models=["own"], data=photos, settings=settings, seeds=2, out=tmp_path)
    for run in result.runs["own"]:
        for name in ("train.txt", "test.txt"):
            assert (run.path / "splits" / name).read_text() == (
                released.path / "splits" / name
            ).read_text()


def test_a_released_model_is_not_silently_scored_on_todays_split(released, photos, tmp_path):
    with (
        zipfile.ZipFile(released.model_path) as new,
        zipfile.ZipFile(tmp_path / "old.keras", "w") as old,
    ):
        spec = json.loads(new.read("keras_caption.json")) | {"format_version": 3}
        del spec["trained_on"], spec["has_unrecorded_images"]
        old.writestr("keras_caption.json", json.dumps(spec))
        old.writestr("model.weights.h5", new.read("model.weights.h5"))
    captioner = kc.Captioner.load(tmp_path / "old.keras")
    assert "--split-lists" in str(captioner.evaluate(photos, metrics=["CIDEr"]).warnings)
    as_advised = kc.load_dataset(photos, split_lists=released.path / "splits")
    assert not leaks(captioner.evaluate(as_advised, metrics=["CIDEr"]).warnings)
