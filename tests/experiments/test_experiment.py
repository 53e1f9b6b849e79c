import json
import shutil
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_caption as kc
from keras_caption.errors import ConfigError, DataError, TrainingError
from keras_caption.inference.model_file import load_model
from keras_caption.progress import CaptionWarning
from keras_caption.training.stage import StageRunner
from keras_caption.training.validation import Validator
from tests import tiny
from tests.tiny import QUICK


def validates_as(monkeypatch, *ciders):
    rows = iter({"val_loss": 1.0, "val_cider": cider} for cider in ciders)
    monkeypatch.setattr(Validator, "__call__", lambda _: next(rows))


def test_the_run_folder(finished_run):
    path = finished_run.path
    for name in ("model.keras", "config.yaml", "report.html", "checkpoints/latest.npz"):
        assert (path / name).stat().st_size
    assert [(row["stage"], row["epoch"]) for row in finished_run.history] == [
        ("cross_entropy", 1),
        ("cross_entropy", 2),
        ("scst", 1),
    ]
    metrics = finished_run.metrics
    assert (metrics["test"]["images"], metrics["test"]["decoding"]) == (24, "beam 3")
    assert metrics["versions"]["keras"] == keras.__version__
    assert metrics["versions"]["tensorflow"] == tf.__version__
    assert finished_run.read("inputs.json")["versions"]["keras_caption"] == kc.__version__
    assert (metrics["val"]["official_splits"], (path / "splits").exists()) == (True, False)
    best = max(row["val_cider"] for row in finished_run.history)
    assert metrics["val"]["scores"]["CIDEr"] == pytest.approx(best)
    logs = map(str, (path / "tensorboard").iterdir())
    events = [event for log in logs for event in tf.compat.v1.train.summary_iterator(log)]
    tagged = [e.step for e in events for v in e.summary.value if v.tag == "epoch/val_cider"]
    assert sorted(tagged) == [1, 2, 3]


@pytest.mark.slow
def test_config_yaml_reruns_the_run_and_the_seed_matters(finished_run, tmp_path):
    again = kc.Experiment(config=finished_run.path / "config.yaml", out=tmp_path / "again").run()
    other = kc.Experiment(finished_run.recipe, seed=1, out=tmp_path / "other").run()
    assert tiny.outcome(again) == tiny.outcome(finished_run) != tiny.outcome(other)


def test_a_worse_scst_leaves_the_cross_entropy_model(tmp_path, monkeypatch):
    validates_as(monkeypatch, 1.0, 3.0, 2.0)
    run = tiny.experiment(tmp_path).run()
    assert run.metrics["best"]["stage"] == "cross_entropy"
    paths = run.model_path, tmp_path / "checkpoints/best-cross-entropy.keras"
    np.testing.assert_equal(*(load_model(path).get_weights() for path in paths))


@pytest.mark.parametrize(
    "variant",
    [
        {"scst.baseline": "greedy", "scst.count": 1, "scst.candidates": "sample"},
        pytest.param({"scst.bleu_weight": 9}, marks=pytest.mark.slow),
        pytest.param({"scst.count_end": False}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_each_scst_variant_is_rewarded_differently(finished_run, tmp_path, variant):
    run = tiny.experiment(tmp_path, variant).run()
    assert run.history[1]["val_loss"] == finished_run.history[1]["val_loss"]
    assert run.history[2]["reward"] != finished_run.history[2]["reward"]


@pytest.mark.parametrize(
    "runtime",
    [
        {"precision": "mixed_float16"},
        pytest.param({"precision": "mixed_bfloat16"}, marks=pytest.mark.slow),
        pytest.param({"xla": True}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_each_runtime_learns_and_never_retraces(tmp_path, monkeypatch, finished_run, runtime):
    functions, function = [], tf.function

    def recorded(*arguments, **options):
        compiled = function(*arguments, **options)
        if arguments and arguments[0].__module__.startswith("keras_caption"):
            functions.append(compiled)
        return compiled

    monkeypatch.setattr(tf, "function", recorded)
    run = tiny.experiment(tmp_path, {"runtime": runtime, "scst.epochs": 2}).run()
    assert run.history[1]["val_loss"] == pytest.approx(
        finished_run.history[1]["val_loss"], rel=0.05
    )
    assert runtime.get("precision", "float32") in run.metrics["device"]
    traces = [compiled.experimental_get_tracing_count() for compiled in functions]
    assert len(traces) >= 8
    assert max(traces) == 1


@pytest.mark.parametrize(
    ("caption", "mode"),
    [
        ("一只狗在跑", "characters"),
        pytest.param("café एक कुत्ता दौड़ रहा", "words", marks=pytest.mark.slow),
    ],
)
def test_any_script_survives_from_file_to_score(tmp_path, caption, mode):
    data = tiny.copy_of_demo(tmp_path / "data", lambda _: [caption])
    run = tiny.experiment(tmp_path / "run", {"cross_entropy.epochs": 8}, data=data).run()
    predictions = json.loads((run.path / "predictions.json").read_text(encoding="utf-8"))
    assert {row["caption"] for row in predictions} == {caption}
    assert run.metrics["test"]["scores"]["BLEU-4"] == pytest.approx(100)
    assert "8% of the captions are distinct" in " ".join(run.metrics["test"]["warnings"])
    assert run.captioner().vocabulary.mode == mode


def test_uneven_captions_bad_images_and_unknown_words(tmp_path):
    def reword(example):
        if example.split == "val":
            return ["quite unheard of words"]
        return (example.captions * 2)[: (1, 5, 7)[int(example.file_name[-5]) % 3]]

    data = tiny.copy_of_demo(tmp_path / "data", reword)
    (data.parent / "train-0001.png").write_bytes(b"")
    (data.parent / "test-0002.png").unlink()
    with pytest.warns(CaptionWarning, match="validation words are unknown"):
        run = tiny.experiment(tmp_path / "run", data=data).run()
    assert set(run.metrics["failed_images"]) == {"train-0001.png", "test-0002.png"}
    assert run.metrics["test"]["images"] == 11
    assert "unheard" not in run.captioner().vocabulary.words


def test_imported_features_need_no_pictures_and_refuse_them(tmp_path, capsys):
    splits = ["train"] * 8 + ["val", "val", "test", "test"]
    data = tiny.write_table(
        tmp_path, [(f"{n}.jpg", f"word{n % 2} b", s) for n, s in enumerate(splits)]
    )
    features = tmp_path / "grids.hdf5"
    with h5py.File(features, "w") as file:
        for number in range(11):
            file[f"{number}_grids"] = np.full((49, 8), number % 2, "float16")
    experiment = tiny.experiment(tmp_path / "run", QUICK, data=data, features=features)
    with pytest.raises(DataError, match=r"11\.jpg"):
        experiment.run()
    assert not (tmp_path / "run").exists()

    with h5py.File(features, "a") as file:
        file["11_grids"] = np.ones((49, 8), "float16")
    run = experiment.run()
    with pytest.raises(ConfigError, match="imported features"):
        run.captioner().caption(np.zeros((9, 9, 3), "uint8"))
    flags = "--data", data, "--features", features, "--metrics", "BLEU-4", "CIDEr", "--json"
    _, output, _ = tiny.command(capsys, "evaluate", "--model", run.path, *flags)
    assert json.loads(output) == run.metrics["test"]


def test_fine_tuning_keeps_what_was_learned_and_adds_words(finished_run, tmp_path):
    data = tiny.copy_of_demo(tmp_path / "data", lambda example: [f"behold {example.captions[0]}"])
    frozen = tiny.SETTINGS | QUICK | {"cross_entropy.learning_rate": 1e-9, "text.as_written": False}
    arguments = {"data": data, "init_from": finished_run.path, "out": tmp_path / "run"}
    run = kc.Experiment(settings=frozen, **arguments).run()
    parent, child = load_model(finished_run.model_path), load_model(run.model_path)
    old, new = parent.model_spec, child.model_spec
    assert new.vocabulary.words == (*old.vocabulary.words, "behold")
    assert new.backbone == old.backbone
    kept = child.classifier.kernel.numpy()[:, :-1]
    np.testing.assert_allclose(kept, parent.classifier.kernel.numpy(), atol=1e-6)
    with pytest.raises(ConfigError, match="keeps the saved model's width: 16, not 8"):
        kc.Experiment(settings={"architecture.width": 8}, overwrite=True, **arguments).run()


def test_patience_waits_while_cider_is_nil_and_the_loss_falls(tmp_path, monkeypatch):
    epochs = [(5, 0.3), (4, 0.0), (3, 0.0), (3.5, 0.0), (1, 50.0)]
    rows = iter({"val_loss": loss, "val_cider": cider} for loss, cider in epochs)
    monkeypatch.setattr(Validator, "__call__", lambda _: next(rows))
    patient = tiny.NO_SCST | {"cross_entropy": {"epochs": 5, "patience": 1}}
    run = tiny.experiment(tmp_path, patient).run()
    assert (len(run.history), run.metrics["best"]["epoch"]) == (4, 3)


def test_a_history_that_is_open_in_excel_does_not_end_the_run(tmp_path, monkeypatch):
    def replace(draft, path, replace=Path.replace):
        if path.name == "history.csv":
            raise PermissionError(13, "Access is denied")
        return replace(draft, path)

    with monkeypatch.context() as patch, pytest.warns(CaptionWarning, match="Access is denied"):
        patch.setattr(Path, "replace", replace)
        assert tiny.experiment(tmp_path, QUICK).run().report_path.exists()
    assert len(kc.Experiment(out=tmp_path, resume=True).run().history) == 1


def test_the_advice_after_a_plugins_run_names_the_plugin(finished_run, tmp_path, capsys):
    run = shutil.copytree(finished_run.path, tmp_path / "run")
    resume = *tiny.train_arguments(run), "--resume"
    assert "--model own --plugin tests.own_model --data" in tiny.command(capsys, *resume)[2]
    config = (run / "config.yaml").read_text()
    pictures = tiny.copy_of_demo(tmp_path / "data", per_split=24)
    (run / "config.yaml").write_text(config.replace("source: demo", f"source: {pictures}"))
    (run / "inputs.json").unlink()
    assert "model.keras --plugin tests.own_model" in tiny.command(capsys, *resume)[2]


def test_scst_alone_starts_by_scoring_the_saved_model(finished_run, tmp_path):
    settings = {"cross_entropy.epochs": 0}
    run = tiny.experiment(tmp_path, settings, init_from=finished_run.model_path).run()
    assert [row["epoch"] for row in run.history] == [0, 1]
    assert run.history[0]["val_cider"] == pytest.approx(finished_run.metrics["best"]["val_cider"])


def test_the_average_is_validated_and_kept_but_not_trained_on(tmp_path, monkeypatch, finished_run):
    biases, step = [], StageRunner.step

    def watched(runner, *arguments):
        result = step(runner, *arguments)
        biases.append(runner.model.classifier.bias.numpy())
        return result

    monkeypatch.setattr(StageRunner, "step", watched)
    validates_as(monkeypatch, 1.0, 2.0)
    run = tiny.experiment(tmp_path, tiny.NO_SCST | {"cross_entropy.averaging": 0.75}).run()
    average = biases[0]
    for bias in biases[1:]:
        average = 0.75 * average + 0.25 * bias
    np.testing.assert_allclose(load_model(run.model_path).classifier.bias, average, atol=1e-6)
    assert run.history[1]["loss"] == pytest.approx(finished_run.history[1]["loss"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decoding.min_length": 39}, "min_length, 39, is over"),
        ({"architecture.width": 2**15}, "width is over"),
    ],
)
def test_a_model_that_could_not_be_loaded_is_not_trained(tmp_path, settings, message):
    with pytest.raises(ConfigError, match=message):
        tiny.experiment(tmp_path, settings).run()


def test_out_of_memory_names_the_setting(tmp_path, monkeypatch):
    def exhausted(*arguments):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr(StageRunner, "step", exhausted)
    with pytest.raises(TrainingError, match=r"Lower cross_entropy\.batch_size \(now 8\)"):
        tiny.experiment(tmp_path).run()


def test_runs_with_no_folder_named_do_not_collide(tmp_path, monkeypatch, finished_run):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished_run.path, "runs/own")
    assert tiny.experiment(None, resume=True).run().path.name == "own"
    assert tiny.experiment(None, QUICK).run().path.name == "own-2"
