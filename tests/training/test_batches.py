from collections import Counter

import numpy as np
import pytest
from scipy import ndimage, special

from keras_caption import create_model
from keras_caption.data import Example
from keras_caption.decoding.settings import Decoding
from keras_caption.names.name_list import CUES, PLACEHOLDERS
from keras_caption.text import END, START, UNKNOWN, Vocabulary
from keras_caption.training.augmentation import Augmentation, resampling
from keras_caption.training.batches import Batches, Corpus, Part
from keras_caption.training.devices import Devices
from keras_caption.training.objectives import REHEARSAL
from keras_caption.training.settings import CrossEntropyStage, Runtime, SelfCriticalStage
from keras_caption.training.stage import StageRunner, TrainingContext

CAPTION_COUNTS = [1, 5, 7, 2, 5, 3, 5]
WORDS = [f"w{image}-{number}" for image, n in enumerate(CAPTION_COUNTS) for number in range(n)]
VOCABULARY = Vocabulary(WORDS)


class NumberedFeatures:
    def read(self, examples, mirrored=None):
        signs = np.where(mirrored, -1, 1) if mirrored else 1
        numbers = np.array([1 + int(example.id) for example in examples]) * signs
        return numbers[:, None, None, None] * np.ones((3, 3, 40), "float16")


def batches(shards=1, seed=0, **augmentation):
    examples = [Example(str(n), "", None, (), "train") for n in range(len(CAPTION_COUNTS))]
    tokens = [[[f"w{i}-{n}"] * (n + 1) for n in range(c)] for i, c in enumerate(CAPTION_COUNTS)]
    corpus = Corpus(examples, tokens, VOCABULARY, 40)
    return Batches(corpus, NumberedFeatures(), 4, shards, 5, Augmentation(**augmentation), (seed,))


def shards_of(source, epoch, wanted=(0,)):
    return [s for step in range(source.steps_per_epoch) for s in source.batch(epoch, step, wanted)]


def first_words(source, epoch):
    for shard in shards_of(source, epoch):
        for features, targets in zip(shard.features, shard.targets, strict=True):
            for word in VOCABULARY.tokens(targets[:, 0]):
                assert word.startswith(f"w{int(features.flat[0]) - 1}-")
                yield word


def test_an_epoch_has_each_caption_once_and_extra_captions_take_turns():
    first, second = (Counter(first_words(batches(), epoch)) for epoch in (0, 1))
    assert set(first.values()) == {1}
    assert len(first) == len(WORDS) - 2
    assert set(first + second) == set(WORDS)


@pytest.mark.parametrize(("is_scst", "per_epoch"), [(False, 2), (True, 0)])
def test_further_sources_get_their_share_and_their_examples_take_turns(is_scst, per_epoch):
    examples = [Example(str(n), "", None, (), "train") for n in range(11)]
    parts = [Part(4), Part(6, start=7, weight=0.5, scst_weight=0), Part(1, 8, 0.75, 0.75)]
    corpus = Corpus(examples, [[["w0-0"]]] * 11, VOCABULARY, 40, parts)
    source = Batches(corpus, NumberedFeatures(), 4, 1, 1, Augmentation(), (0,), is_scst)
    taken = []
    for epoch in range(3):
        shards = shards_of(source, epoch)
        seen = [pair for s in shards for pair in np.c_[s.images, s.starts][s.present].tolist()]
        assert sorted(image for image, start in seen if start == 1) == [0, 1, 2, 3]
        assert [image for image, start in seen if start == 8] == [10] * 3
        taken += [image for image, start in seen if start == 7]
        assert len(taken) == per_epoch * (epoch + 1)
    assert sorted(taken) == list(range(4, 4 + 3 * per_epoch))


def test_order_depends_on_seed_and_epoch_alone():
    order = list(first_words(batches(), 3))
    assert order == list(first_words(batches(), 3))
    assert order != list(first_words(batches(), 4))
    assert order != list(first_words(batches(seed=1), 3))


def test_shards_and_late_starts_are_pieces_of_the_same_batches():
    changes = {"crop": 0.5, "channel_dropout": 0.5, "mirror": True}
    _, whole = shards_of(batches(**changes), 2)
    halves = batches(shards=2, **changes).batch(2, 1, [0, 1])
    for name in ("images", "present", "features", "channel_scales", "targets"):
        joined = np.concatenate([getattr(half, name) for half in halves])
        np.testing.assert_array_equal(joined, getattr(whole, name))
    assert {(half.batch_images, half.batch_tokens) for half in halves} == {
        (3, np.count_nonzero(whole.targets))
    }


def test_most_tokens_is_the_fullest_shard():
    source = batches(shards=2)
    shards = [s for epoch in range(3) for s in shards_of(source, epoch, [0, 1])]
    assert source.most_tokens(3) == max(np.count_nonzero(shard.targets) for shard in shards)


def test_a_stage_gets_its_batches_in_order_with_their_channels_dropped():
    source = batches(channel_dropout=0.5)
    model = create_model("merge-lstm", len(VOCABULARY), (3, 3, 40), text_units=2, merge_units=2)
    devices = Devices(Runtime(precision="float32"))
    context = TrainingContext(
        model, source.corpus, source.store, source.augmentation, devices, Decoding(), seed=0
    )
    runner = StageRunner(context, CrossEntropyStage(epochs=1, batch_size=2))
    pairs = zip(runner.epoch(0, 1), shards_of(runner.batches, 0)[1:], strict=True)
    for (_, (features,)), shard in pairs:
        np.testing.assert_array_equal(features, shard.features * shard.channel_scales)


@pytest.mark.parametrize("candidates", ["beam", "sample"])
def test_scst_rehearses_a_masked_caption_by_plain_cross_entropy(candidates):
    masked = [CUES["animal"], PLACEHOLDERS[0], "runs"]
    vocabulary, stage = Vocabulary(masked), {"epochs": 1, "batch_size": 2, "count": 2}
    examples = [Example(str(n), "", None, (), "train") for n in range(2)]
    # No candidate can hold the reference's word, so none has an advantage.
    corpus = Corpus(examples, [[["otter"]]] * 2, vocabulary, 6, masked=[[masked], []])
    sizes = {"text_units": 2, "merge_units": 2, "dropout": 0}
    model = create_model("merge-lstm", len(vocabulary), (3, 3, 40), 6, **sizes)
    words = [*vocabulary.encode(masked), END]
    logits = model((NumberedFeatures().read(examples[:1]), np.int32([[[START, *words[:-1]]]])))
    expected = -special.log_softmax(logits[0, 0], axis=-1)[range(4), words].sum()

    parts = corpus, NumberedFeatures(), Augmentation(), Devices(Runtime(precision="float32"))
    settings = SelfCriticalStage(candidates=candidates, count_end=False, bleu_weight=0, **stage)
    runner = StageRunner(TrainingContext(model, *parts, Decoding(), seed=0), settings)
    [(loss, _)], _ = runner.step(next(runner.epoch(0, 0)), 0, 0)
    assert float(loss) == pytest.approx(REHEARSAL * expected / 4, rel=1e-4)


def test_rare_words_stay_apart_in_references_and_a_cut_caption_does_not_end():
    corpus = Corpus([None], [[["a", "x"], ["y", "a", "x", "a"]]], Vocabulary(["a"]), 3)
    assert corpus.references == [[[4, 5], [6, 4, 5, 4]]]
    assert corpus.targets[0].tolist() == [[4, UNKNOWN, END], [UNKNOWN, 4, UNKNOWN]]


def test_augmentation_differs_by_example_and_keeps_the_mean():
    source = batches(mirror=True, channel_dropout=0.25)
    shards = [shard for epoch in range(20) for shard in shards_of(source, epoch)]
    features = np.concatenate([shard.features * shard.channel_scales for shard in shards])
    assert 0.3 < np.mean(features.sum(axis=(1, 2, 3)) < 0) < 0.7
    assert np.mean(features == 0) == pytest.approx(0.25, abs=0.03)
    assert len({(grid == 0).tobytes() for grid in features}) > 100
    assert np.abs(features).mean() == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("degrees", [0, 20, 90])
def test_rotation_equals_scipy(degrees):
    grid = np.random.default_rng(0).random((7, 7))
    ours = resampling(7, 7, 1, np.zeros(2), np.radians(degrees)) @ grid.ravel()
    oracle = ndimage.rotate(grid, degrees, reshape=False, order=0, mode="nearest")
    np.testing.assert_allclose(ours.reshape(7, 7), oracle, atol=1e-5)


def test_a_crop_magnifies_its_window():
    columns = np.tile(np.arange(5.0), (5, 1))
    cropped = resampling(5, 5, 0.5, np.array([0, 0.18]), 0) @ columns.ravel()
    np.testing.assert_allclose(cropped[:5], [2, 2, 3, 3, 4], atol=1e-6)


def test_a_share_of_the_grids_is_resampled_and_none_is_blurred():
    changes = Augmentation(crop=0.5, rotation=90, window_probability=0.3)
    rng, grid = np.random.default_rng(0), np.arange(49.0).reshape(7, 7, 1) ** 2
    windows = [changes.window(grid, rng) for _ in range(400)]
    assert np.mean([(window != grid).any() for window in windows]) == pytest.approx(0.3, abs=0.06)
    assert np.isin(windows, grid).all()
    assert not changes.without_windows().needs_grid
