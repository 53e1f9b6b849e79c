"""Our work, through the code that the commands use. Each function sets up, and gives the work."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import shapes

from keras_caption.data import Example
from keras_caption.decoding.settings import Decoding
from keras_caption.metrics import Reward
from keras_caption.prefetch import mapped
from keras_caption.text import END, Vocabulary
from keras_caption.training.augmentation import Augmentation
from keras_caption.training.batches import Batches, Corpus
from keras_caption.training.settings import CrossEntropyStage, Runtime, SelfCriticalStage

Work = Callable[[], Any]
FORCED = Decoding(beam_size=shapes.BEAM, min_length=shapes.STEPS, max_length=shapes.STEPS)


class FeaturesInMemory:
    def __init__(self, images: int) -> None:
        self.features = shapes.features(images).astype("float16")

    def read(self, examples: list[Example]) -> np.ndarray:
        return self.features[: len(examples)]


def decode(
    images: int, name: str = "transformer", fused: bool = True, xla: bool = False, **options: Any
) -> Work:
    """`xla` is that of `Captioner.load`. On a CPU it is off unless the user asks for it."""
    from keras_caption.decoding.compiled import CompiledSearch
    from keras_caption.models import create_model

    model = create_model(name, shapes.WORDS, **options)
    search = CompiledSearch(model.for_inference() if fused else model, FORCED, xla)
    features = shapes.features(images)
    return lambda: search(features)


def decode_trained(model: str, photos: str, forced: bool) -> Work:
    """A trained model's search, on the features of 50 photographs."""
    from keras_caption import Captioner
    from keras_caption.features.extraction import extract_features

    captioner, paths = Captioner.load(model), sorted(Path(photos).iterdir())[:50]
    examples = [Example(path.name, path.name, path, (), "val") for path in paths]
    store, _ = extract_features(examples, *captioner.backend.backbone_specs())
    features = [store.read(examples)]
    steps = captioner.decoding().max_length
    decoding = captioner.decoding(beam_size=shapes.BEAM, min_length=steps if forced else 1)
    return lambda: captioner.search(features, decoding)


def process(arguments: list[str]) -> Work:
    """A whole Python process, from its start to its exit."""
    return lambda: subprocess.run([sys.executable, *arguments], check=True)


def caption(photos: str, model: str = "starter", **options: Any) -> Work:
    """Files to captions, with a model that is loaded and has captioned two of them."""
    from keras_caption import Captioner

    captioner, paths = Captioner.load(model, **options), sorted(Path(photos).iterdir())
    captioner.caption(paths[:2])
    return lambda: captioner.caption(paths)


def batches(channels: int, threads: int) -> Work:
    """The host's part of 100 training batches of 20 images, from a feature cache on disk."""
    from keras_caption.features.cache import CachedFeatures, FeatureCache, View

    folder, images = tempfile.TemporaryDirectory(), 2000
    cache = FeatureCache(Path(folder.name), (7, 7, channels))
    checksums = {Path(str(n)): f"{n:064x}" for n in range(images)}
    views = [View(checksum, False) for checksum in checksums.values()]
    features = shapes.features(100)[..., :channels].astype("float16")
    with cache.writing():
        for first in range(0, images, len(features)):
            cache.append(views[first : first + len(features)], features)
    examples = [Example(path.name, path.name, path, (), "train") for path in checksums]
    tokens = [[list(map(str, c)) for c in image] for image in shapes.natural_captions(images)]
    corpus = Corpus(examples, tokens, Vocabulary([]), shapes.MERGE_LENGTH)
    store, augmentation = CachedFeatures(cache, checksums), Augmentation(channel_dropout=0.25)
    source = Batches(corpus, store, 20, 1, shapes.CAPTIONS, augmentation, (0,))

    def work(folder: Any = folder) -> None:  # The folder lasts as long as the work.
        for _ in mapped(lambda step: source.batch(0, step, [0]), range(100), threads, threads):
            pass

    return work


def stage_step(
    name: str, captions: Any, words: int, length: int, scst: bool, **options: Any
) -> Work:
    """One whole update: the batch's packing, the gradients, clipping and the optimizer."""
    from keras_caption.models import create_model
    from keras_caption.training.devices import Devices
    from keras_caption.training.stage import StageRunner, TrainingContext

    vocabulary = Vocabulary([str(word) for word in range(4, words)])
    # The last token of each caption gives way to the end token.
    tokens = [[list(map(str, caption[:-1])) for caption in image] for image in captions]
    examples = [Example(str(n), "", None, (), "train") for n in range(len(tokens))]
    model = create_model(name, words, max_length=length, **options)
    if scst:
        # A new model's likeliest word is the end token, which would make the step unfairly short.
        model.word_bias.assign(np.where(np.arange(words) == END, -100.0, 0.0))
    context = TrainingContext(
        model,
        Corpus(examples, tokens, vocabulary, length),
        FeaturesInMemory(len(tokens)),
        Augmentation(),
        Devices(Runtime(precision="float32")),
        decoding=Decoding(max_length=length),
        seed=0,
    )
    stage = SelfCriticalStage if scst else CrossEntropyStage
    runner = StageRunner(context, stage(epochs=100, batch_size=len(tokens), learning_rate=1e-6))
    (batch,) = runner.epoch(0, 0)
    if scst:
        # A random model earns nothing, and equal rewards would leave no tokens to learn from.
        reward, chance = runner.objective.reward, np.random.default_rng(0)
        runner.objective.reward = lambda *given: reward(*given) + chance.random(given[1].shape[:2])

    def work() -> None:
        runner.step(batch, 0, 0)
        runner.optimizer.iterations.numpy()

    return work


def train(name: str = "transformer", tokens: int = shapes.TOKENS, **options: Any) -> Work:
    captions = shapes.full_captions()[..., :tokens]
    return stage_step(name, captions, shapes.WORDS, tokens, False, **options)


def scst_step() -> Work:
    captions = shapes.full_captions()[..., : shapes.STEPS]
    return stage_step("transformer", captions, shapes.WORDS, shapes.STEPS, True)


def merge_train() -> Work:
    captions = shapes.natural_captions(20)
    return stage_step("merge-attn-after", captions, shapes.MERGE_WORDS, shapes.MERGE_LENGTH, False)


def merge_by_prefix_expansion() -> Work:
    """The peer: the usual Keras model, with a padded row for each prefix of the same captions."""
    import keras
    from keras import layers

    length = shapes.MERGE_LENGTH
    image, words = keras.Input((shapes.CHANNELS,)), keras.Input((length,), dtype="int32")
    text = layers.LSTM(256, return_sequences=True)(layers.Embedding(shapes.MERGE_WORDS, 128)(words))
    weights = layers.Permute((2, 1))(layers.Dense(length, "softmax")(layers.Permute((2, 1))(text)))
    repeated = layers.RepeatVector(length)(layers.Dense(128, "relu")(image))
    merged = layers.Concatenate()([repeated, layers.Dense(128)(text * weights)])
    model = keras.Model([image, words], layers.Dense(shapes.MERGE_WORDS)(layers.LSTM(512)(merged)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    pooled = shapes.features(20).mean(axis=(1, 2))
    rows = [
        (pooled[number], [1, *caption[:end]] + [0] * (length - end - 1), caption[end])
        for number, captions in enumerate(shapes.natural_captions(20))
        for caption in captions
        for end in range(len(caption))
    ]
    images, prefixes, next_words = map(np.array, zip(*rows, strict=True))
    return lambda: model.train_on_batch([images, prefixes], next_words)


def extract(backbone: str) -> Work:
    from keras_caption.backbones import load_backbone, resolve_backbone

    loaded, pictures = load_backbone(resolve_backbone(backbone)), shapes.pictures()
    return lambda: loaded.features(pictures)


def reward() -> Work:
    rewarder = Reward(shapes.natural_captions(6000), count_end=False)
    candidates = np.zeros((20, shapes.CAPTIONS, shapes.MERGE_LENGTH), "int32")
    for rows, captions in zip(candidates, shapes.natural_captions(20, 1), strict=True):
        for row, caption in zip(rows, captions, strict=True):
            row[: len(caption) + 1] = [*caption, 2]
    return lambda: rewarder(np.arange(20), candidates)
