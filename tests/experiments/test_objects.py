"""An experiment with a model instance, a data set in memory, an optimizer and callbacks."""

import csv
import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
from keras import callbacks as stock
from keras.optimizers import SGD, Adam

import keras_caption as kc
from keras_caption.data import Dataset, Example
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments import runner
from keras_caption.inference.model_file import load_model
from keras_caption.models.registry import entry_of
from keras_caption.progress import CaptionWarning
from tests import tiny
from tests.own_model import OwnModel

# The recipe's rates would contradict an optimizer.
SETTINGS = {key: value for key, value in tiny.SETTINGS.items() if "learning_rate" not in key}
STEPS = 3


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(runner, "write_run_report", lambda *_: None)


def experiment(out=None, settings=None, model="own", **arguments):
    return kc.Experiment(model, out=out, settings=SETTINGS | (settings or {}), **arguments)


def in_memory():
    demo = kc.load_dataset("demo").examples
    rows = [
        Example(n, e.file_name, str(e.path), list(e.captions), e.split) for n, e in enumerate(demo)
    ]
    return Dataset("shapes", "mine", rows)


class Tracker(stock.Callback):
    """Uses what the callbacks of MLflow and Weights & Biases use."""

    def __init__(self):
        super().__init__()
        self.events, self.rates = [], []

    def on_train_begin(self, logs=None):
        self.events.append("begin")
        self.config = json.dumps(self.model.optimizer.get_config())
        self.model.summary(print_fn=lambda *_, **__: None)

    def on_batch_end(self, batch, logs=None):
        self.events.append((batch, int(self.model.optimizer.iterations.numpy())))
        self.rates.append(self.model.optimizer.learning_rate.numpy().item())
        self.batch_logs = logs

    def on_test_end(self, logs=None):
        self.events.append(sorted(logs))

    def on_epoch_end(self, epoch, logs=None):
        assert self.batch_logs.items() <= logs.items()
        self.events.append(f"{epoch + 1} of {self.params['epochs']}, {self.params['steps']} steps")

    def on_train_end(self, logs=None):
        self.events.append("end")


def test_callbacks_see_both_stages_as_one_fit_and_change_nothing(tmp_path, finished_run):
    tracker = Tracker()
    callbacks = [
        tracker,
        stock.CSVLogger(tmp_path / "log.csv"),
        stock.TensorBoard(tmp_path / "board", update_freq=1),
        stock.ModelCheckpoint(tmp_path / "best.keras", "val_cider", save_best_only=True),
    ]
    run = tiny.experiment(tmp_path / "run", callbacks=callbacks).run()
    assert tiny.outcome(run) == tiny.outcome(finished_run)
    expected = ["begin"]
    for epoch, done in enumerate((0, STEPS, 0), 1):
        expected += [(step, done + step + 1) for step in range(STEPS)]
        expected += [["accuracy", "cider", "loss"], f"{epoch} of 3, {STEPS} steps"]
    assert tracker.events == [*expected, "end"]
    logged = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    for row, kept in zip(logged, run.history, strict=True):
        for key in kept.keys() - {"stage", "epoch", "seconds"}:
            assert row[key] == ("NA" if kept[key] is None else str(kept[key]))
    assert list(tmp_path.glob("board/validation/events.*"))
    best, kept = (load_model(path) for path in (tmp_path / "best.keras", run.model_path))
    np.testing.assert_equal(best.get_weights(), kept.get_weights())


def test_an_instance_is_trained_in_place_on_a_dataset_with_an_optimizer(tmp_path):
    one_plain_step = {"cross_entropy.batch_size": 24, "cross_entropy.label_smoothing": 0}
    data, arguments = in_memory(), {"settings": tiny.QUICK | one_plain_step}
    maker = experiment(data=data, backbone="patches", **arguments)
    sizes = len(maker.vocabulary), maker.create_model().feature_shape, 40
    sizes = dict(zip(("vocabulary_size", "feature_shape", "max_length"), sizes, strict=True))
    model = OwnModel(dropout=0.0, **sizes)
    model.build()
    model.embedding.trainable = False
    # Keras's own step on the one batch is the oracle. It has no clipping, unlike the recipe.
    twin = OwnModel(dropout=0.0, **sizes)
    twin.build()
    twin.set_weights(model.get_weights())
    twin.embedding.trainable = False
    twin.compile(SGD(5.0), run_eagerly=True)
    twin.train_on_batch(*maker.batches()[0])

    arguments |= {"data": data, "backbone": "patches", "optimizer": SGD(5.0)}
    run = experiment(tmp_path / "a", model=model, **arguments).run()
    saved = load_model(run.model_path)
    for ours, kept, theirs in zip(model.weights, saved.weights, twin.weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
        np.testing.assert_equal(np.array(ours), np.array(kept))
    assert (run.recipe.architecture["dropout"], run.history[0]["learning_rate"]) == (0, 5)
    assert run.metrics["test"]["data"] == "shapes"
    assert kc.Captioner(model).vocabulary == maker.vocabulary

    with pytest.raises(ConfigError, match="Python object that it cannot make"):
        kc.Experiment(config=run.path / "config.yaml")
    with pytest.raises(ConfigError, match=r"Cannot resume .* with a model instance"):
        experiment(run.path, model=model, resume=True, **arguments | {"optimizer": SGD(5.0)}).run()

    other = kc.Run(shutil.copytree(run.path, tmp_path / "b"))
    objects = run.recipe.objects | {"cross_entropy_optimizer": "Adam()"}
    other.write_recipe(run.recipe.model_copy(update={"objects": objects}))
    assert list(kc.compare([run, other], out=tmp_path / "both").runs) == ["a", "b"]


def test_callbacks_set_the_rate_and_end_a_stage(tmp_path):
    def stop(batch, logs):
        tracker.model.stop_training |= "reward" in logs and batch == 1

    tracker = Tracker()
    callbacks = [
        tracker,
        stock.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=99),
        stock.EarlyStopping("val_accuracy", patience=2, min_delta=999),
        stock.LambdaCallback(on_train_batch_end=stop),
    ]
    optimizer = {"cross_entropy": Adam(0.5), "scst": lambda: SGD(0.125)}
    epochs = {"cross_entropy.epochs": 9, "scst.epochs": 9}
    run = experiment(tmp_path, epochs, optimizer=optimizer, callbacks=callbacks).run()
    assert [row["learning_rate"] for row in run.history] == [0.5, 0.5, 0.25, 0.125]
    assert tracker.rates == [0.5] * 2 * STEPS + [0.25] * STEPS + [0.125] * 2


@pytest.mark.slow
def test_a_run_resumes_only_with_the_same_objects(tmp_path):
    def attempt(out, rate=0.03, **arguments):
        schedule = keras.optimizers.schedules.CosineDecay(rate, 6)
        given = {"data": in_memory(), "backbone": "patches", "optimizer": Adam(schedule)}
        settings = tiny.NO_SCST | {"runtime.checkpoint_minutes": 0}
        return experiment(tmp_path / out, settings, resume=True, **given | arguments).run()

    crash = stock.LambdaCallback(on_epoch_begin=lambda epoch, _: 1 / (1 - epoch))
    with pytest.raises(ZeroDivisionError):
        attempt("broken", callbacks=[crash])
    best_only = stock.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True)
    for arguments, message in [
        ({"optimizer": None}, "cross_entropy_optimizer was Adam"),
        ({"rate": 0.01}, r"Cannot resume.*0\.03.*0\.01"),
        ({"data": None}, "'shapes', was a Dataset in memory"),
        ({"callbacks": [best_only]}, "with ModelCheckpoint: no checkpoint holds"),
        ({"callbacks": [stock.EarlyStopping()]}, "Cannot resume.*EarlyStopping"),
    ]:
        with pytest.raises(ConfigError, match=message):
            attempt("broken", **arguments)
    resumed = attempt("broken", callbacks=[history := stock.History()])
    assert history.epoch == [1]
    assert tiny.outcome(resumed) == tiny.outcome(attempt("whole"))


def used():
    (optimizer := Adam()).build([keras.Variable(0.0)])
    return optimizer


def made(**options):
    return kc.create_model("own", 9, (7, 7, 3), **options)


REFUSED = {
    r"cross_entropy\.clip_norm would have no effect": lambda: {
        "optimizer": Adam(),
        "settings": {"cross_entropy.clip_norm": 2},
    },
    "is not a Keras optimizer": lambda: {"optimizer": "adam"},
    "used already": lambda: {"optimizer": used()},
    "no stage 'xe'": lambda: {"optimizer": {"xe": Adam()}},
    "of its own": lambda: {"optimizer": dict.fromkeys(("cross_entropy", "scst"), Adam())},
    r"scst\.epochs is 0": lambda: {"optimizer": {"scst": Adam()}, "settings": tiny.NO_SCST},
    "Give a function": lambda: {"optimizer": Adam(), "settings": {"refit": True}},
    "in scst a schedule does": lambda: {
        "optimizer": Adam(),
        "callbacks": [stock.ReduceLROnPlateau()],
    },
    "in cross_entropy a schedule does": lambda: {
        "optimizer": Adam(keras.optimizers.schedules.CosineDecay(0.1, 9)),
        "callbacks": [stock.LearningRateScheduler(float)],
    },
    "select_by": lambda: {"callbacks": [stock.EarlyStopping(restore_best_weights=True)]},
    "resume=True": lambda: {"callbacks": [stock.BackupAndRestore("backup")]},
    "SwapEMAWeights": lambda: {"callbacks": [stock.SwapEMAWeights()]},
    "not a keras.callbacks.Callback": lambda: {"callbacks": [print]},
    "not a model's name": lambda: {"model": keras.Sequential()},
    "Unlisted is not registered": lambda: {
        "model": type("Unlisted", (OwnModel,), {})(
            vocabulary_size=9, feature_shape=(1, 1, 1), max_length=5
        )
    },
    "vocabulary_size is 9, but this data needs": lambda: {"model": made()},
    "'architecture' cannot be set": lambda: {
        "model": made(),
        "settings": {"architecture.width": 8},
    },
    "precision cannot be changed": lambda: {"model": made(precision="mixed_bfloat16")},
    "trained once": lambda: {"model": made(), "settings": {"refit": True}},
    "made for other words": lambda: {
        "model": experiment(settings={"data.style": "plain"}).create_model()
    },
    r"takes no data\.images": lambda: {"data": in_memory(), "images": "."},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_obeyed_is_refused_before_any_work(message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        experiment(tmp_path / "run", **REFUSED[message]()).run()
    assert not (tmp_path / "run").exists()


def test_what_gives_way_is_named():
    with pytest.warns(CaptionWarning, match=r"the config's cross_entropy\.optimizer"):
        kc.Experiment(config="paper-merge", optimizer=Adam())
    (model := made()).compile("adam")
    with pytest.warns(CaptionWarning, match="compiled with"):
        experiment(model=model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"captions": "a dog"}, "must be a list of strings"),
        ({"split": "validation"}, "one of train, val, test"),
        ({"path": np.zeros((2, 2, 3))}, "name the image's file"),
        ({"id": "1"}, "2 examples have the id '1'"),
    ],
)
def test_a_faulty_example_is_named(change, message):
    first, second = in_memory().examples[:2]
    with pytest.raises(DataError, match=message):
        experiment(data=Dataset("mine", "mine", [dataclasses.replace(first, **change), second]))


@pytest.mark.parametrize("name", ["lstnet", "transformer", "merge-lstm", "merge-attn-before"])
def test_an_instance_is_saved_under_the_name_that_fits_it(name):
    entry = kc.models.model_entry(name)
    assert entry_of(entry.model_class(9, (2, 2, 3), 5, **entry.defaults)).name == name


KINDS = [
    name
    for name, kind in vars(keras.optimizers).items()
    if isinstance(kind, type) and keras.optimizers.Optimizer in kind.__mro__[1:]
]
WRAPPED = {
    "LossScaleOptimizer": lambda: [Adam(0.03, use_ema=True, ema_momentum=0.5)],
    "MultiOptimizer": lambda: [keras.optimizers.OptimizerMap(Adam(0.03), {".*bias": SGD(0.1)})],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_every_keras_optimizer_lowers_the_loss(name, tmp_path):
    optimizer = getattr(keras.optimizers, name)(*WRAPPED.get(name, lambda: [0.03])())
    settings = tiny.NO_SCST | {"runtime.xla": "auto", "architecture.dropout": 0}
    settings |= {"cross_entropy.batch_size": 24, "cross_entropy.epochs": 3, "scoring.test": False}
    first, *_, last = experiment(tmp_path, settings, optimizer=optimizer).run().history
    assert last["loss"] < first["loss"]
