"""Comparisons that train."""

import gc
import json
from pathlib import Path

import keras
import pytest
from keras import ops

import keras_caption as kc
from keras_caption.cli import main
from keras_caption.comparison import sweep
from keras_caption.comparison.study import STUDIES, find_study, read_study
from keras_caption.errors import ConfigError, StorageError
from keras_caption.experiments import sources
from keras_caption.models import registry
from keras_caption.recipes.resolving import list_recipes

pytestmark = pytest.mark.filterwarnings("ignore::keras_caption.progress.CaptionWarning")

TINY = {
    "data.limit": 8,
    "cross_entropy.epochs": 1,
    "cross_entropy.batch_size": 8,
    "scst.epochs": 0,
    "decoding.method": "greedy",
    "runtime.xla": False,
    "scoring.metrics": ["BLEU-4", "CIDEr"],
}
STUDY = """
seeds: 1
shared: {model: bigram}
variants:
  narrow: {architecture.width: 2}
  wide: {architecture.width: 4}
"""


class Bigram(kc.CaptionModel):
    def __init__(self, vocabulary_size, feature_shape, max_length, width=2, **kwargs):
        super().__init__(vocabulary_size, feature_shape, max_length, **kwargs)
        self.projection = keras.layers.Dense(width)
        self.embedding = keras.layers.Embedding(vocabulary_size, width)
        self.classifier = keras.layers.Dense(vocabulary_size)

    def encode(self, features, training=False):
        return self.projection(ops.mean(features, axis=(1, 2)))

    def decode(self, memory, tokens, training=False):
        return self.classifier(self.embedding(tokens) + memory[:, None, None])


class Peeking(Bigram):
    def decode(self, memory, tokens, training=False):
        return super().decode(memory, ops.flip(tokens, axis=-1))


@pytest.fixture(autouse=True)
def bigram(monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    kc.register_model("bigram")(Bigram)
    kc.register_model("peeking")(Peeking)
    Path("study.yaml").write_text(STUDY)


@pytest.fixture
def started(monkeypatch):
    """The folders of the experiments that were run, in order."""
    folders, run = [], sweep.Experiment.run

    def recorded(experiment):
        folders.append(experiment.out.relative_to("out").as_posix())
        return run(experiment)

    monkeypatch.setattr(sweep.Experiment, "run", recorded)
    return folders


def models_and_graphs():
    gc.collect()
    return sum(type(thing).__name__ in ("Bigram", "FuncGraph") for thing in gc.get_objects())


def test_callbacks_watch_each_run_and_may_not_steer():
    def listed(name, seed):
        return [histories.setdefault((name, seed), keras.callbacks.History())]

    histories, arguments = {}, {"settings": TINY, "split": "val", "out": "out"}
    with pytest.raises(ConfigError, match="EarlyStopping would change what is compared"):
        kc.compare("study.yaml", callbacks=[keras.callbacks.EarlyStopping()], **arguments)
    result = kc.compare("study.yaml", callbacks=listed, **arguments)
    for name, [run] in result.runs.items():
        assert histories[name, 0].history["val_loss"] == [run.history[0]["val_loss"]]
    with pytest.raises(ConfigError, match="'callbacks' cannot be set"):
        kc.compare(["out/narrow", "out/wide"], callbacks=listed)


def test_a_study_grows_seed_by_seed_and_never_trains_twice(started, capsys):
    foreign = ["config.yaml", "splits/train.txt", ".draft-1", "wide/seed-0/checkpoints/mine.h5"]
    for name in foreign:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text("mine")
    first = kc.compare("study.yaml", settings=TINY, split="val", out="out")
    narrow = first.runs["narrow"][0]
    assert started == ["narrow/seed-0", "wide/seed-0"]
    assert first.summary["split"] == "val"
    assert narrow.metrics["test"] is None
    assert first.summary["differences"][0]["verdict"] == "cannot tell"
    history = narrow.history

    started.clear()
    held = models_and_graphs()
    flags = [f"--set={key}={json.dumps(value)}" for key, value in TINY.items()]
    assert main(["compare", "study.yaml", "--seeds", "2", "--out=out", "--overwrite", *flags]) == 0
    assert started == ["narrow/seed-0", "wide/seed-0", "narrow/seed-1", "wide/seed-1"]
    assert narrow.metrics["test"]["images"] == 8
    assert narrow.history == history  # Down to its seconds: it was only scored again.
    assert capsys.readouterr().out == Path("out/comparison.md").read_text(encoding="utf-8")
    variants = json.loads(Path("out/comparison.json").read_bytes())["variants"]
    assert [variant["seeds"] for variant in variants] == [[0, 1], [0, 1]]
    assert variants[0]["parameters"] < variants[1]["parameters"]
    assert kc.Run("out/narrow/seed-1").history[0]["loss"] != history[0]["loss"]
    assert models_and_graphs() <= held

    started.clear()
    kc.compare("study.yaml", settings=TINY, seeds=2, split="val", out="out")
    with pytest.raises(ConfigError, match=r"cross_entropy.epochs was 1 and is now 2"):
        kc.compare("study.yaml", settings=TINY | {"cross_entropy.epochs": 2}, out="out")
    assert started == []
    assert kc.compare("out", out="out").summary["variants"] == variants
    assert {Path("out", name).read_text() for name in foreign} == {"mine"}


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("{architecture.widht: 8}", "Variant 'last': Unknown setting 'architecture.widht'"),
        ("{model: lstnet, architecture.heads: 5}", "Variant 'last': .*multiple of the heads"),
        ("{scoring.metrics: [BLEU-4]}", "Variant 'last': The verdict rests on CIDEr"),
        ("{model: peeking}", "Variant 'last': Peeking.decode is not causal"),
        ("{runtime.strategy: multi-worker}", "one machine"),
        ("{data.limit: 6}", "'narrow' and 'last' use different data"),
        ("{architecture.width: 4}", "'wide' and 'last' come to the same recipe"),
    ],
)
def test_a_fault_in_the_last_variant_stops_the_first(last, message):
    Path("study.yaml").write_text(f"{STUDY}  last: {last}\n")
    with pytest.raises(kc.CaptionError, match=message):
        kc.compare("study.yaml", settings=TINY, out="out")
    assert not Path("out").exists()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "wide/seed-0/metrics.json",
        "wide/seed-0/config.yaml",
        "wide/seed-0/checkpoints/latest.npz",
    ],
)
def test_a_foreign_file_in_the_way_is_refused_before_any_training(started, name, overwrite):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    with pytest.raises(StorageError, match=Path(name).name):
        kc.compare("study.yaml", settings=TINY, out="out", overwrite=overwrite)
    assert (started, Path("out", name).read_text()) == ([], "mine")


def test_an_interruption_says_how_to_go_on(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt("Run the same command with --resume to go on.")

    monkeypatch.setattr(sweep.Experiment, "run", interrupt)
    with pytest.raises(KeyboardInterrupt, match=r"bigram, seed 0\. The same command continues"):
        kc.compare(models=["bigram"], settings=TINY)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*list_recipes(STUDIES)} - {"backbones-coco1k"}))
def test_every_study_that_needs_no_download_runs(name):
    if name.startswith("merge"):
        sizes = ("image_width", "embedding_width", "text_units", "text_width", "merge_units")
    else:
        sizes = ("width", "hidden_width")
    architecture = dict.fromkeys(sizes, 8) | ({"decoder_layers": 1} if "width" in sizes else {})
    settings = TINY | {"architecture": architecture, "data.split_lists": None}
    comparison = kc.compare(name, seeds=1, data="demo", backbone="patches", settings=settings)
    variants = comparison.summary["variants"]
    assert [variant["name"] for variant in variants] == list(read_study(find_study(name)).variants)
    assert all(variant["scores"]["CIDEr"] for variant in variants)
    assert comparison.report_path.is_file()


def test_a_sweep_reads_its_data_once_and_names_what_was_changed(monkeypatch):
    reads, read = [], sources.read_source
    monkeypatch.setattr(sources, "read_source", lambda *given: reads.append(given) or read(*given))
    result = kc.compare("study.yaml", settings=TINY, out="out")
    assert (len(result.runs), len(reads)) == (2, 1)
    assert result.summary["setup"].startswith(
        "Recipe: default, with cross_entropy.epochs=1, cross_entropy.batch_size=8, scst.epochs=0. "
        "Features: patches. Data: demo. Training images: 8."
    )
