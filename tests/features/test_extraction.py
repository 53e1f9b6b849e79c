import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from keras_caption import checksums
from keras_caption.backbones import resolve_backbone
from keras_caption.cli import main
from keras_caption.data.dataset import Example
from keras_caption.errors import DataError
from keras_caption.features import extraction
from keras_caption.features.extraction import extract_features
from keras_caption.progress import verbosity
from tests.backbones.checkpoints import TinyResNet

SPEC = resolve_backbone("patches").model_copy(update={"channels": 3})


class PixelBackbone:
    """Its features are the 7x7 image itself, so a test knows what every row must hold."""

    def __init__(self):
        self.loads = self.views = 0
        self.interrupt_after = None

    def load(self, spec, precision, weights):
        self.loads += 1
        return self

    def prepare(self, image):
        return np.asarray(image)

    def features(self, batch):
        if self.views == self.interrupt_after:
            raise KeyboardInterrupt
        self.views += len(batch)
        return batch.astype(np.float16)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def backbone(monkeypatch):
    backbone = PixelBackbone()
    monkeypatch.setattr(extraction, "load_backbone", backbone.load)
    return backbone


def pixels(seed):
    return np.random.default_rng(seed).integers(0, 256, (7, 7, 3), np.uint8)


def draw(folder, count):
    folder.mkdir(exist_ok=True)
    for seed in range(count):
        Image.fromarray(pixels(seed)).save(folder / f"{seed}.png")
    return examples_in(folder, count)


def examples_in(folder, count):
    return [Example(str(n), f"{n}.png", folder / f"{n}.png", (), "train") for n in range(count)]


def test_every_image_gets_its_own_features_and_a_rerun_loads_nothing(backbone, tmp_path):
    examples = draw(tmp_path, 40)
    extract_features(examples, SPEC)
    store, failures = extract_features(examples[::-1], SPEC)
    np.testing.assert_array_equal(store.read(examples), [pixels(n) for n in range(40)])
    assert (failures, backbone.loads, backbone.views) == ({}, 1, 40)


def test_mirrored_views_are_added_to_a_plain_cache(backbone, tmp_path):
    examples = draw(tmp_path, 2)
    store, _ = extract_features(examples, SPEC)
    with pytest.raises(DataError, match=r"No mirrored features .* 1\.png"):
        store.read(examples, [False, True])
    store, _ = extract_features(examples, SPEC, mirrored=True)
    expected = [pixels(0), np.fliplr(pixels(1))]
    np.testing.assert_array_equal(store.read(examples, [False, True]), expected)
    assert backbone.views == 4


def test_a_moved_image_is_reused_and_a_changed_one_is_not(backbone, tmp_path):
    extract_features(draw(tmp_path / "old", 3), SPEC)
    shutil.move(tmp_path / "old", tmp_path / "new")
    Image.fromarray(pixels(99)).save(tmp_path / "new" / "1.png")
    examples = examples_in(tmp_path / "new", 3)
    store, _ = extract_features(examples, SPEC)
    np.testing.assert_array_equal(store.read(examples), [pixels(0), pixels(99), pixels(2)])
    assert backbone.views == 4


def test_copies_of_an_image_share_one_row(backbone, tmp_path):
    examples = draw(tmp_path, 20)
    for copy in (1, 19):
        shutil.copy(examples[0].path, examples[copy].path)
    store, _ = extract_features(examples, SPEC)
    np.testing.assert_array_equal(store.read([examples[1], examples[19]]), [pixels(0)] * 2)
    assert backbone.views == 18


def test_an_image_that_changes_during_extraction_is_not_cached(backbone, tmp_path, monkeypatch):
    def change_then_load(spec, precision, weights):
        Image.fromarray(pixels(99)).save(tmp_path / "0.png")
        return backbone

    monkeypatch.setattr(extraction, "load_backbone", change_then_load)
    examples = draw(tmp_path, 2)
    store, failures = extract_features(examples, SPEC)
    assert "changed during" in failures["0"]
    assert [store.has(one) for one in examples] == [False, True]


def test_another_backbone_or_precision_has_its_own_features(backbone, tmp_path):
    examples = draw(tmp_path, 1)
    other = SPEC.model_copy(update={"checksum": "other"})
    choices = [(SPEC, "float32"), (SPEC, "bfloat16"), (other, "float32")]
    identities = {extract_features(examples, *choice)[0].identity for choice in choices}
    assert len(identities) == backbone.views == 3


def test_bad_images_are_named_and_the_rest_finish(backbone, tmp_path):
    examples = draw(tmp_path, 6)
    examples[0].path.unlink()
    examples[2].path.write_bytes(examples[2].path.read_bytes()[:80])
    examples[4].path.write_bytes(b"")
    examples[5].path.write_bytes(b"")
    store, failures = extract_features(examples, SPEC)
    assert sorted(failures) == ["0", "2", "4", "5"]
    assert all(f"{id}.png" in message for id, message in failures.items())
    good = [one for one in examples if store.has(one)]
    np.testing.assert_array_equal(store.read(good), [pixels(1), pixels(3)])


def test_no_image_at_all_is_refused_before_the_backbone_loads(backbone, tmp_path):
    with pytest.raises(DataError, match="--images"):
        extract_features(examples_in(tmp_path, 2), SPEC)
    assert backbone.loads == 0


def test_an_interrupted_run_keeps_its_batches(backbone, tmp_path):
    examples = draw(tmp_path, 40)
    backbone.interrupt_after = extraction.BATCH_SIZE
    with pytest.raises(KeyboardInterrupt):
        extract_features(examples, SPEC)
    backbone.interrupt_after = None
    store, _ = extract_features(examples, SPEC)
    np.testing.assert_array_equal(store.read(examples), [pixels(n) for n in range(40)])
    assert backbone.views == 40


def test_a_warning_from_a_decoding_thread_is_printed_as_a_note(backbone, tmp_path, capsys):
    Image.new("I;16", (7, 7), 4095).save(tmp_path / "0.png")
    with verbosity(True):
        extract_features(examples_in(tmp_path, 1), SPEC)
    assert f"warning: {tmp_path / '0.png'} is nearly black" in capsys.readouterr().err


@pytest.fixture(scope="module")
def captioned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captioned")
    for one in draw(folder, 4):
        one.path.with_suffix(".txt").write_text("some noise")
    return folder


# The folder's name is the one that the first release gave it.
FOLDER = "features/patches-03924f79cbff0f4c-float32"
LIKE_OURS = [f"{FOLDER}/{name}" for name in ("manifest.json", "index.bin", "rows-00000.f16")]
OTHERS = [
    "checksums/identities-1.json",
    "checksums/.draft-1",
    f"{FOLDER}/notes.txt",
    "features/a.npy",
]
CONTENTS = st.sampled_from([b"{}", b'{"format": 1}', b'{"a.jpg": ["md5", "00"]}']) | st.binary()


@settings(max_examples=25)
@given(st.dictionaries(st.sampled_from(LIKE_OURS + OTHERS), CONTENTS, min_size=1, max_size=3))
@example(dict.fromkeys(OTHERS, b"{}"))
@example({f"{FOLDER}/index.bin": b"mine"})
def test_other_files_in_the_cache_are_left_as_they_were(captioned, files):
    backbone = PixelBackbone()
    backbone.features = lambda batch: np.ones((len(batch), 2, 2, 256), np.float16)
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_CAPTION_CACHE", cache)
        patch.setattr(checksums, "SETTLED_SECONDS", -1)
        patch.setattr(extraction, "load_backbone", backbone.load)
        for name, content in files.items():
            Path(cache, name).parent.mkdir(parents=True, exist_ok=True)
            Path(cache, name).write_bytes(content)
        status = main(["extract", f"--data={captioned}", "--backbone=patches", "--grid=2"])
        assert status == (0 if files.keys().isdisjoint(LIKE_OURS) else 2)
        assert {name: Path(cache, name).read_bytes() for name in files} == files


def test_the_command_exits_with_1_until_a_bad_image_is_repaired(tmp_path, capsys):
    photos = tmp_path / "photos"
    for one in draw(photos, 4):
        one.path.with_suffix(".txt").write_text("some noise")
    (photos / "2.png").write_bytes(b"no image")
    command = ["extract", "--data", str(photos), "--backbone", TinyResNet().save(tmp_path / "net")]

    assert main([*command, "--quiet"]) == 1
    printed = capsys.readouterr()
    assert "3 of 4 images" in printed.out
    assert "2.png" in printed.err
    draw(photos, 4)
    assert main(command) == 0
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--precision", "bf16"])
